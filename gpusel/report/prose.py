"""The result and its warnings in plain words."""

from typing import Any

import pandas as pd

from gpusel.core.errors import counted
from gpusel.report.confounding import FDR, SexChromosomes
from gpusel.report.facts import Facts

LEVEL = 0.05
UNSTABLE = 0.4
"""Below this, Nogueira, Sechidis and Brown call the agreement between selections poor."""
GAPPY = 0.2
MOST_NAMED = 5


def percent(share: float) -> str:
    """Never rounded to all or nothing."""
    return f"{share:.0%}" if 0.005 < share < 0.995 or share in (0, 1) else f"{min(share, 0.999):.1%}"


def listed(names: Any, most: int | None = MOST_NAMED) -> str:
    quoted = [f"“{name}”" for name in names]
    if most is not None and len(quoted) > most:
        quoted[most:] = [f"{len(quoted) - most:,} more"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def verdict(facts: Facts) -> tuple[bool, str, str]:
    """Whether the result beats chance, that in a sentence, and the reason."""
    summary, guessing = facts.findings.summary, f"the {percent(facts.chance)} that guessing would score"
    if test := summary["permutation"]:
        beats, matched = test["p_value"] <= LEVEL, round(test["p_value"] * (test["n"] + 1)) - 1
        reason = (
            f"The whole study was rerun on {counted(test['n'], 'shuffle')} of the labels, and "
            f"{matched or 'none'} did as well as the real labels (p = {test['p_value']:.2g})."
        )
        if 1 / (test["n"] + 1) > LEVEL:
            return False, "Too few shuffles were run to tell whether the result beats chance.", reason
    else:
        figure = summary["nested"]["balanced_accuracy"]
        beats = figure["low"] > facts.chance
        place = "lies above" if beats else "includes" if figure["high"] >= facts.chance else "lies below"
        reason = f"The interval {place} {guessing}. No permutation test was run."
    return beats, "The result beats chance." if beats else "The result is not shown to beat chance.", reason


def gap(facts: Facts) -> str:
    """How the apparent figure compares with the nested one."""
    summary = facts.findings.summary
    apparent, nested = (
        round(100 * summary[kind]["balanced_accuracy"]["value"]) for kind in ("apparent", "nested")
    )
    if apparent == nested:
        return "about the same"
    return f"{counted(abs(apparent - nested), 'point')} {'higher' if apparent > nested else 'lower'}"


def _about_covariates(summary: dict[str, Any]) -> list[str]:
    if not summary["covariates"]:
        return []
    alone = summary["covariates_alone"]["balanced_accuracy"]
    return [
        f"The features were adjusted for {listed(summary['covariates'])}, so these figures show what the "
        f"panel tells beyond that. The covariates alone classified {percent(alone['value'])} correctly "
        f"({percent(alone['low'])} to {percent(alone['high'])})."
    ]


def opening(facts: Facts) -> list[str]:
    summary, size = facts.findings.summary, len(facts.findings.panel)
    nested, apparent = (
        summary["nested"]["balanced_accuracy"],
        summary["apparent"]["balanced_accuracy"]["value"],
    )
    return [
        f"From {counted(summary['n_features'], 'feature')} measured in {summary['n_samples']:,} samples, the "
        f"search chose {f'a panel of {size:,}' if size else 'none'}. Tested on samples that had no part in "
        f"choosing the features, panels found in this way classified {percent(nested['value'])} correctly, "
        f"with every class counting equally (95% interval {percent(nested['low'])} to "
        f"{percent(nested['high'])}). This nested estimate is the figure to report.",
        f"Choosing features on all samples before testing, as many papers do, gives {percent(apparent)} "
        f"at its best ({counted(summary['apparent_size'], 'feature')}), which is {gap(facts)}. That apparent "
        "figure tends to flatter, because the test samples helped to choose the features.",
        *_about_covariates(summary),
    ]


def about_sex(sex: SexChromosomes | None) -> str:
    if sex is None:
        return (
            "The panel was not checked for chromosomes X and Y, since its features' chromosomes are unknown."
        )
    count = sex.on_x + sex.on_y
    among = f"of the panel's {counted(sex.located, 'feature')} with a known chromosome"
    if not count:
        return f"None {among} lies on X or Y."
    found = (
        f"{count:,} {among} {'lies' if count == 1 else 'lie'} on a sex chromosome ({sex.on_x:,} on X, "
        f"{sex.on_y:,} on Y), against {percent(sex.background)} of all such features (p = {sex.p_value:.2g})."
    )
    if not sex.leans:
        return f"{found} Chance could explain that."
    return (
        f"The panel leans on the sex chromosomes: {found} It may be telling males from females. Unless that "
        "is the aim, check that the classes are matched for sex, or run the study again without X and Y."
    )


def cautions(facts: Facts, confounding: pd.DataFrame | None, sex: SexChromosomes | None) -> list[str]:
    summary, found = facts.findings.summary, []
    if sex is not None and sex.leans:
        found.append(about_sex(sex))
    if confounding is not None:
        differing = confounding.index[confounding["label_q"] < FDR]
        if len(names := differing.difference(summary["covariates"], sort=False)):
            found.append(
                f"The classes also differ in the sample sheet's {listed(names)}. Unless that is part of "
                "what the classes mean, the panel may be detecting that difference instead."
            )
        if len(names := confounding.index[confounding["score_q"] < FDR]):
            found.append(f"Among samples of the same class, the panel's score varies with {listed(names)}.")
    if summary["stability"] and summary["stability"]["value"] < UNSTABLE:
        found.append(
            f"The folds chose largely different features (stability {summary['stability']['value']:.2f}, "
            "where 1 is full agreement). Another set of samples would probably give another panel."
        )
    if summary["still_rising"]:
        found.append(
            "Accuracy was still rising at the largest size tried. A larger panel may predict better."
        )
    if len(names := facts.samples[facts.measured.missing > GAPPY]):
        found.append(
            f"Over {GAPPY:.0%} of the values are missing in {counted(len(names), 'sample')}: {listed(names)}."
        )
    if summary["copies"]:
        sets = [listed(samples) for samples in summary["copies"]]
        shown = "; ".join(sets[:MOST_NAMED]) + "; and others" * (len(sets) > MOST_NAMED)
        found.append(
            f"Some samples are copies or near-copies of each other, and were kept in one fold: {shown}."
        )
    return found


def about_missing(facts: Facts) -> str:
    rates = facts.measured.missing
    if not rates.any():
        return "No value is missing."
    return (
        f"Of all values, {100 * rates.mean():.3g}% are missing. Sample “{facts.samples[rates.argmax()]}” "
        f"lacks the most, {100 * rates.max():.3g}%."
    )
