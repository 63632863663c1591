"""A finished study's figures and tables."""

from typing import Any

import numpy as np
import pandas as pd

from gpusel.core.inputs import Table
from gpusel.core.outcome import Outcome
from gpusel.evaluation.intervals import interval, sample_sizes
from gpusel.evaluation.metrics import Predictions, confusion, measure
from gpusel.evaluation.stability import nogueira
from gpusel.study.cohort import Cohort
from gpusel.study.panel import Panel

FORMAT_VERSION = 1


def plain(value: Any) -> Any:
    """A label or id as JSON will give it back."""
    value = value.item() if isinstance(value, np.generic) else value
    is_json = (
        value is None or isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value))
    )
    return value if is_json else str(value)


def nested_figures(
    predictions: Predictions, repeats: np.ndarray, outcome: Outcome, groups: np.ndarray | None
) -> dict[str, dict[str, float]]:
    rows, first = np.unique(predictions.row, return_index=True)
    counts = sample_sizes(
        predictions.truth[first], rows if groups is None else groups[rows], outcome.positive
    )
    figures = {}
    for metric, (value,) in measure(predictions, repeats, outcome.positive).items():
        if not np.isnan(value):
            low, high = interval(metric, float(value), counts[metric])
            figures[metric] = {"value": float(value), "low": low, "high": high}
    return figures


def point_figures(point: pd.Series) -> dict[str, dict[str, float]]:
    return {str(metric): {"value": float(value)} for metric, value in point.dropna().items()}


def prediction_table(
    predictions: Predictions, table: Table, outcome: Outcome, panels: list[Panel]
) -> pd.DataFrame:
    classes, _ = outcome.require_classes("a study")
    scores = predictions.scores[0]
    if len(classes) == 2:
        named = {"score": scores[:, outcome.positive]}
    else:
        named = {f"score_{name}": column for name, column in zip(classes, scores.T, strict=True)}
    columns = {
        "label": classes[predictions.truth],
        "predicted": classes[predictions.predicted[0]],
        **named,
        "fold": predictions.fold,
        "panel_size": np.array([len(panel) for panel in panels])[predictions.fold],
    }
    frame = pd.DataFrame(columns, index=table.samples(predictions.row))
    return frame.iloc[np.argsort(predictions.row, kind="stable")]


def about_data(cohort: Cohort) -> dict[str, Any]:
    outcome, (n, p) = cohort.outcome, cohort.table.shape
    classes, codes = outcome.require_classes("a study")
    return {
        "n_samples": n,
        "n_features": p,
        "n_groups": None if cohort.units is None else int(cohort.units.max()) + 1,
        "copies": [[plain(sample) for sample in samples] for samples in cohort.copies],
        "covariates": [] if cohort.covariates is None else cohort.covariates.names,
        "batch": None if cohort.batch is None else cohort.batch.names[0],
        "classes": dict(zip(map(str, classes), np.bincount(codes).tolist(), strict=True)),
        "positive": None if outcome.positive is None else plain(classes[outcome.positive]),
    }


def by_class(predictions: Predictions, outcome: Outcome) -> dict[str, Any]:
    """The confusion matrix, by true and then predicted class, and each tested class's recall."""
    names = list(map(str, outcome.require_classes("a study")[0]))
    counts = pd.DataFrame(confusion(predictions)[0].astype(int), names, names)
    recall = (np.diag(counts) / counts.sum(axis=1)).dropna()
    return {"confusion": counts.to_dict("index"), "recall": recall.to_dict()}


def stability(
    fold_panels: list[Panel], panel: Panel, table: Table, forced: tuple[int, ...]
) -> tuple[pd.DataFrame, dict[str, float] | None]:
    """How often the folds chose each feature, most often first, and Nogueira's index of the unforced."""
    columns = np.array(list(dict.fromkeys(c for one in (panel, *fold_panels) for c in one.columns)), int)
    selected = np.array([np.isin(columns, one.columns) for one in fold_panels])
    frame = pd.DataFrame(
        {"frequency": selected.mean(axis=0), "in_panel": np.isin(columns, panel.columns)},
        table.features(columns),
    )
    index = nogueira(selected[:, ~np.isin(columns, forced)], table.shape[1] - len(forced))
    return frame.sort_values("frequency", ascending=False, kind="stable"), index
