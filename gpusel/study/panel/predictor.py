"""All that a panel needs to predict, and the way from a new matrix to its decisions."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpusel.classifiers.base import Decisions
from gpusel.classifiers.final import Scaling
from gpusel.classifiers.models import Model
from gpusel.core.errors import InputError, some
from gpusel.core.inputs import Table
from gpusel.core.matrix import Columns, Matrix
from gpusel.core.progress import notice
from gpusel.core.sets import Batches
from gpusel.preprocess.combat import new_batches
from gpusel.preprocess.covariates import Covariate
from gpusel.study.panel import matching, scale
from gpusel.study.panel.adjustment import Adjustment
from gpusel.study.panel.calibration import Calibration
from gpusel.study.panel.matching import Feature
from gpusel.study.panel.preparation import (
    Step,
    count_wide,
    moments,
    resident,
    run_steps,
    standardized_within,
)


@dataclass(frozen=True)
class Options:
    """How a new matrix is to be taken."""

    by_gene: bool = False
    fill_missing: bool = False
    standardize: bool = False
    check_scale: bool = True
    covariates: Any = None
    batch: Any = None


@dataclass(frozen=True)
class Fit:
    background: list[Any] | None
    """The ids of all training features, if a step looks at whole samples."""
    steps: list[Step]
    batch: Covariate | None
    companions: list[Feature]
    """Further features that go through the steps, for ComBat's priors."""
    adjustment: Adjustment | None
    references: list[scale.Reference]
    landmarks: scale.Landmarks | None
    scaling: Scaling
    model: Model
    calibration: Calibration

    def batches(self, given: Any, table: Table) -> Batches | None:
        if self.batch is None:
            return None
        if given is None:
            raise InputError(
                "This panel corrects batches with ComBat, and the new samples' batches are not given. Give a "
                f"sample sheet with the column {self.batch.name!r} (--samples), or pass batch=."
            )
        return new_batches(self.batch, given, table)


def _averaged(matrix: Matrix, members: list[list[int]]) -> np.ndarray:
    """Samples × features: the mean of each feature's columns, which are the only ones read."""
    values = matrix.gather(np.array([[column for own in members for column in own or [-1]]]))[0]
    ends = np.cumsum([max(len(own), 1) for own in members])
    if np.isinf(values).any():
        at = np.searchsorted(ends, np.isinf(values).any(axis=0).argmax(), side="right")
        raise InputError(f"The matrix has an infinity in {matrix.name(members[at][0])}. Replace it with NaN.")
    if values.shape[1] == len(members):
        return values
    return np.column_stack([moments(part.T)[0] for part in np.split(values, ends[:-1], axis=1)])


