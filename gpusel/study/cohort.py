"""The samples of a study: their labels, which of them stay, and which belong together."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gpusel.core.errors import InputError, counted, some
from gpusel.core.inputs import Table, as_table
from gpusel.core.matrix import Matrix
from gpusel.core.outcome import Outcome, as_outcome
from gpusel.core.progress import notice
from gpusel.core.sets import Batches, TrainingSets
from gpusel.core.sources import only_rows
from gpusel.evaluation.permutations import conditional_codes, shuffled_codes
from gpusel.evaluation.splits import Splits, make_splits, split_in_batch
from gpusel.preprocess.combat import batch_of
from gpusel.preprocess.covariates import Covariates
from gpusel.preprocess.duplicates import near_copies
from gpusel.selectors.base import labelled
from gpusel.selectors.chain import Chain


def groups_from_sheet(X: Any, y: Any) -> np.ndarray | None:
    """`read` leaves the sheet's subject column on X and y, so that forgetting `groups` does not leak."""
    for labelled_by_id in (y, X):
        if isinstance(labelled_by_id, pd.Series | pd.DataFrame) and (
            found := labelled_by_id.attrs.get("groups")
        ):
            groups = labelled_by_id.index.map(found["of"])
            if groups.has_duplicates and not groups.hasnans:
                notice(
                    f"Samples with the same {found['column']!r} are treated as one group. To decline, set "
                    "groups to 'none'."
                )
                return groups.to_numpy()
    return None


@dataclass(frozen=True)
class Cohort:
    table: Table
    outcome: Outcome
    groups: np.ndarray | None
    """Codes of the groups that the user or the sheet declared."""
    cohorts: np.ndarray | None = None
    merged: np.ndarray | None = None
    """Codes of those groups joined through near-copies, if any were found."""
    copies: tuple[tuple[Any, ...], ...] = ()
    covariates: Covariates | None = None
    batch: Covariates | None = None
    """The batches that ComBat corrects, as one categorical covariate."""
    measured_in: Batches | None = None

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        groups: Any,
        positive: Any,
        chain: Chain,
        needs_labels: bool = True,
        cohorts: Any = None,
        covariates: Any = None,
        batch: Any = None,
    ) -> "Cohort":
        if isinstance(groups, str):
            if groups.strip().lower() != "none":
                raise InputError(f"groups must hold a value for each sample, or be 'none'; got {groups!r}.")
            groups = None
        elif groups is None and needs_labels:
            groups = groups_from_sheet(X, y)
        table = as_table(X)
        cohorts = None if cohorts is None else pd.factorize(table.per_sample(cohorts, "cohorts"))[0]
        cohort = cls(table, *labelled(table, y, groups, positive, required=needs_labels), cohorts)
        rows = np.arange(table.shape[0])
        for sample_filter in chain.sample_filters:
            keep = sample_filter.keeps(cohort.table.open("cpu"))
            if not keep.all():
                gone = cohort.table.samples(np.flatnonzero(~keep))
                notice(f"{sample_filter} left out {counted(len(gone), 'sample')}: {some(gone, 20)}.")
                cohort, rows = cohort._only(np.flatnonzero(keep), positive), rows[keep]
        adjusted = Covariates.of(covariates, table, rows)
        batch = None if batch is None else batch_of(batch, table, rows)
        for known in filter(None, (adjusted, batch)):
            known.check(cohort.outcome)
        measured_in = None if batch is None else Batches.of(batch.categories[0])
        return replace(cohort, covariates=adjusted, batch=batch, measured_in=measured_in)

    def _only(self, rows: np.ndarray, positive: Any) -> "Cohort":
        if len(rows) < 2:
            raise InputError("Fewer than two samples are complete enough. Allow a higher missing rate.")
        table = Table(only_rows(self.table.source, rows), self.table.samples(rows), self.table.feature_ids)
        outcome = self.outcome
        if outcome.classes is not None:
            labels = outcome.classes[np.asarray(outcome.codes)[rows]]
            outcome = as_outcome(pd.Categorical(labels), labels, positive)
        numbers = None if self.outcome.numbers is None else self.outcome.numbers[rows]
        groups = None if self.groups is None else pd.factorize(self.groups[rows])[0]
        return Cohort(
            table,
            replace(outcome, numbers=numbers),
            groups,
            None if self.cohorts is None else self.cohorts[rows],
        )

    @property
    def units(self) -> np.ndarray | None:
        """What is independent; None if every row is."""
        return self.groups if self.merged is None else self.merged

    def with_copies_merged(self) -> "Cohort":
        n = self.table.shape[0]
        smallest = self.outcome.require_class_size(2, None, "cross-validation")
        pairs = near_copies(self.table.open("cpu"), smallest)
        groups = np.arange(n) if self.groups is None else self.groups
        pairs = pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]
        if not len(pairs):
            return self

        def components(edges: np.ndarray) -> np.ndarray:
            return connected_components(coo_array((np.ones(len(edges)), edges.T), (n, n)), directed=False)[1]

        alike = components(pairs)
        copies = [
            self.table.samples(np.flatnonzero(alike == c)) for c in np.flatnonzero(np.bincount(alike) > 1)
        ]
        for samples in copies:
            notice(f"Samples {some(samples, 20)} are copies or near-copies, and stay in one fold.")
        merged = pd.factorize(components(groups[pairs])[groups])[0]
        return replace(self, merged=merged, copies=tuple(tuple(samples) for samples in copies))

    def splits(self, cv: Any, seed: int) -> Splits:
        return make_splits(cv, self.outcome, self.groups, seed, None, self.merged, self.cohorts)

    def split_in_batch(
        self, cv: Any, seed: int, codes: np.ndarray, within: np.ndarray | None = None
    ) -> tuple[Splits, np.ndarray]:
        """The folds for each row of the B × n `codes` and `within`, and the row that each fold is of."""
        return split_in_batch(cv, self.outcome, codes, self.groups, seed, within, self.merged, self.cohorts)

    def tested_by(self, cv: Any, seed: int) -> "Cohort":
        """The cohort with a note of which batches these outer splits divide."""
        if self.measured_in is None:
            return self
        return replace(self, measured_in=Batches.of(self.measured_in.codes, self.splits(cv, seed).train))

    def sets(self, matrix: Matrix, train: np.ndarray | None = None) -> TrainingSets:
        """Training sets with this cohort's labels, groups and covariates; by default one set of all rows."""
        design = None if self.covariates is None else self.covariates.design
        sets = TrainingSets.of(matrix, self.outcome, train, self.units)
        return replace(sets, covariates=design, measured_in=self.measured_in)

    def shuffle_codes(self, seed: int, jobs: list[int]) -> np.ndarray:
        """The labels of each shuffle in `jobs`, which keep their link with the covariates and the batch."""
        codes, known = np.asarray(self.outcome.codes), list(filter(None, (self.batch, self.covariates)))
        if not known:
            return np.stack([shuffled_codes(codes, self.units, seed, job) for job in jobs])
        design = np.hstack([one.design for one in known])
        categories = [levels for one in known for levels in one.categories]
        return conditional_codes(codes, self.units, design, categories, seed, jobs)
