"""How a finished panel does on new, labelled samples."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_curve, roc_curve

from gpusel.classifiers.base import Decisions
from gpusel.core.errors import InputError, check_number, some
from gpusel.core.fields import as_json
from gpusel.evaluation.intervals import interval, sample_sizes, wilson
from gpusel.evaluation.metrics import Predictions, confusion, measure
from gpusel.io.results import as_tsv, check_holds_no_study, write_result

FORMAT_VERSION = 1

AUC_SHRINKAGE = 1.5
"""At chance, an AUC varies a third more than a proportion does on as many samples."""

Figure = dict[str, float]


@dataclass(frozen=True, repr=False)
class Validation:
    """The result of `Panel.validate`. Printing it gives a short summary."""

    summary: dict[str, Any]
    """`metrics`, and `by_class` for each class against the rest, with 95% intervals; and `confusion`."""
    predictions: pd.DataFrame
    roc: pd.DataFrame
    precision_recall: pd.DataFrame

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write summary.json and the three tables."""
        tables = {
            f"{name}.tsv": as_tsv(getattr(self, name)) for name in ("predictions", "roc", "precision_recall")
        }
        check_holds_no_study(path := Path(folder).expanduser())
        write_result(path, self.summary, {**tables}, overwrite)

    def __repr__(self) -> str:
        summary, labels = self.summary, self.summary["classes"]

        def line(name: str, figure: Figure) -> str:
            return f"{name:36}{figure['value']:.3f} ({figure['low']:.2f} to {figure['high']:.2f})"

        wording = {"sensitivity_at_specificity": f"sensitivity at specificity {summary['specificity']:g}"}
        counts = ", ".join(f"{name}: {count}" for name, count in labels.items())
        lines = [f"Validation on {summary['n_samples']:,} samples ({counts}), with 95% intervals", ""]
        lines += [line(name.replace("_", " "), figure) for name, figure in summary["metrics"].items()]
        for label, own in summary["by_class"].items():
            lines += [
                "",
                f"{label} against the rest; predictive values at a prevalence of {own['prevalence']:.3g}",
            ]
            lines += [
                line(wording.get(name, name), figure)
                for name, figure in own.items()
                if isinstance(figure, dict) and not (len(labels) == 2 and name in summary["metrics"])
            ]
        return "\n".join(lines)


def label_codes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Labels are matched as text, then whatever their case, and as numbers."""

    def folded(label: Any) -> Any:
        text = str(label).strip().casefold()
        try:
            return float({"true": "1", "false": "0"}.get(text, text))
        except ValueError:
            return text

    loose, exact = ({key(label): c for c, label in enumerate(classes)} for key in (folded, str))
    codes = np.array([exact.get(str(label), loose.get(folded(label), -1)) for label in labels], int)
    if np.any(codes < 0):
        raise InputError(
            f"The labels {some(pd.unique(labels[codes < 0]))} are not among the panel's classes, "
            f"{some(classes, 12)}. Rename them or leave them out (--classes, or classes= in read)."
        )
    return codes


def _figure(value: float, bounds: tuple[float, float]) -> Figure:
    return {"value": float(value), "low": float(bounds[0]), "high": float(bounds[1])}


def _independent(units: np.ndarray) -> float:
    """Kish's effective count, as if the rows of a group were copies."""
    return len(units) ** 2 / float((np.bincount(units) ** 2).sum())


def _share(hits: np.ndarray, units: np.ndarray) -> Figure:
    return _figure(hits.mean(), wilson(hits.mean(), _independent(units)))


def _metrics(made: Predictions, units: np.ndarray, positive: int | None) -> dict[str, Figure]:
    right, figures = made.predicted[0] == made.truth, {}
    counts = sample_sizes(made.truth, units, positive) | {"accuracy": _independent(units)}
    if positive is not None:
        for name, rows in ("sensitivity", made.truth == positive), ("specificity", made.truth != positive):
            counts[name] = _independent(units[rows]) if rows.any() else 0
    needs_two = ("balanced_accuracy", "mcc", "average_precision") if np.ptp(made.truth) == 0 else ()
    for name, (value,) in measure(made, np.zeros(1, int), positive).items():
        if not np.isnan(value) and name not in needs_two:
            shrinkage = AUC_SHRINKAGE if name == "auc" else 1.0
            figures[name] = _figure(value, interval(name, float(value), counts[name], shrinkage))
    return figures | {"accuracy": _share(right, units)}


