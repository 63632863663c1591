"""Figures of how well the procedure predicts."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.stats import rankdata
from sklearn.metrics import precision_recall_curve, roc_curve

from gpusel.report.drawing import (
    BLUE,
    FONT,
    GREY,
    ORANGE,
    canvas,
    colours,
    count_grid,
    label,
    legend,
    legend_room,
    title,
)
from gpusel.report.facts import Facts


def ifs(facts: Facts) -> Figure:
    findings, (figure, (plot,)) = facts.findings, canvas(5.6, 2.7, left=0.8, right=2.5)
    for name, shade, width, text in (
        ("nested", BLUE, 3.0, "Ranked inside\neach fold"),
        ("apparent", ORANGE, 1.4, "Apparent: ranked\non all samples"),
    ):
        curve = findings.curves.loc[name]["balanced_accuracy"]
        marker = "o" if len(curve) <= 30 else ""
        plot.plot(curve.index, curve, color=shade, label=text, linewidth=width, marker=marker, ms=2 + width)
    nested = findings.summary["nested"]["balanced_accuracy"]
    reach = [[nested["value"] - nested["low"]], [nested["high"] - nested["value"]]]
    text = "Nested estimate and its\ninterval, at the panel's size"
    plot.errorbar(
        [len(findings.panel)], [nested["value"]], reach, fmt="D", color="black", capsize=4, label=text
    )
    plot.axhline(facts.chance, color=GREY, linestyle=":", label="Guessing")
    lowest = min(facts.chance, nested["low"], findings.curves["balanced_accuracy"].min())
    plot.set(xlabel="Number of features", ylabel="Balanced accuracy", ylim=(lowest - 0.04, 1.02))
    plot.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    plot.yaxis.set_major_formatter(PercentFormatter(1, 0))
    plot.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=FONT, labelspacing=0.9)
    return figure


def mean_roc(scores: np.ndarray, is_case: np.ndarray, folds: np.ndarray) -> np.ndarray | None:
    """2 × points: the average of the folds' own curves, so that its area is the reported AUC."""
    tested = (folds == fold for fold in np.unique(folds))
    curves = [
        roc_curve(is_case[own], rankdata(scores[own]))[:2] for own in tested if 0 < is_case[own].mean() < 1
    ]
    if not curves:
        return None
    # A point on either side of each corner keeps the vertical steps.
    corners = np.unique(np.concatenate([x for x, _ in curves]))
    grid = np.column_stack([corners - 1e-9, corners + 1e-9]).ravel()
    return np.array([grid.clip(0, 1), np.mean([np.interp(grid, x, y) for x, y in curves], axis=0)])


def _curves(facts: Facts, curves: dict[int, np.ndarray], heading: str, x: str, y: str) -> Figure:
    several, shades = len(facts.classes) > 2, colours(len(facts.classes))
    names = [label(facts.classes[code], 20) for code in curves]
    figure, (plot,) = canvas(2.8, 2.8, top=0.35, right=legend_room(names) if several else 0.2)
    # Earlier curves are wider, so that none hides another where they coincide.
    widths = np.linspace(1.5, min(1.5 * len(curves), 5.5), len(curves))[::-1]
    for (code, curve), width in zip(curves.items(), widths, strict=True):
        plot.plot(*curve, color=shades[code] if several else BLUE, linewidth=width)
    plot.set(xlabel=x, ylabel=y, xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    title(plot, heading)
    if several:
        legend(plot, names, [shades[code] for code in curves])
    return figure


def roc(facts: Facts) -> Figure | None:
    folds, area = facts.findings.predictions["fold"].to_numpy(), facts.findings.summary["nested"].get("auc")
    found = {code: mean_roc(scores, facts.truth == code, folds) for code, scores in facts.scores.items()}
    curves = {code: curve for code, curve in found.items() if curve is not None}
    if not (area and curves):
        return None
    figure = _curves(facts, curves, f"ROC: AUC {area['value']:.2f}", "1 − specificity", "Sensitivity")
    figure.axes[0].plot([0, 1], [0, 1], color=GREY, linestyle=":")
    return figure


def precision_recall(facts: Facts) -> Figure | None:
    curves, area = {}, facts.findings.summary["nested"].get("average_precision")
    for code, scores in facts.scores.items():
        if (facts.truth == code).any():
            precision, recall, _ = precision_recall_curve(facts.truth == code, rankdata(scores))
            curves[code] = np.array([np.repeat(recall, 2)[1:-1], np.repeat(precision[:-1], 2)])
    if not (area and curves):
        return None
    figure = _curves(
        facts, curves, f"Average precision {area['value']:.2f}", "Recall (sensitivity)", "Precision"
    )
    if len(facts.classes) == 2:
        figure.axes[0].axhline(np.mean(facts.truth == next(iter(curves))), color=GREY, linestyle=":")
    return figure


def confusion(facts: Facts) -> Figure:
    counts = pd.DataFrame.from_dict(facts.findings.summary["confusion"], "index").to_numpy()
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    figure, plot = count_grid(counts, shares, [label(name, 20) for name in facts.classes])
    plot.set(xlabel="Predicted class", ylabel="True class")
    return figure


def permutation(facts: Facts) -> Figure | None:
    summary = facts.findings.summary
    if not summary["permutation"]:
        return None
    figure, (plot,) = canvas(2.7, 2.6, bottom=0.6, right=1.4)
    counts, edges = np.histogram(summary["permutation"]["null"], np.linspace(0, 1, 41))
    plot.stairs(counts, edges, fill=True, color="#aaaaaa", label="Shuffled labels")
    plot.axvline(summary["nested"]["balanced_accuracy"]["value"], color=BLUE, label="Real labels")
    plot.set(xlabel="Nested balanced accuracy", ylabel="Studies")
    plot.xaxis.set_major_formatter(PercentFormatter(1, 0))
    plot.locator_params("y", integer=True)
    plot.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=FONT, handlelength=1)
    return figure
