"""The evaluation loop: all training sets are ranked in one batch, and fitted in another."""

from collections import defaultdict
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from gpusel.classifiers import Classifier
from gpusel.core.errors import InputError
from gpusel.core.matrix import Matrix, Resident
from gpusel.core.progress import Advance
from gpusel.core.sets import TrainingSets
from gpusel.evaluation.curve import predict_sizes
from gpusel.evaluation.metrics import Predictions
from gpusel.evaluation.size_rules import InnerCurve, first_within
from gpusel.evaluation.splits import Splits
from gpusel.study.cohort import Cohort
from gpusel.study.jobs import Jobs, Record
from gpusel.study.procedure import Procedure


@dataclass(frozen=True)
class NestedSets:
    """T training sets. Each parent, an outer training set or all rows, is followed by its inner sets.

    A parent and its inner sets share their sums, and are the unit of scheduling and checkpointing.
    """

    splits: Splits
    codes: np.ndarray
    """T × n class codes."""
    parent_indices: np.ndarray
    """T, ascending from 0."""

    @classmethod
    def from_parents(
        cls, procedure: Procedure, cohort: Cohort, parents: Splits, codes: np.ndarray
    ) -> "NestedSets":
        """`codes` is parents × n."""
        parent_indices = np.arange(len(parents))
        if not procedure.tunes:
            return cls(parents, codes, parent_indices)
        settings = procedure.settings
        inner, inner_parents = cohort.split_in_batch(settings.inner_cv, settings.seed, codes, parents.train)
        parent_indices = np.concatenate([parent_indices, inner_parents])
        order = np.argsort(parent_indices, kind="stable")
        splits = Splits(
            np.vstack([parents.train, inner.train])[order], np.vstack([parents.test, inner.test])[order]
        )
        return cls(splits, codes[parent_indices[order]], parent_indices[order])

    @property
    def parent_count(self) -> int:
        return int(self.parent_indices[-1]) + 1

    def get_starts(self) -> np.ndarray:
        """The position of each parent's own set, and then T."""
        return np.searchsorted(self.parent_indices, np.arange(self.parent_count + 1))

    def take_parents(self, indices: list[int]) -> "NestedSets":
        """The sets of the parents at the ascending `indices`."""
        is_kept = np.isin(self.parent_indices, indices)
        splits = Splits(self.splits.train[is_kept], self.splits.test[is_kept])
        return NestedSets(splits, self.codes[is_kept], np.searchsorted(indices, self.parent_indices[is_kept]))

    def open_sets(self, cohort: Cohort, matrix: Matrix) -> TrainingSets:
        outcome = cohort.outcome
        numbers = None if outcome.numbers is None else np.asarray(outcome.classes, float)[self.codes]
        return replace(cohort.sets(matrix, self.splits.train), codes=self.codes, numbers=numbers)


@dataclass(frozen=True)
class Design:
    """A study's outer folds. The parents are their training sets and, for the final panel, all rows."""

    cohort: Cohort
    outer: Splits
    sets: NestedSets

    @classmethod
    def of(cls, procedure: Procedure, cohort: Cohort) -> "Design":
        cohort.outcome.require_class_size(2 + procedure.tunes, cohort.units, "nested cross-validation")
        outer = cohort.splits(procedure.settings.cv, procedure.settings.seed)
        all_rows = np.ones_like(outer.train[0])
        parents = Splits(np.vstack([outer.train, all_rows]), np.vstack([outer.test, ~all_rows]))
        codes = np.tile(np.asarray(cohort.outcome.codes), (len(parents), 1))
        return cls(cohort, outer, NestedSets.from_parents(procedure, cohort, parents, codes))

    @property
    def n_sets(self) -> int:
        return len(self.sets.splits)