def _predictive_value(right: Figure, other: Figure, share: float) -> Figure | None:
    """Of a call that is `right` in its own class and avoided in the `other`; its bounds come from theirs."""
    calls = {end: share * right[end] + (1 - share) * (1 - other[end]) for end in right}
    if calls["value"] == 0:
        return None
    return {end: share * right[end] / calls[end] if calls[end] else float(end == "high") for end in calls}


def _against_rest(
    case: np.ndarray,
    called: np.ndarray,
    score: np.ndarray,
    units: np.ndarray,
    wanted: float,
    prevalence: float,
) -> dict[str, Any]:
    sensitivity, specificity = _share(called[case], units[case]), _share(~called[~case], units[~case])
    controls, n_controls = np.sort(score[~case]), _independent(units[~case])

    def detected(at: float) -> float:
        return float(np.mean(score[case] > controls[max(int(np.ceil(at * len(controls) - 1e-9)), 1) - 1]))

    # The threshold is itself an estimate, so its own interval widens that of the sensitivity.
    value, (lax, strict) = detected(wanted), wilson(wanted, n_controls)
    low, high = wilson(value, _independent(units[case]))
    low = value - np.hypot(value - low, value - detected(strict))
    high = value + np.hypot(high - value, detected(lax) - value)
    return {
        "prevalence": prevalence,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "sensitivity_at_specificity": _figure(value, (max(low, 0), min(high, 1))),
        "ppv": _predictive_value(sensitivity, specificity, prevalence),
        "npv": _predictive_value(specificity, sensitivity, 1 - prevalence),
    }


def _curves(case: np.ndarray, score: np.ndarray, label: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    false, true, cuts = roc_curve(case, score, drop_intermediate=False)
    precision, recall, steps = precision_recall_curve(case, score)
    tables = (
        {"threshold": cuts, "sensitivity": true, "specificity": 1 - false},
        {"threshold": np.append(steps, np.inf)[::-1], "recall": recall[::-1], "precision": precision[::-1]},
    )
    roc, precisions = (pd.DataFrame(t, pd.Index([label] * len(t["threshold"]), name="class")) for t in tables)
    return roc, precisions


def _no_curve(*columns: str) -> pd.DataFrame:
    return pd.DataFrame(np.empty((0, 3)), pd.Index([], name="class"), ["threshold", *columns])


def validate(
    decisions: Decisions,
    truth: np.ndarray,
    units: np.ndarray,
    classes: np.ndarray,
    positive: int | None,
    specificity: float,
    shares: np.ndarray | None,
    predictions: pd.DataFrame,
) -> Validation:
    """Predictive values hold at the class `shares`; by default, at those of these samples."""
    wanted, n, names = (
        check_number("specificity", specificity, 0, 1, closed=False),
        len(truth),
        [*map(str, classes)],
    )
    made = Predictions(
        np.zeros(n, int), np.arange(n), truth, decisions.predicted[None], decisions.scores[None]
    )
    counts, by_class, curves = np.bincount(truth, minlength=len(names)), {}, []
    for c in [positive] if len(names) == 2 and positive is not None else range(len(names)):
        if 0 < counts[c] < n:
            case, score = truth == c, decisions.scores[:, c]
            prevalence = float(counts[c] / n if shares is None else shares[c])
            by_class[names[c]] = _against_rest(
                case, decisions.predicted == c, score, units, wanted, prevalence
            )
            curves.append(_curves(case, score, names[c]))
    summary = {
        "format_version": FORMAT_VERSION,
        "n_samples": n,
        "n_groups": int(units.max()) + 1,
        "classes": dict(zip(names, counts.tolist(), strict=True)),
        "positive": None if positive is None else as_json(classes[positive]),
        "specificity": wanted,
        "metrics": _metrics(made, units, positive),
        "by_class": by_class,
        "confusion": pd.DataFrame(confusion(made)[0].astype(int), names, names).to_dict("index"),
    }
    curves = curves or [(_no_curve("sensitivity", "specificity"), _no_curve("recall", "precision"))]
    roc, precision_recall = (pd.concat(parts) for parts in zip(*curves, strict=True))
    return Validation(summary, predictions, roc, precision_recall)
