"""A paragraph for a paper, and what it takes to repeat the run."""

import hashlib
import json
import platform
from collections.abc import Iterable
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from gpusel.core.errors import counted
from gpusel.io.store import description
from gpusel.report.facts import Facts
from gpusel.report.prose import listed
from gpusel.study.settings import RECIPE_FORMAT, Settings

LIBRARIES = "numpy", "scipy", "pandas", "numba", "scikit-learn", "matplotlib"


IN_WORDS = {
    "Anova": "the F statistic of one-way ANOVA",
    "TTest": "Student's t-test",
    "Welch": "Welch's t-test",
    "PairedT": "the paired t-test",
    "Moderated": "the moderated test of limma",
    "Wilcoxon": "the Wilcoxon rank test",
    "Chi2": "the chi-squared statistic",
    "Pearson": "Pearson's correlation",
    "Ridge": "ridge regression",
    "ForwardRidge": "forward selection for ridge regression, after a screen by ANOVA",
    "MRMR": "minimum redundancy and maximum relevance",
    "Stability": "complementary-pairs stability selection",
    "Lasso": "the lasso",
    "L1SVM": "an L1-penalised support vector machine",
    "RFE": "recursive feature elimination",
    "SIRRFE": "recursive feature elimination with sliced inverse regression",
    "MCFS": "Monte Carlo feature selection",
    "Log2": "log2 transformation",
    "MValue": "conversion to M-values",
    "LogCPM": "conversion to log2 counts per million",
    "QuantileNormalizer": "quantile normalisation",
    "KNNImputer": "nearest-neighbour imputation",
    "MeanImputer": "mean imputation",
    "LogisticRegression": "logistic regression",
    "SVM": "a support vector machine",
    "LDA": "linear discriminant analysis",
    "KNN": "nearest neighbours",
    "NaiveBayes": "naive Bayes",
    "MLP": "a multilayer perceptron",
}
"""By class name. Any other step goes by that name."""


def _in_words(step: object) -> str:
    """With the settings that differ from the defaults."""
    name, _, rest = " ".join(repr(step).split()).partition("(")
    return IN_WORDS.get(name, name) + (f" ({rest}" if rest.strip(")") else "")


def _design(facts: Facts) -> str:
    """From the folds that were run, which may be fewer than were asked for."""
    n_folds, tested, n = facts.findings.summary["n_folds"], facts.findings.predictions.index, len(facts.codes)
    if n_folds == 1:
        return f"on a held-out set of {counted(len(tested), 'sample')}"
    if len(tested) == n:
        return f"by {'leave-one-out' if n_folds == n else f'{n_folds}-fold'} cross-validation"
    return f"over {n_folds:,} splits into training and test samples ({len(tested):,} predictions in all)"


def _figure(name: str, figure: dict[str, float]) -> str:
    return f"{name} was {figure['value']:.2f} (95% interval {figure['low']:.2f} to {figure['high']:.2f})"


def paragraph(facts: Facts) -> str:
    summary, context = facts.findings.summary, facts.findings.context
    settings, chain = context.settings, context.chain
    steps = ", then ".join(map(_in_words, (*chain.sample_filters, *chain.earlier, chain.last)))
    sizes, nested = facts.findings.curves.loc["nested"].index, summary["nested"]
    classes = "; ".join(f"{name}, n = {count:,}" for name, count in summary["classes"].items())
    scaled = ", on features standardised with the training samples' means and standard deviations"
    sentences = [
        f"We analysed {counted(summary['n_features'], 'feature')} in {summary['n_samples']:,} samples "
        f"({classes}) with gpusel {summary['gpusel_version']}.",
        f"The steps of selection were {steps}."
        if chain.earlier or chain.sample_filters
        else f"Features were ranked by {steps}.",
        f"Samples were classified by {_in_words(context.classifier)}{scaled * settings.standardize}.",
    ]
    if summary["covariates"]:
        sentences.append(
            f"Features were adjusted for {listed(summary['covariates'], None)} by linear regression on the "
            "training samples."
        )
    if summary["batch"]:
        sentences.append(f"ComBat took the batches from {listed([summary['batch']])}.")
    if summary["forced"]:
        sentences.append(f"Every panel was made to include {listed(summary['forced'], None)}.")
    if summary["n_candidates"] > 1:
        sentences.append(
            f"Inner validation chose this combination from {summary['n_candidates']:,} by balanced accuracy."
        )
    if len(sizes) > 1:
        rule = "the smallest within one standard error of" if settings.size_rule == "1se" else "the one with"
        sentences.append(
            f"Among {len(sizes):,} panel sizes from {sizes[0]:,} to {sizes[-1]:,}, we took {rule} the best "
            "balanced accuracy in inner validation."
        )
    sentences.append(
        f"Performance was estimated {_design(facts)}, with every step that learns from the data, including "
        "the selection of features, carried out on the training samples alone."
    )
    if summary["n_groups"]:
        sentences.append(f"The samples formed {summary['n_groups']:,} groups, and no split divided a group.")
    auc = f" and {_figure('the AUC, averaged over the test sets,', nested['auc'])}" if "auc" in nested else ""
    sentences.append(
        f"{_figure('The balanced accuracy', nested['balanced_accuracy'])}{auc}; these are Wilson intervals, "
        "widened for the dependence between predictions."
    )
    if test := summary["permutation"]:
        sentences.append(
            f"Repeating the whole analysis on {counted(test['n'], 'permutation')} of the labels gave "
            f"p = {test['p_value']:.2g}."
        )
    sentences.append(
        f"The final panel of {counted(len(facts.findings.panel), 'feature')} came from the same procedure "
        "applied to all samples."
    )
    return " ".join(sentences)


def _toml(value: Any) -> str | None:
    """None for a Python object, which a recipe cannot hold."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, str | int | float):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        items = [(_toml(str(key)), _toml(item)) for key, item in value.items()]
        return (
            None if any(v is None for _, v in items) else f"{{{', '.join(f'{k} = {v}' for k, v in items)}}}"
        )
    if isinstance(value, list | tuple | range):
        written = [text for text in map(_toml, value) if text is not None]
        return f"[{', '.join(written)}]" if len(written) == len(value) else None
    return None


def recipe(settings: Settings) -> str:
    lines = [f"format = {RECIPE_FORMAT}"]
    for field in fields(settings):
        if (value := getattr(settings, field.name)) is not None:
            text = _toml(value)
            lines.append(
                f"{field.name} = {text}"
                if text is not None
                else f"# {field.name} was given in Python: {' '.join(repr(value).split())[:2000]}"
            )
    return "\n".join(lines)


def environment(facts: Facts) -> dict[str, str]:
    summary = facts.findings.summary
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return {
        "Seed": str(summary["seed"]),
        **({} if summary["positive"] is None else {"Positive class": str(summary["positive"])}),
        "Device": f"{summary['device']} ({platform.system()}, {platform.machine()})",
        "Versions": f"gpusel {summary['gpusel_version']}, Python {platform.python_version()}, {libraries}",
    }


def _checksum(path: Path) -> str:
    try:
        if about := description(path):
            return f"{about['sha256']} (of the store's values and ids)"
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        pass
    return "not a readable file when the report was made"


def checksums(paths: Iterable[Path]) -> list[tuple[str, str]]:
    """Names without their folders, since the page is for passing on."""
    return [(path.name, _checksum(path)) for path in dict.fromkeys(paths)]