@dataclass(frozen=True)
class Trial:
    """What the procedure did on one design. Lists have an item for each candidate."""

    outer: list[Predictions]
    """At every size, with each outer fold's own ranking."""
    inner: list[list[InnerCurve]]
    """For each parent."""
    columns: list[np.ndarray]
    """Parents × k rankings."""
    last_values: list[Matrix]
    """The final parent's ranked features, as it has transformed them."""
    standard_errors: float
    n_classifiers: int

    @classmethod
    def of(cls, procedure: Procedure, design: Design, records: list[Record], matrix: Matrix) -> "Trial":
        """From the record of each of the design's parents."""
        device, n_classifiers = matrix.device, len(procedure.candidates.classifiers)
        fold, row = np.nonzero(design.outer.test)
        truth = np.asarray(design.cohort.outcome.codes)[row]
        predicted, scores = (
            np.concatenate([r[name] for r in records], 2) for name in ("predicted", "scores")
        )
        values = [Resident(device, device.asarray(one[None])) for one in records[-1].get("values", ())]
        return cls(
            [Predictions(fold, row, truth, *pair) for pair in zip(predicted, scores, strict=True)],
            [
                [InnerCurve(*(r[f"inner {field.name}"][c] for field in fields(InnerCurve))) for r in records]
                for c in range(len(predicted))
            ],
            list(np.stack([r["columns"] for r in records], axis=1).repeat(n_classifiers, axis=0)),
            [one for one in values for _ in range(n_classifiers)],
            procedure.standard_errors,
            n_classifiers,
        )

    def size_indices(self, candidate: int) -> np.ndarray:
        return np.array([curve.choose(self.standard_errors) for curve in self.inner[candidate]])

    @property
    def winners(self) -> np.ndarray:
        """Each parent's candidate with the best inner score; the earliest, on a tie."""
        peaks = np.array([[curve.scores.max() for curve in curves] for curves in self.inner])
        return np.array([first_within(column) for column in peaks.T])

    def tuned(self, candidate: int) -> Predictions:
        return self.outer[candidate].at(self.size_indices(candidate))

    def of_winners(self, predictions: list[Predictions]) -> Predictions:
        """Each fold's predictions from its own winner, given those of every candidate.

        Different classifiers' scores cannot be pooled, so they then become percentiles of each one's own.
        """
        winner = self.winners[predictions[0].fold]
        mixed = len(np.unique(winner % self.n_classifiers)) > 1
        predicted, scores = predictions[0].predicted.copy(), predictions[0].scores.copy()
        for candidate in np.unique(winner):
            own, won = predictions[candidate], winner == candidate
            predicted[:, won] = own.predicted[:, won]
            scores[:, won] = (rankdata(own.scores, axis=1) / len(winner) if mixed else own.scores)[:, won]
        return replace(predictions[0], predicted=predicted, scores=scores)

    @property
    def nested(self) -> Predictions:
        return self.of_winners([self.tuned(candidate) for candidate in range(len(self.outer))])


def run_parents(
    procedure: Procedure, cohort: Cohort, nested: NestedSets, matrix: Matrix, k: int, advance: Advance
) -> list[Record]:
    """Rank `k` features in every training set, and fit every size.

    The first axis of a record's arrays is the method, for `columns` and `values`, or else the candidate.
    """
    to_host, candidates = matrix.device.to_host, procedure.candidates
    sets = nested.open_sets(cohort, matrix)
    test = nested.splits.test
    tested = np.flatnonzero(test.any(axis=1))
    starts = nested.get_starts()
    lists = [defaultdict[str, list[Any]](list) for _ in range(nested.parent_count)]
    # Ranking and fitting count for half each.
    ranking, fitting = (0.5 * len(lists) / len(sets) / len(n) for n in (candidates.methods, candidates.names))
    for chain in candidates.methods.values():
        ranked = chain.rank(sets, k, lambda done: advance(ranking * done))
        for found, at, columns in zip(lists, starts, to_host(ranked.columns)[starts[:-1]], strict=False):
            found["columns"].append(columns)
            if not test[at].any():
                found["values"].append(to_host(ranked.values.of_sets(np.array([at])).block(0, k).view)[0])
        panels = replace(sets, whole=ranked.values)
        for classifier in candidates.classifiers.values():
            made = _predicted(
                procedure, classifier, panels, test, tested, lambda done: advance(fitting * done)
            )
            for found, at, stop in zip(lists, starts, starts[1:], strict=False):
                outer, inner = made.of_folds(at, at + 1), InnerCurve.of(made.of_folds(at + 1, stop))
                found["predicted"].append(outer.predicted)
                found["scores"].append(outer.scores)
                for field in fields(inner):
                    found[f"inner {field.name}"].append(getattr(inner, field.name))
    return [{name: np.array(arrays) for name, arrays in found.items()} for found in lists]


def _predicted(
    procedure: Procedure,
    classifier: Classifier,
    panels: TrainingSets,
    test: np.ndarray,
    tested: np.ndarray,
    advance: Advance,
) -> Predictions:
    sizes = procedure.sizes
    if not len(tested):
        nothing = np.zeros((len(sizes), 0), int)
        return Predictions(tested, tested, tested, nothing, np.zeros((*nothing.shape, panels.n_classes)))
    made = predict_sizes(
        classifier, panels.take(tested), test[tested], sizes, procedure.settings.standardize, advance
    )
    return replace(made, fold=tested[made.fold])


def run_trial(procedure: Procedure, design: Design, jobs: Jobs) -> Trial:
    """The study itself, with its final parent."""
    cohort, parent_count, matrix = design.cohort, design.sets.parent_count, jobs.matrix
    k = int(max(procedure.sizes[-1], procedure.apparent_sizes[-1]))

    def work(which: list[int], advance: Advance) -> list[Record]:
        return run_parents(procedure, cohort, design.sets.take_parents(which), matrix, k, advance)

    cost = procedure.passes(matrix.n_samples) * design.n_sets / parent_count
    description = f"Ranking and fitting in {design.n_sets:,} training sets"
    records = jobs.finish("folds", parent_count, work, description, cost)
    if records[-1]["columns"][:, 0].max() < 0:
        raise InputError("No feature is left for a panel: all are constant or missing, or none was selected.")
    return Trial.of(procedure, design, records, matrix)
