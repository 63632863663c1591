"""Whether new samples are on the scale of the training samples.

Every test asks whether the values could be any mixture of the training classes, after a batch effect.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from gpusel.core.errors import InputError
from gpusel.core.fields import Fields
from gpusel.study.panel.matching import Feature
from gpusel.study.panel.preparation import moments

MOST_SHIFT = 2.5
"""In training SDs beyond the class means, for the median feature of a large cohort."""
MOST_STRETCH = 2.5
LEAST_FOR_SPREAD = 5
LEAST_FOR_REFERENCE = 10
IMPLAUSIBLE = np.log(1e-6)
LARGEST_LOGARITHM = 25
BETA_NOISE = 0.04
"""The least SD that a beta is granted: batches move even the steadiest probes by this much."""
N_LANDMARKS, LEAST_LANDMARKS = 64, 16


@dataclass(frozen=True)
class Reference:
    """Summaries of a training cohort. Row 0 is for all its samples, and the others are for its classes."""

    means: np.ndarray
    sds: np.ndarray
    betas: bool
    """Whether all values lay from 0 to 1."""

    @classmethod
    def of(cls, values: np.ndarray, codes: np.ndarray) -> Self:
        parts = [values, *(values[codes == c] for c in np.flatnonzero(np.bincount(codes) > 1))]
        means, sds = np.array([moments(part) for part in parts]).swapaxes(0, 1)
        means, sds = (np.nan_to_num(np.where(np.isnan(rows), rows[0], rows)) for rows in (means, sds))
        return cls(means, sds, not np.any((values < 0) | (values > 1)))

    @classmethod
    def read(cls, fields: Fields, k: int) -> Self:
        means = fields.array("means", None, k)
        return cls(means, fields.array("sds", len(means), k, least=0), fields.value("betas", bool))

    def objection(self, values: np.ndarray) -> str | None:
        """Why `values` cannot be on this scale, if they cannot."""
        usable = (self.sds[0] > 0) & ~np.isnan(values).all(axis=0)
        if not usable.any():
            return None
        own = Reference(self.means[:, usable], self.sds[:, usable], self.betas)
        return own._other_kind(values[:, usable]) or own._other_level(values[:, usable])

    def doubts(self, values: np.ndarray) -> bool:
        """Whether `values` differ by more than chance from a sample like the training one."""
        (mean, sd), n = moments(values), len(values)
        usable = (self.sds[0] > 0) & ~np.isnan(mean)
        if not usable.any():
            return False
        shift = np.median(np.abs(mean - self.means[0])[usable] / self.sds[0, usable])
        stretch = np.median(sd[usable] / self.sds[0, usable])
        return bool(shift > 0.4 + 1 / np.sqrt(n) or (n >= LEAST_FOR_SPREAD and not 0.6 < stretch < 1.7))

    def _log_chance(self, counts: np.ndarray, low: float, high: float) -> float:
        """Of so many values all falling in a range, from the likeliest class, give or take an SD."""
        sd = self.sds.max(axis=0)
        inside = ndtr((high - self.means) / sd + 1) - ndtr((low - self.means) / sd - 1)
        return float(counts @ np.log(inside.max(axis=0).clip(1e-300)))

    def _other_kind(self, values: np.ndarray) -> str | None:
        seen = values[~np.isnan(values)]
        if self.betas:
            outside = np.mean((seen < -0.2) | (seen > 1.2)) > 0.2
            return "it was trained on values from 0 to 1, like betas, and these are not" if outside else None
        # Counts and genotypes are far from normal, so whole numbers are no evidence.
        fractions = np.sum(values % 1 > 0, axis=0)
        if seen.min() >= 0 and seen.max() <= 1 and self._log_chance(fractions, 0, 1) < IMPLAUSIBLE:
            return "these values all lie from 0 to 1, like betas, and its training values did not"
        if fractions.sum() > 2 and seen.max() < LARGEST_LOGARITHM < np.median(self.means.min(axis=0)) / 2:
            return "these values look like logarithms, and its training values did not"
        if seen.min() >= 0 and self._log_chance(fractions, 0, np.inf) < IMPLAUSIBLE:
            return "many of its training values were negative, like log ratios, and none of these is"
        return None

    def _other_level(self, values: np.ndarray) -> str | None:
        n, level = np.median(np.sum(~np.isnan(values), axis=0)), np.nanmedian(values, axis=0)
        widest, narrowest = self.sds.max(axis=0).clip(BETA_NOISE * self.betas), self.sds.min(axis=0)
        beyond = np.maximum(level - self.means.max(axis=0), self.means.min(axis=0) - level).clip(0)
        shift = np.median(beyond / widest)
        if shift > MOST_SHIFT * (1 + 1 / np.sqrt(n)):
            return f"its typical feature lies {shift:,.1f} training SDs beyond every class"
        if n < LEAST_FOR_SPREAD:
            return None
        _, sd = moments(values)
        limit = MOST_STRETCH * np.exp(2 / np.sqrt(n))
        if (ratio := np.median(sd / widest)) > limit:
            return f"its typical feature varies {ratio:,.1f} times as much as in training"
        if (ratio := np.median(narrowest / np.where(sd > 0, sd, np.inf))) > limit:
            return f"its typical feature varies {ratio:,.1f} times less than in any training class"
        return None

    def other_profile(self, values: np.ndarray) -> str | None:
        """Centring on one side only. This is no test for markers, whose levels move with the classes."""
        mean, _ = moments(values)
        usable = (self.sds[0] > 0) & ~np.isnan(mean)
        if usable.sum() < LEAST_LANDMARKS or len(values) < LEAST_FOR_SPREAD:
            return None
        then, now, sd = self.means[0, usable].std(), mean[usable].std(), np.median(self.sds[0, usable])
        if then > max(5 * now, 0.5 * sd):
            return "features differed in level in training, and here they have been centred"
        if now > max(5 * then, MOST_SHIFT * sd):
            return "features were centred in training, and here they differ in level"
        return None


def references(values: np.ndarray, codes: np.ndarray, cohorts: np.ndarray | None) -> list[Reference]:
    """The largest cohort comes first, and all samples together last."""
    members = []
    if cohorts is not None and cohorts.max() > 0:
        sizes = np.bincount(cohorts)
        members = [cohorts == c for c in np.argsort(-sizes, kind="stable") if sizes[c] >= LEAST_FOR_REFERENCE]
    return [*(Reference.of(values[rows], codes[rows]) for rows in members), Reference.of(values, codes)]


@dataclass(frozen=True)
class Landmarks:
    """Features from all over the training matrix, before preprocessing, with a summary for each reference.

    A few markers that differ widely between classes can hide a change of platform that these show.
    """

    features: list[Feature]
    references: list[Reference]


def landmark_columns(n_columns: int) -> np.ndarray:
    return np.unique(np.linspace(0, n_columns - 1, N_LANDMARKS).astype(int))


def check_scale(
    known: list[Reference], values: np.ndarray, landmarks: Landmarks | None, fetch: Callable[[], np.ndarray]
) -> None:
    """`fetch` gives the landmarks' new values, and is called only if the panel's own leave a doubt."""
    objections = []
    for at, reference in enumerate(known):
        objection = reference.objection(values)
        if objection is None and landmarks is not None and reference.doubts(values):
            others = fetch()
            if np.sum(~np.isnan(others).all(axis=0)) >= LEAST_LANDMARKS:
                own = landmarks.references[at]
                objection = own.objection(others) or own.other_profile(others)
        if objection is None:
            return
        objections.append(objection)
    raise InputError(
        f"The new samples seem to be on another scale than the panel's: {objections[0]}. Give values of "
        "the kind that it was trained on (log or linear, betas or M-values). For another platform, "
        "standardise within the new cohort (--standardize, or standardize=True). If the scale is right, "
        "turn this check off (--no-check-scale, or check_scale=False)."
    )
