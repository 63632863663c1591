"""What a study sets aside for its final model, which is fitted when first needed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gpusel.classifiers import Classifier
from gpusel.classifiers.final import built_in, fit_final
from gpusel.core.outcome import Outcome
from gpusel.core.threads import single_threaded_blas
from gpusel.preprocess.covariates import Covariate
from gpusel.study.panel.adjustment import Adjustment
from gpusel.study.panel.calibration import Calibration
from gpusel.study.panel.matching import describe_features
from gpusel.study.panel.predictor import Fit, Predictor
from gpusel.study.panel.preparation import Step, count_wide
from gpusel.study.panel.scale import Landmarks, landmark_columns, references


@dataclass(frozen=True)
class Training:
    """It does not refer to the user's matrix, which may have changed by the time of the fit."""

    columns: list[int]
    values: np.ndarray
    """Samples × the panel's features, preprocessed and adjusted."""
    landmark_values: np.ndarray
    ids: pd.Index | None
    n_columns: int
    annotation: pd.DataFrame | None
    outcome: Outcome
    cohorts: np.ndarray | None
    steps: list[Step] | None
    batch: Covariate | None
    companions: list[int]
    adjustment: Adjustment | None
    classifier: Classifier
    standardize: bool
    scores: np.ndarray
    """Out of fold, at the panel's size."""
    truth: np.ndarray

    def _landmarks(self, codes: np.ndarray) -> Landmarks:
        features = describe_features(self.ids, landmark_columns(self.n_columns).tolist(), self.annotation)
        values = np.where(np.isinf(self.landmark_values), np.nan, self.landmark_values.astype(float))
        return Landmarks(features, references(values, codes, self.cohorts))

    def _fit(self, classifier: Classifier, steps: list[Step]) -> Fit:
        codes, wide = np.asarray(self.outcome.codes), count_wide([step.name for step in steps])
        balanced = classifier.get_params()["class_weight"] == "balanced"
        with single_threaded_blas():
            return Fit(
                self.ids.tolist() if wide and self.ids is not None else None,
                steps,
                self.batch,
                describe_features(self.ids, self.companions, self.annotation),
                self.adjustment,
                references(self.values, codes, self.cohorts),
                # Such steps are there to remove differences of scale between raw samples.
                None if wide else self._landmarks(codes),
                *fit_final(classifier, self.values, codes, self.standardize),
                Calibration.fit(self.scores, self.truth, codes, balanced),
            )

    @cached_property
    def predictor(self) -> Predictor:
        classifier, fit, reason = built_in(self.classifier), None, None
        if not self.columns:
            reason = "no feature passed the filters"
        elif classifier is None:
            reason = f"{self.classifier!r} is an outside estimator, which could be stored only as a pickle"
        elif self.steps is None:
            reason = "its preprocessing has an outside step, which could be stored only as a pickle"
        else:
            fit = self._fit(classifier, self.steps)
        return Predictor(
            describe_features(self.ids, self.columns, self.annotation),
            self.ids is not None,
            self.n_columns,
            np.asarray(self.outcome.classes),
            self.outcome.positive,
            repr(self.classifier),
            fit,
            reason,
        )
