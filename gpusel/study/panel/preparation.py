"""The study's preprocessing, fitted on all its samples, as it applies to new ones."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpusel import preprocess
from gpusel.core.device import CPU
from gpusel.core.errors import InputError
from gpusel.core.fields import Fields
from gpusel.core.matrix import Matrix
from gpusel.core.progress import notice
from gpusel.core.sets import Batches
from gpusel.core.sources import open_matrix
from gpusel.preprocess import Transform

STEPS: dict[str, type[Transform]] = {
    "log2": preprocess.Log2,
    "m-value": preprocess.MValue,
    "log-cpm": preprocess.LogCPM,
    "zscore": preprocess.SampleZScore,
    "quantile": preprocess.QuantileNormalizer,
    "impute-mean": preprocess.MeanImputer,
    "combat": preprocess.ComBat,
}
SETTINGS = {"log2": ("offset",), "m-value": ("margin",)}
WHOLE_SAMPLE = ("log-cpm", "zscore", "quantile")

# Donors are whole training samples, which a panel does not carry; their mean stands in for them.
NAMES = {kind: name for name, kind in STEPS.items()} | {preprocess.KNNImputer: "impute-mean"}

LEAST_TO_STANDARDIZE = 8

N_COMPANIONS = 500
"""ComBat's priors for a new batch come from this many features, so a panel need not store them all."""

MOST_QUANTILES = 65_537
"""A longer target is stored at this many evenly spaced points, and interpolated."""


@dataclass(frozen=True)
class Step:
    name: str
    settings: dict[str, float]
    learnt: dict[str, np.ndarray]

    def __call__(self, matrix: Matrix, batches: Batches | None) -> Matrix:
        learnt = {name: values[None] for name, values in self.learnt.items()}
        settings: dict[str, Any] = self.settings
        transform = STEPS[self.name](**settings).given(batches)
        if isinstance(transform, preprocess.LogCPM):
            # New samples are compared with the panel's training values, by the scale check.
            return transform.convert_counts(matrix)
        return transform.view(matrix, learnt)

    @classmethod
    def read(cls, fields: Fields, width: int, n_batches: int) -> Self:
        name, learnt = fields.choice("name", STEPS), {}
        settings = {key: float(fields.part("settings").array(key, least=0)) for key in SETTINGS.get(name, ())}
        if name == "quantile":
            learnt["target"] = fields.part("learnt").array("target", None)
        if name == "impute-mean":
            learnt["mean"] = fields.part("learnt").array("mean", width, gaps=True)
        if name == "combat":
            learnt = {key: fields.part("learnt").array(key, width) for key in ("mean", "sd")}
            learnt |= {key: fields.part("learnt").array(key, n_batches, width) for key in ("scale", "shift")}
        return cls(name, settings, learnt)


def count_wide(names: list[str]) -> int:
    """How many of the first steps must see all features."""
    return max((at + 1 for at, name in enumerate(names) if name in WHOLE_SAMPLE), default=0)


def companion_columns(transforms: list[Transform], n_columns: int) -> list[int]:
    """Features from all over the matrix, if ComBat comes after the steps that see all of it."""
    names = [NAMES.get(type(transform), "") for transform in transforms]
    count = N_COMPANIONS if "combat" in names[count_wide(names) :] else 0
    return np.unique(np.linspace(0, n_columns - 1, count).astype(int)).tolist()


def fit_steps(
    transforms: list[Transform], matrix: Matrix, columns: list[int], apply: bool
) -> tuple[list[Step] | None, Matrix]:
    """None if a transform is the user's own, and so has no stored form. With `apply`, also their result."""
    if not all(type(transform) in NAMES for transform in transforms):
        return None, matrix
    names, steps = [NAMES[type(transform)] for transform in transforms], []
    for at, (name, transform) in enumerate(zip(names, transforms, strict=True)):
        learnt = transform.learn(matrix, np.ones((1, matrix.n_samples), bool))
        kept: dict[str, np.ndarray] = {
            key: matrix.device.to_host(array)[0] for key, array in learnt.items() if key != "train"
        }
        if at >= count_wide(names):
            kept = {key: array[..., columns] for key, array in kept.items()}
        if (length := len(kept.get("target", ()))) > MOST_QUANTILES:
            places = np.linspace(0, length - 1, MOST_QUANTILES)
            kept["target"] = np.interp(places, np.arange(length), kept["target"])
        steps.append(
            Step(name, {key: float(getattr(transform, key)) for key in SETTINGS.get(name, ())}, kept)
        )
        if apply or any(later.learns for later in transforms[at + 1 :]):
            matrix = transform.view(matrix, learnt)
    return steps, matrix


def run_steps(steps: list[Step], matrix: Matrix, any_scale: bool, batches: Batches | None) -> Matrix:
    """With `any_scale`, a logarithm that the values do not admit is taken to have been applied already."""
    for step in steps:
        try:
            matrix = step(matrix, batches)
        except InputError as error:
            if step.name not in SETTINGS:
                raise
            if not any_scale:
                raise InputError(
                    f"The new samples seem to be on another scale than the panel's. {error} Give values like "
                    "those it was trained on, or standardise within the new cohort (--standardize, or "
                    "standardize=True)."
                ) from None
            notice(f"The step {step.name!r} is left out, since the new values seem to have been through it.")
    return matrix


def resident(values: np.ndarray, names: list[Any]) -> Matrix:
    return open_matrix(CPU, np.ascontiguousarray(values), names)


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and SD (divisor n) over the values it has; NaN if it has none."""
    counts = np.where(np.isnan(values).all(axis=0), np.nan, np.sum(~np.isnan(values), axis=0))
    # Measured from a value of its own, a constant column has an SD of exactly zero.
    origin = np.fmax.reduce(values, axis=0).astype(float)
    offset = np.nansum(values - origin, axis=0) / counts
    return origin + offset, np.sqrt(np.nansum((values - origin - offset) ** 2, axis=0) / counts)


def z_scores(values: np.ndarray) -> np.ndarray:
    mean, sd = moments(values)
    return (values - mean) / np.where(sd > 0, sd, np.inf)


def standardized_within(values: np.ndarray) -> np.ndarray:
    """Each feature with mean 0 and SD 1 within this cohort."""
    if len(values) < LEAST_TO_STANDARDIZE:
        raise InputError(
            f"Standardising within a cohort needs at least {LEAST_TO_STANDARDIZE} samples of mixed classes, "
            f"and this one has {len(values)}."
        )
    return z_scores(values)
