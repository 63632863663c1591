"""Everything that turns a training set into a panel and a model, including what it may choose between."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from gpusel.classifiers import Classifier, as_classifier
from gpusel.core.errors import InputError, look_up
from gpusel.core.specs import alternatives, split
from gpusel.evaluation.curve import panel_sizes
from gpusel.evaluation.size_rules import SIZE_RULES
from gpusel.selectors.chain import Chain
from gpusel.study.settings import Settings

MOST_CANDIDATES = 1000
PASSES_PER_FIT = 5
"""The least that fitting a classifier costs, in passes over its panel."""


def _methods(method: Any) -> list[tuple[str | None, Any]]:
    """Each alternative, with the name that the user gave it. A list is a chain, not a choice."""
    if isinstance(method, Mapping):
        found = [(str(name), _methods(option)) for name, option in method.items()]
        return [(name if len(all_) == 1 else None, one) for name, all_ in found for _, one in all_]
    if isinstance(method, str):
        return [(text, text) for text in alternatives(method)]
    if not isinstance(method, list | tuple):
        return [(None, method)]
    chains = product(*(_methods(step) for step in method))
    return [
        (",".join(name or repr(step) for name, step in chain), [step for _, step in chain])
        for chain in chains
    ]


def _classifiers(classifier: Any) -> list[tuple[str | None, Any]]:
    if isinstance(classifier, Mapping):
        return [(str(name), option) for name, option in classifier.items()]
    if isinstance(classifier, str):
        return [(text, text) for item in split(classifier, ",") for text in alternatives(item)]
    if isinstance(classifier, list | tuple):
        return [option for item in classifier for option in _classifiers(item)]
    return [(None, classifier)]


def _one_line(thing: object) -> str:
    return " ".join(repr(thing).split())


@dataclass(frozen=True)
class Candidates:
    """Every method is tried with every classifier."""

    methods: dict[str, Chain]
    classifiers: dict[str, Classifier]

    @classmethod
    def of(cls, settings: Settings) -> "Candidates":
        methods, classifiers = _methods(settings.method), _classifiers(settings.classifier)
        if not 1 <= len(methods) * len(classifiers) <= MOST_CANDIDATES:
            raise InputError(
                f"A study takes 1 to {MOST_CANDIDATES:,} combinations of method and classifier; got "
                f"{len(methods):,} × {len(classifiers):,}."
            )
        return cls(
            {
                name or _one_line(one): Chain.of(one, settings.seed, settings.preprocess)
                for name, one in methods
            },
            {name or _one_line(one): as_classifier(one, settings.seed) for name, one in classifiers},
        )

    @property
    def names(self) -> list[tuple[str, str]]:
        return list(product(self.methods, self.classifiers))

    def forcing(self, columns: tuple[int, ...]) -> "Candidates":
        methods = {name: replace(chain, forced=columns) for name, chain in self.methods.items()}
        return replace(self, methods=methods)

    @property
    def forced(self) -> tuple[int, ...]:
        return next(iter(self.methods.values())).forced

    def most_kept(self, n_features: int) -> int:
        return max(chain.most_kept(n_features) for chain in self.methods.values())


def sizes_that_hold(forced: tuple[int, ...], sizes: np.ndarray) -> np.ndarray:
    """A panel's size counts the forced features."""
    if sizes[-1] < len(forced):
        raise InputError(
            f"{len(forced):,} features are forced into the panel, but its largest size is {sizes[-1]:,}. "
            "Raise max_size or sizes."
        )
    return sizes[sizes >= len(forced)]


@dataclass(frozen=True)
class Procedure:
    settings: Settings
    candidates: Candidates
    sizes: np.ndarray
    apparent_sizes: np.ndarray

    @classmethod
    def of(cls, settings: Settings, candidates: Candidates, n_features: int) -> "Procedure":
        available = candidates.most_kept(n_features)
        sizes, largest = panel_sizes(settings.sizes, settings.max_size, available), settings.apparent_max_size
        apparent = sizes if largest is None else panel_sizes(None, largest, available)
        return cls(settings, candidates, *(sizes_that_hold(candidates.forced, s) for s in (sizes, apparent)))

    @property
    def tunes(self) -> bool:
        """Whether there is anything for inner folds to choose."""
        return len(self.sizes) * len(self.candidates.names) > 1

    def passes(self, n_samples: int) -> float:
        """The cost of ranking one training set, in passes over the matrix."""
        return sum(chain.passes(n_samples) for chain in self.candidates.methods.values())

    def estimate_batch_passes(self, n_samples: int, n_features: int) -> float:
        """The least cost of ranking and fitting one more training set, for choosing a device."""
        ranking = sum(chain.estimate_batch_passes(n_samples) for chain in self.candidates.methods.values())
        return ranking + PASSES_PER_FIT * int(self.sizes.sum()) * len(self.candidates.names) / n_features

    @property
    def standard_errors(self) -> float:
        return look_up(SIZE_RULES, self.settings.size_rule, "size_rule")
