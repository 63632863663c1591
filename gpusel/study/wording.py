"""A study's summary as a few lines for a person."""

from typing import Any

import pandas as pd


def _opening(summary: dict[str, Any]) -> list[str]:
    classes = ", ".join(f"{name} {count}" for name, count in summary["classes"].items())
    groups = f" in {summary['n_groups']:,} groups" if summary["n_groups"] else ""
    positive = f"; positive class: {summary['positive']}" if summary["positive"] is not None else ""
    choice = f" (the best of {summary['n_candidates']})" if summary["n_candidates"] > 1 else ""
    panel, sizes = summary["panel"], set(summary["fold_sizes"])
    stability = f", with a stability of {summary['stability']['value']:.2f}" if summary["stability"] else ""
    forced = f" ({len(summary['forced'])} forced)" if summary["forced"] else ""
    return [
        f"{summary['n_samples']:,} samples{groups} ({classes}{positive}), {summary['n_features']:,} features",
        f"{summary['method']} with {summary['classifier']}{choice}, on {summary['device']}",
        "",
        f"Panel of {len(panel)}{forced}: {', '.join(map(str, panel[:12]))}{', …' * (len(panel) > 12)}",
        f"The outer folds ({summary['n_folds']}) chose {min(sizes)}{f' to {max(sizes)}' * (len(sizes) > 1)} "
        f"features{stability}.",
    ]


def _with_interval(figure: dict[str, float]) -> str:
    return f"{figure['value']:.3f} ({figure['low']:.2f} to {figure['high']:.2f})"


def _figures(summary: dict[str, Any]) -> list[str]:
    alone = summary["covariates_alone"] or {}
    lines = [f"{'':19}{'nested (95% interval)':26}{'apparent':12}{'covariates alone' * bool(alone)}".rstrip()]
    for metric, figure in summary["nested"].items():
        apparent = f"{summary['apparent'][metric]['value']:.3f}" if metric in summary["apparent"] else "-"
        rival = _with_interval(alone[metric]) if metric in alone else ""
        lines.append(f"{metric.replace('_', ' '):19}{_with_interval(figure):26}{apparent:12}{rival}".rstrip())
    if len(summary["classes"]) > 2:
        lines.append(
            "recall: " + ", ".join(f"{name} {value:.2f}" for name, value in summary["recall"].items())
        )
    return lines


def _verdict(summary: dict[str, Any]) -> list[str]:
    lines = ["Report the nested figures. The apparent ones are optimistic: their ranking saw every sample."]
    if names := ", ".join(summary["covariates"]):
        lines.append(f"The features are adjusted for {names}, so the panel shows what they add to those.")
    if test := summary["permutation"]:
        lines.append(f"Against {test['n']:,} studies on shuffled labels, p = {test['p_value']:.3g}.")
    elif summary["nested"]["balanced_accuracy"]["low"] <= 1 / len(summary["classes"]):
        lines.append("The interval of the balanced accuracy includes chance: this panel may predict nothing.")
    if summary["still_rising"]:
        lines.append(
            "Accuracy was still rising at the largest size tried; a larger panel may predict better."
        )
    return lines


def describe(summary: dict[str, Any], comparison: pd.DataFrame | None) -> str:
    parts = [_opening(summary), _figures(summary)]
    if comparison is not None:
        shown = comparison[["balanced_accuracy", "median_size", "folds_won"]].reset_index()
        shown["method"] = [
            name if len(name) <= 40 else f"{name[:19]}…{name[-20:]}" for name in shown["method"]
        ]
        table = shown.to_string(
            index=False, formatters={"balanced_accuracy": "{:.3f}".format, "median_size": "{:g}".format}
        )
        parts.append(
            [
                table,
                f"Friedman's test of a difference between these: p = {summary['friedman']['p_value']:.3g}.",
            ]
        )
    return "\n\n".join("\n".join(lines) for lines in (*parts, _verdict(summary)))