@dataclass(frozen=True)
class Predictor:
    features: list[Feature]
    named: bool
    """Whether the training matrix had feature ids."""
    n_columns: int
    classes: np.ndarray
    positive: int | None
    classifier: str
    fit: Fit | None
    why_no_fit: str | None

    def require_fit(self) -> Fit:
        if self.fit is None:
            raise InputError(
                f"This panel holds only its features, because {self.why_no_fit}. To predict with them, refit "
                "them with built-in steps: discover(X, y, features=panel, classifier='lr')."
            )
        return self.fit

    def needed_ids(self) -> list[Any] | None:
        """The features that a prediction reads; None if they are known only by position."""
        fit = self.require_fit()
        features = self.features + fit.companions + (fit.landmarks.features if fit.landmarks else [])
        return (fit.background or [one.id for one in features]) if self.named else None

    def _members(self, table: Table, annotation: pd.DataFrame | None, options: Options) -> list[list[int]]:
        """The columns that stand for each feature."""
        ids = table.feature_ids
        if ids is None or not self.named:
            if table.shape[1] != self.n_columns:
                raise InputError(
                    f"{'X' if self.named else 'The training matrix'} has no feature ids, so X must have the "
                    f"{self.n_columns:,} training columns in their order; it has {table.shape[1]:,}."
                )
            return [[feature.column] for feature in self.features]
        if options.by_gene:
            members = matching.columns_by_gene([one.symbol for one in self.features], ids, annotation)
        else:
            members = matching.own_columns(self.features, ids)
        absent = [
            f"{one.id} ({one.gene})" if options.by_gene and one.gene else one.id
            for one, columns in zip(self.features, members, strict=True)
            if not columns
        ]
        if len(absent) == len(members):
            raise InputError(
                f"The matrix, with features like {some(ids[:3])}, has none of the panel's: "
                f"{some(absent, 20)}. For another platform, annotate both and match by gene (--by-gene, or "
                "by_gene=True)."
            )
        if absent and not options.fill_missing:
            raise InputError(
                f"The matrix lacks the panel's features {some(absent, 50)}. Refit the panel without them, or "
                "fill them with their training means (--fill-missing, or fill_missing=True)."
            )
        if absent:
            notice(f"The absent features {some(absent, 20)} are filled with their training means.")
        return members

    def _whole_samples(self, table: Table, matrix: Matrix, fit: Fit, by_gene: bool) -> Matrix:
        """The training features in their order; on another platform, the features that it has."""
        found = table.shape[1]
        if fit.background is not None and table.feature_ids is not None and not by_gene:
            columns = matching.aligned(fit.background, table.feature_ids)
            matrix, found = Columns(matrix, columns[None]), int(np.sum(columns >= 0))
        step = fit.steps[count_wide([step.name for step in fit.steps]) - 1].name
        counted = (
            f"The step {step!r} looks at whole samples, and X has {found:,} of {self.n_columns:,} features"
        )
        if found < self.n_columns / (50 if by_gene else 2):
            raise InputError(f"{counted}. Give the whole matrix, and not only the panel's features.")
        if found < self.n_columns:
            notice(f"{counted}, so its values may differ from those in training.")
        return matrix

    def _first_columns(
        self, features: list[Feature], table: Table, annotation: pd.DataFrame | None, by_gene: bool
    ) -> list[list[int]]:
        """The first column that stands for each, if any does."""
        ids = table.feature_ids
        if ids is None or not self.named or not features:
            return [[one.column] for one in features]
        if by_gene:
            members = matching.columns_by_gene([one.symbol for one in features], ids, annotation)
        else:
            members = matching.columns_by_id([one.id for one in features], ids)
        return [own[:1] for own in members]

    def _landmark_values(self, table: Table, annotation: pd.DataFrame | None, by_gene: bool) -> np.ndarray:
        """NaN for an absent one."""
        landmarks = self.require_fit().landmarks
        members = self._first_columns(landmarks.features if landmarks else [], table, annotation, by_gene)
        values = table.open("cpu").gather(np.array([[own[0] if own else -1 for own in members]]))[0]
        return np.where(np.isinf(values), np.nan, values)

    def _preprocessed(
        self, table: Table, annotation: pd.DataFrame | None, fit: Fit, options: Options
    ) -> tuple[np.ndarray, np.ndarray]:
        """The features' values after the steps, and which of them were missing."""
        members, batches = self._members(table, annotation, options), fit.batches(options.batch, table)
        k, absent = len(members), [not own for own in members]
        members += self._first_columns(fit.companions, table, annotation, options.by_gene)
        has_new = batches and fit.batch and batches.codes.max() >= fit.batch.width
        if has_new and 2 * sum(map(bool, members)) < len(members):
            raise InputError(
                f"ComBat estimates a new batch from {len(members):,} features, and X lacks most of them. "
                "Give the whole matrix, and not only the panel's features."
            )
        matrix, features = table.open("cpu"), self.features + fit.companions
        n_wide = count_wide([step.name for step in fit.steps])
        if n_wide:
            matrix, wide = self._whole_samples(table, matrix, fit, options.by_gene), fit.steps[:n_wide]
            # The stored means are those of the training platform's features.
            wide = [step for step in wide if not (options.by_gene and "mean" in step.learnt)]
            matrix = run_steps(wide, matrix, options.standardize, batches)
            members = members if options.by_gene else [[feature.column] for feature in features]
        values = _averaged(matrix, members)
        self._check_gaps(table, values[:, :k], np.array(absent), options)
        narrow = resident(values, [feature.id for feature in features])
        matrix = run_steps(fit.steps[n_wide:], narrow, options.standardize, batches)
        return matrix.block(0, k).view[0].astype(float), np.isnan(values[:, :k]) | absent

    def _prepared(
        self, table: Table, annotation: pd.DataFrame | None, fit: Fit, options: Options
    ) -> np.ndarray:
        effects = (
            fit.adjustment.effects(options.covariates, table, options.check_scale) if fit.adjustment else 0.0
        )
        values, gaps = self._preprocessed(table, annotation, fit, options)
        # Gaps stay open until the scale has been judged, and are then filled with the training means.
        observed = np.where(gaps, np.nan, values)
        if options.standardize:
            if fit.adjustment is not None:
                observed = fit.adjustment.sds * standardized_within(observed) - effects
            target = fit.references[0]
            return target.means[0] + target.sds[0] * standardized_within(observed)
        if options.check_scale:
            fetch = partial(self._landmark_values, table, annotation, options.by_gene)
            scale.check_scale(fit.references, observed - effects, fit.landmarks, fetch)
        return values - effects

    def _check_gaps(self, table: Table, values: np.ndarray, absent: np.ndarray, options: Options) -> None:
        gaps = np.isnan(values[:, ~absent])
        if not gaps.any():
            return
        samples = table.samples(np.flatnonzero(gaps.any(axis=1)))
        ids = [feature.id for feature, gone in zip(self.features, absent, strict=True) if not gone]
        empty = [id for id, column in zip(ids, gaps.T, strict=True) if column.all()]
        if empty and (len(gaps) > 1 or gaps.all()) and not options.fill_missing:
            raise InputError(
                f"No sample has a value for the panel's features {some(empty, 50)}. Refit the panel without "
                "them, or fill them with their training means (--fill-missing, or fill_missing=True)."
            )
        notice(f"{gaps.sum():,} missing values, in samples {some(samples)}, are filled with training means.")
        if gaps.all(axis=1).any():
            blank = table.samples(np.flatnonzero(gaps.all(axis=1)))
            notice(f"Samples {some(blank, 20)} have no value for any feature: disregard their predictions.")

    def decide(self, table: Table, annotation: pd.DataFrame | None, options: Options) -> Decisions:
        """With one entry for each sample."""
        fit = self.require_fit()
        if options.by_gene and (table.feature_ids is None or not self.named):
            raise InputError("Matching by gene needs feature ids, both in training and in the new matrix.")
        for name, used in ("covariates", fit.adjustment), ("batch", fit.batch):
            if used is None and getattr(options, name) is not None:
                raise InputError(f"This panel was trained with no {name}. Predict without that argument.")
        if not options.by_gene and (required_ids := self.needed_ids()) is not None:
            table = matching.rename_features(table, required_ids, [feature.id for feature in self.features])
        values = self._prepared(table, annotation, fit, options)
        decisions = fit.model.decide(fit.scaling(values))
        return Decisions(decisions.predicted[0, 0], decisions.scores[0, 0])
