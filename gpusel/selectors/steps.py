"""The names of the steps that users chain: methods, and the preprocessing before them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gpusel import preprocess
from gpusel.core.errors import InputError
from gpusel.core.specs import build, split
from gpusel.preprocess import CompleteSamples, Transform
from gpusel.selectors import METHODS, Subsampled, filters
from gpusel.selectors.base import Selector

Step = Selector | Transform

PREPROCESSING: dict[str, Callable[..., Step | CompleteSamples]] = {
    "log2": preprocess.Log2,
    "m-value": preprocess.MValue,
    "log-cpm": preprocess.LogCPM,
    "zscore": preprocess.SampleZScore,
    "quantile": preprocess.QuantileNormalizer,
    "impute-mean": preprocess.MeanImputer,
    "impute-knn": preprocess.KNNImputer,
    "combat": preprocess.ComBat,
    "max-sample-missing": CompleteSamples,
    "max-missing": partial(filters.MissingRate, threshold=0.2),
    "min-effect": partial(filters.EffectSize, threshold=0.05),
    "min-iqr": partial(filters.IQR, threshold="mode"),
    "min-mean": filters.MeanLevel,
    **{
        f"class-means-{rule}": partial(filters.ClassMeans, rule=rule)
        for rule in ("all-above", "any-above", "all-below", "any-below")
    },
}


def _flatten(given: Any, kinds: Any, named: Callable[[str], Any], expected: str) -> list[Any]:
    if isinstance(given, kinds):
        return [given]
    if isinstance(given, str):
        return [named(step) for step in split(given, ",")]
    if isinstance(given, list | tuple):
        return [step for item in given for step in _flatten(item, kinds, named, expected)]
    raise InputError(f"{expected}, or a list of these; got {given!r}.")


def method_steps(method: Any) -> list[Step]:
    expected = 'method must be a name such as "anova:1000", a selector from gpusel.selectors'
    steps = _flatten(
        method, Step, lambda step: build({**METHODS, "subsampled": Subsampled}, step, "method", "k"), expected
    )
    if not (steps and isinstance(steps[-1], Selector)):
        raise InputError(f"method must end with a selector; got {method!r}.")
    for step in steps:
        if isinstance(step, Selector):
            step.kept(1)
    return steps


def preprocessing_steps(steps: Any) -> list[Step | CompleteSamples]:
    expected = 'preprocess must be a name such as "impute-knn:5", a step from gpusel.preprocess, a selector'
    return _flatten(
        [] if steps is None else steps,
        Step | CompleteSamples,
        lambda step: build(PREPROCESSING, step, "preprocessing step"),
        expected,
    )


def with_combat(steps: Any, method: Any, batch: Any) -> Any:
    """The preprocessing. If the samples come with batches, ComBat goes last, unless it has a place."""
    if batch is None:
        return steps
    placed = *preprocessing_steps(steps), *(method if isinstance(method, list | tuple) else ())
    if any(isinstance(step, preprocess.ComBat) for step in placed):
        return steps
    return "combat" if steps is None else [steps, "combat"]
