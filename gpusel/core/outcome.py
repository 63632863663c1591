"""What is to be predicted: classes, or a continuous value."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpusel.core.errors import InputError, some
from gpusel.core.progress import notice

FEW_CLASSES, MOST_NUMERIC_CLASSES = 5, 20

CONTROL_WORDS = re.compile(
    "controls?|ctrl?|ctl|con|hc|normals?|healthy|benign|wt|wild|wildtype|unaffected|untreated|baseline"
    "|placebo|sham|mock|vehicle|never|alive|living|survivors?|censored|term|uninfected|unexposed|unimpaired"
    "|naive|reference|dmso|saline|pbs|neurotypical"
)
CONTROL_ABBREVIATIONS = re.compile("cn|nc|nl|he|hv|ct|cu|nci|td|nat")
"""Cognitively normal, healthy volunteer and the like. Each has other meanings too."""
CASE_WORDS = re.compile(
    "cases?|patients?|tumou?rs?|cancer|carcinoma|malignant|diseased?|affected|infected|treated|exposed|dead"
    "|deceased|died|death|mutant|mutated|ko|knockout|relapsed?|recurred|recurrence|preterm|smokers?|yes"
)
NEGATIONS = re.compile("no|non[a-z]*|not|neg|negative|false|absent|without")


@dataclass(frozen=True)
class Outcome:
    """`codes` index `classes`, which are sorted; both are None for a continuous outcome.

    `numbers` is the outcome as floats if it was given as numbers.
    """

    classes: np.ndarray | None
    codes: np.ndarray | None
    numbers: np.ndarray | None
    positive: int | None = None

    def require_classes(self, user: str) -> tuple[np.ndarray, np.ndarray]:
        if self.classes is None or self.codes is None:
            raise InputError(
                f"The outcome is continuous ({len(np.unique(np.asarray(self.numbers))):,} distinct numbers), "
                f"but {user} needs classes. Cut it into classes, or pass class labels as text."
            )
        return self.classes, self.codes

    def require_class_size(self, least: int, groups: np.ndarray | None, purpose: str) -> int:
        """The number of independent units in the smallest class, which must be at least `least`."""
        classes, codes = self.require_classes(purpose)
        unit_codes = codes if groups is None else np.unique(groups * len(classes) + codes) % len(classes)
        counts = np.bincount(unit_codes, minlength=len(classes))
        smallest = int(counts.min())
        if smallest < least:
            unit = ("sample" if groups is None else "group") + "s" * (smallest != 1)
            raise InputError(
                f"Class {str(classes[counts.argmin()])!r} has only {smallest} {unit}, and {purpose} needs at "
                f"least {least} in each class. Leave that class out, or merge it with another."
            )
        return smallest


def _score_control(label: object, other: object) -> int:
    """How surely a label reads as the control, from 4 down to −1 for a word that denotes cases."""
    text, opposite = str(label).strip().lower(), str(other).strip().lower()
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(label)).lower())
    if text in ("0", "0.0", "-1", "-1.0", "n") or (
        re.fullmatch(rf"(un|non?)\W?{re.escape(opposite)}", text) and not CONTROL_WORDS.fullmatch(opposite)
    ):
        return 4
    if any(map(CONTROL_WORDS.fullmatch, words)):
        return 3
    # A negation, as in "non-small cell", is a weaker sign.
    if text.endswith("-") or any(map(NEGATIONS.fullmatch, words)):
        return 2
    if CONTROL_ABBREVIATIONS.fullmatch(text):
        return 1
    return -1 if any(map(CASE_WORDS.fullmatch, words)) else 0


def _infer_positive_class(classes: np.ndarray) -> tuple[int, bool]:
    """The index of the positive one of two classes, and whether that is a guess."""
    scores = _score_control(classes[0], classes[1]), _score_control(classes[1], classes[0])
    return int(scores[0] >= scores[1]), scores[0] == scores[1] or max(scores) < 2


def _positive_class(classes: np.ndarray, positive: object) -> int | None:
    if positive is None:
        return None if len(classes) > 2 else _infer_positive_class(classes)[0]
    labels = classes.tolist()
    folded: list[object] = [str(label).strip().casefold() for label in labels]
    for wanted, among in ((positive, labels), (str(positive).strip().casefold(), folded)):
        if wanted in among:
            return among.index(wanted)
    raise InputError(f"The positive class {positive!r} is not among the classes: {some(labels, 12)}.")


def _is_continuous(classes: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the distinct numbers `classes`, which occur `counts` times, are a quantity.

    They are if there are more than two and either some are fractions, or there are more than
    `MOST_NUMERIC_CLASSES` of them, or most samples have a value of their own, or one has and there are more
    than `FEW_CLASSES`.
    """
    many = len(classes) > MOST_NUMERIC_CLASSES or 2 * np.sum(counts == 1) > counts.sum()
    many |= len(classes) > FEW_CLASSES and counts.min() == 1
    return len(classes) > 2 and bool(many or np.any(classes != np.round(classes)))


def describe_comparison(labels: pd.Series, positive: object = None) -> str:
    """The classes with their sizes and the positive one, or that the outcome is continuous."""
    classes, counts = np.unique(labels.to_numpy(), return_counts=True)
    if classes.dtype.kind in "iuf" and _is_continuous(classes, counts):
        return f"The outcome {labels.name!r} is continuous, from {classes[0]:g} to {classes[-1]:g}."
    names = [f"{str(name)!r} ({count:,})" for name, count in zip(classes, counts, strict=True)]
    if len(classes) < 2 or (index := _positive_class(classes, positive)) is None:
        return f"Comparing the classes {', '.join(names)}."
    return f"Comparing {names.pop(index)}, the positive class, with {', '.join(names)}."


def warn_of_guessed_positive(labels: pd.Series, positive: object = None) -> None:
    classes = np.unique(labels.to_numpy())
    if positive is None and len(classes) == 2:
        index, is_guess = _infer_positive_class(classes)
        if is_guess:
            notice(f"The positive class {str(classes[index])!r} is a guess. To choose it, give --positive.")


def as_outcome(y: Any, values: np.ndarray, positive: object = None) -> Outcome:
    """Interpret `values`, the vector form of the user's `y`."""
    if values.dtype.kind == "O":
        values = pd.Series(values).infer_objects().to_numpy()
    if values.dtype.kind == "O":
        values = values.astype(str).astype(object)
    classes, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(classes) < 2:
        raise InputError(f"y has only one class, {some(classes)}; at least two are needed.")
    numbers = None
    if values.dtype.kind in "biuf" and not isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        numbers = values.astype(np.float64)
        if not np.isfinite(numbers).all():
            raise InputError("y holds an infinity.")
        if _is_continuous(classes.astype(np.float64), counts):
            return Outcome(None, None, numbers)
        if len(classes) > FEW_CLASSES:
            notice(f"y's {len(classes)} whole numbers are read as classes. For a quantity, pass y + 0.5.")
    return Outcome(classes, codes, numbers, _positive_class(classes, positive))
