"""The object that users hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd

from gpusel.classifiers.base import Decisions
from gpusel.core.errors import InputError, check_number
from gpusel.core.inputs import Table, as_table
from gpusel.core.threads import single_threaded_blas
from gpusel.io.dataset import Dataset
from gpusel.io.names import find
from gpusel.io.sheets import sheet_column
from gpusel.study.cohort import groups_from_sheet
from gpusel.study.panel import storage
from gpusel.study.panel.predictor import Options, Predictor
from gpusel.study.panel.training import Training
from gpusel.study.panel.validation import Validation, label_codes, validate

Prevalence = float | Mapping[Any, float] | None


class Choices(TypedDict, total=False):
    by_gene: bool
    fill_missing: bool
    standardize: bool
    check_scale: bool
    covariates: Any
    batch: Any


@dataclass(frozen=True)
class Panel:
    """The chosen features in rank order, by id (or position, if X had no ids) and by column position.

    A study's final panel, and a loaded one, also predict. New samples are any matrix that `discover` takes,
    or a `Dataset`, and features are matched by id. The methods share these choices:

    - `by_gene`: match gene symbols instead, from the `Dataset`'s annotation, and average a gene's probes.
    - `fill_missing`: give an absent feature its training mean, where otherwise it is an error.
    - `standardize`: move each feature's mean and SD in the new cohort to those of training.
    - `check_scale`: unless false, refuse samples that seem to be on another scale.
    - `covariates` and `batch`: the new samples' own, if the study had them; by default, from the sheet.
    """

    features: list[Any]
    columns: list[int]
    source: Training | Predictor | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, table: Table, order: np.ndarray, size: int) -> "Panel":
        columns = order[:size][order[:size] >= 0]
        return cls(table.features(columns).tolist(), columns.tolist())

    def __len__(self) -> int:
        return len(self.features)

    @property
    def predictor(self) -> Predictor:
        if self.source is None:
            raise InputError("A fold's panel lists features only. Predict with study.panel.")
        return self.source.predictor if isinstance(self.source, Training) else self.source

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order of the columns of `predict_proba`."""
        return self.predictor.classes.tolist()

    def to_json(self) -> bytes:
        """The content of panel.json."""
        return storage.encode(self.predictor)

    @single_threaded_blas()
    def _decide(self, X: Any, choices: Choices) -> tuple[Table, Decisions]:
        table, annotation = (as_table(X.X), X.features) if isinstance(X, Dataset) else (as_table(X), None)
        options, fit = Options(**choices), self.predictor.require_fit()
        if isinstance(X, Dataset) and fit.adjustment and options.covariates is None:
            options = replace(options, covariates=X.samples)
        if isinstance(X, Dataset) and fit.batch and options.batch is None and find(X.samples, fit.batch.name):
            options = replace(options, batch=sheet_column(X.samples, fit.batch.name))
        return table, self.predictor.decide(table, annotation, options)

    def _shares(self, prevalence: Prevalence) -> np.ndarray | None:
        classes, positive = self.predictor.classes, self.predictor.positive
        if prevalence is None:
            return None
        if isinstance(prevalence, Mapping):
            shares = np.zeros(len(classes))
            codes = label_codes(np.array(list(prevalence), object), classes)
            shares[codes] = [check_number("prevalence", share, 0, 1) for share in prevalence.values()]
        elif positive is None:
            raise InputError("Without a positive class, prevalence must give a share for each class.")
        else:
            share, shares = (
                check_number("prevalence", prevalence, 0, 1),
                self.predictor.require_fit().calibration.shares,
            )
            shares = shares * (1 - share) / (1 - shares[positive])
            shares[positive] = share
        if shares.min() <= 0 or abs(shares.sum() - 1) > 0.02:
            raise InputError(
                f"prevalence must leave each class a share, and add up to 1; got {prevalence!r}."
            )
        return shares / shares.sum()

    def _table(self, table: Table, decisions: Decisions, shares: np.ndarray | None) -> pd.DataFrame:
        predictor, classes = self.predictor, self.predictor.classes
        chances = predictor.require_fit().calibration.probabilities(decisions.scores, shares)
        columns = {"predicted": classes[decisions.predicted]}
        columns |= {f"probability_{name}": column for name, column in zip(classes, chances.T, strict=True)}
        if len(classes) == 2:
            columns["score"] = decisions.scores[:, predictor.positive]
        else:
            columns |= {
                f"score_{name}": column for name, column in zip(classes, decisions.scores.T, strict=True)
            }
        return pd.DataFrame(columns, table.samples(np.arange(table.shape[0])))

    def predict(self, X: Any, **choices: Unpack[Choices]) -> Any:
        """The predicted labels: a Series by sample id if `X` has ids, else an array."""
        table, decisions = self._decide(X, choices)
        labels = self.predictor.classes[decisions.predicted]
        return labels if table.sample_ids is None else pd.Series(labels, table.sample_ids, name="predicted")

    def predict_proba(self, X: Any, *, prevalence: Prevalence = None, **choices: Unpack[Choices]) -> Any:
        """Calibrated probabilities, samples × classes: a DataFrame if `X` has sample ids, else an array.

        They hold at the training samples' class shares, or at `prevalence`: the positive class's share, or
        a share for each class.
        """
        shares, (table, decisions) = self._shares(prevalence), self._decide(X, choices)
        chances = self.predictor.require_fit().calibration.probabilities(decisions.scores, shares)
        return chances if table.sample_ids is None else pd.DataFrame(chances, table.sample_ids, self.classes)

    def predict_table(
        self, X: Any, *, prevalence: Prevalence = None, **choices: Unpack[Choices]
    ) -> pd.DataFrame:
        """Each sample's predicted label, probabilities and scores, as `gpusel predict` prints them."""
        return self._table(*self._decide(X, choices), self._shares(prevalence))

    def validate(
        self,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        specificity: float = 0.95,
        prevalence: Prevalence = None,
        **choices: Unpack[Choices],
    ) -> Validation:
        """Metrics with intervals, and curves, on new samples with labels `y` (by default, the `Dataset`'s).

        It includes the sensitivity at `specificity`, and predictive values at `prevalence` (by default, that
        in these samples). Rows that share a value of `groups` count as one in the intervals.
        """
        y = X.y if y is None and isinstance(X, Dataset) else y
        if y is None:
            raise InputError("Validation needs the new samples' labels. Without them, use predict.")
        shares, (table, decisions), predictor = (
            self._shares(prevalence),
            self._decide(X, choices),
            self.predictor,
        )
        truth = label_codes(table.per_sample(y, "y"), predictor.classes)
        if groups is None:
            groups = groups_from_sheet(X, y)
        elif isinstance(groups, str) and groups.strip().lower() == "none":
            groups = None
        units = (
            np.arange(len(truth)) if groups is None else pd.factorize(table.per_sample(groups, "groups"))[0]
        )
        predictions = self._table(table, decisions, shares).assign(label=predictor.classes[truth])
        return validate(
            decisions, truth, units, predictor.classes, predictor.positive, specificity, shares, predictions
        )


def load_panel(path: str | PathLike[str]) -> Panel:
    """Open a panel.json, or the one in a result folder. It runs no stored code, and needs no GPU."""
    predictor = storage.load(Path(path).expanduser())
    features = predictor.features
    return Panel([one.id for one in features], [one.column for one in features], predictor)
