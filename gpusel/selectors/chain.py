"""Transforms and selectors run in order.

A transform changes the values of all features. A selector narrows the candidates, and judges them by
their values as transformed so far. Covariates are removed from what a selector or the classifier sees,
and never from what the next transform gets.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpusel.core.device import Device
from gpusel.core.errors import InputError, check_count
from gpusel.core.inputs import Table
from gpusel.core.limits import MAX_PERMUTATIONS
from gpusel.core.matrix import Columns, Matrix, Resident, compose
from gpusel.core.progress import Advance, unwatched
from gpusel.core.sets import TrainingSets
from gpusel.preprocess import CompleteSamples, Transform
from gpusel.preprocess.residuals import residuals
from gpusel.selectors.base import Selector
from gpusel.selectors.screen import estimate_screen_bytes
from gpusel.selectors.steps import Step, method_steps, preprocessing_steps
from gpusel_kernels.compiler import Array


def _after(step: Step, sets: TrainingSets) -> TrainingSets:
    if isinstance(step, Transform):
        step = step.given(sets.measured_in)
        if step.learns:
            return replace(sets, whole=step.view(sets.whole, step.learn(sets.whole, sets.train)))
        # All batches then share the view, and whatever later steps remember of it.
        return replace(sets, whole=sets.whole.remembered(partial(step.view, learnt={}), repr(step)))
    return sets.keeping(compose(sets.device, sets.columns, step.survivors(step.adjusted(sets))))


def _batches(step: Step, sets: TrainingSets) -> Iterator[TrainingSets]:
    if isinstance(step, Transform):
        needed = step.given(sets.measured_in).bytes_per_set(sets.whole)
    else:
        needed = step.bytes_per_set(sets)
    return (batch for _, batch in sets.batches(needed))


def _led_by(device: Device, forced: tuple[int, ...], columns: Array) -> Array:
    """Each row of `columns`, cut to its old length, with the forced ones first and not repeated."""
    xp, lead = device.xp, device.asarray(np.tile(forced, (columns.shape[0], 1)), "int64")
    others = xp.where(xp.any(columns[:, :, None] == lead[:, None, :], axis=2), -1, columns)
    others = device.take(others, xp.argsort(xp.astype(others < 0, xp.int64), axis=1, stable=True))
    return xp.concat([lead, others], axis=1)[:, : columns.shape[1]]


@dataclass(frozen=True)
class Ranked:
    """T training sets' best features."""

    columns: Array
    """T × k columns of the whole matrix, best first, padded with −1 if fewer survive."""
    values: Matrix
    """T × samples × k: those columns, for all rows, as each set has transformed and adjusted them."""


@dataclass(frozen=True)
class Chain:
    earlier: tuple[Step, ...]
    last: Selector
    sample_filters: tuple[CompleteSamples, ...] = ()
    forced: tuple[int, ...] = ()
    """Columns that lead every ranking, whatever the selectors make of them."""

    @classmethod
    def of(cls, method: Any, seed: int = 0, preprocess: Any = None) -> "Chain":
        """`seed` serves the selectors that have no `random_state` of their own."""
        given: list[Any] = [copy(step) for step in (*preprocessing_steps(preprocess), *method_steps(method))]
        for step in given:
            if isinstance(step, Selector) and step.draws_at_random and step.random_state is None:
                step.random_state = seed
        *earlier, last = (step for step in given if not isinstance(step, CompleteSamples))
        return cls(tuple(earlier), last, tuple(step for step in given if isinstance(step, CompleteSamples)))

    def permuting(self, count: int, seed: int) -> "Chain":
        """The chain whose last selector takes its p-values from `count` shuffles, if that is not 0."""
        if not check_count("permutations", count, 0, maximum=MAX_PERMUTATIONS):
            return self
        if "permutations" not in self.last.get_params(deep=False):
            raise InputError(f"permutations needs a test, such as ttest, or mcfs; got {self.last!r}.")
        last = copy(self.last).set_params(permutations=count)
        last.random_state = seed if last.random_state is None else last.random_state
        return replace(self, last=last)

    def __str__(self) -> str:
        steps = *self.sample_filters, *self.earlier, self.last
        return " → ".join(" ".join(repr(step).split()) for step in steps)

    @property
    def selectors(self) -> list[Selector]:
        return [step for step in (*self.earlier, self.last) if isinstance(step, Selector)]

    def passes(self, n_samples: int) -> float:
        return self.selectors[0].passes(n_samples) + 3 * sum(isinstance(s, Transform) for s in self.earlier)

    def estimate_batch_passes(self, n_samples: int) -> float:
        transform_count = sum(isinstance(step, Transform) and step.learns for step in self.earlier)
        return self.selectors[0].estimate_batch_passes(n_samples) + 3 * transform_count

    def most_kept(self, n_features: int) -> int:
        kept = min(step.kept(n_features) or n_features for step in self.selectors)
        return min(kept + len(self.forced), n_features)

    def prepared(self, sets: TrainingSets) -> Iterator[TrainingSets]:
        """Batches as the last selector is given them."""
        return map(self.last.adjusted, self._through_earlier(sets))

    def _through_earlier(self, sets: TrainingSets, done: int = 0) -> Iterator[TrainingSets]:
        if done == len(self.earlier):
            yield from _batches(self.last, sets)
            return
        for batch in _batches(self.earlier[done], sets):
            yield from self._through_earlier(_after(self.earlier[done], batch), done + 1)

    def _iterate_for_ranking(self, sets: TrainingSets, k: int) -> Iterator[TrainingSets]:
        """`_through_earlier`, in batches that leave memory for screening `k` features of each set."""
        for batch in self._through_earlier(sets):
            if batch.columns is None and batch.whole.n_copies == 1:
                count = min(k, self.last.kept(batch.n_features) or batch.n_features)
                yield from (part for _, part in batch.batches(estimate_screen_bytes(batch, count)))
            else:
                yield batch

    def rank(self, sets: TrainingSets, k: int, advance: Advance = unwatched) -> Ranked:
        device, xp = sets.device, sets.device.xp
        # A transform that learns makes values that exist only while its batch does.
        fleeting = any(isinstance(step, Transform) and step.learns for step in self.earlier)
        columns, values, done = device.full((len(sets), k), -1, "int64"), None, 0
        for batch in self._iterate_for_ranking(sets, k):
            most = min(k, self.last.kept(batch.n_features) or batch.n_features)
            ranking = self.last.select(self.last.adjusted(batch), most)
            order, which = ranking.order, slice(done, done + len(batch))
            order = xp.where(ranking.get_ordered_scores(device) > -np.inf, order, -1)
            columns[which, : order.shape[1]] = compose(device, batch.columns, order)
            if self.forced:
                columns[which, :] = _led_by(device, self.forced, columns[which, :])
            if fleeting:
                own = residuals(batch.whole, batch.train, batch.covariates).gather(columns[which, :])
                values = device.empty((len(sets), *own.shape[1:]), own.dtype) if values is None else values
                values[which, ...] = own
            done += len(batch)
            advance(len(batch))
        if fleeting:
            return Ranked(columns, Resident(device, values))
        return Ranked(columns, Columns(residuals(batch.whole, sets.train, sets.covariates), columns))

    def table(self, sets: TrainingSets, table: Table, by_row: bool = False) -> pd.DataFrame:
        """For one set, the features that the last selector keeps, best first, with its figures.

        `by_row` asks for the order of a study, in which tests ignore groups and so have no valid p-values.
        """
        n_tests = None
        for step in self.earlier:
            n_tests = n_tests or (sets.n_features if isinstance(step, Selector) and step.supervised else None)
            sets = _after(step, sets)
        sets = self.last.adjusted(sets)
        figures_of = Selector.table if by_row and sets.groups is not None else type(self.last).table
        figures = figures_of(self.last, sets, self.last.kept(sets.n_features) or sets.n_features, n_tests)
        to_host = sets.device.to_host
        columns = to_host(compose(sets.device, sets.columns, figures.pop("position")[None, :]))[0]
        real = slice(None) if columns.min() >= 0 else columns >= 0
        host = {name: to_host(values)[real] for name, values in figures.items()}
        host["score"] = np.where(host["score"] == -np.inf, np.nan, host["score"])
        columns = columns[real]
        if self.forced:
            listed = np.concatenate([self.forced, columns[~np.isin(columns, self.forced)]])
            own, columns = pd.DataFrame(host, columns).reindex(listed), listed
            host = {**{name: own[name].to_numpy() for name in host}, "forced": np.isin(listed, self.forced)}
        ranks = np.arange(1, len(columns) + 1)
        return pd.DataFrame({"rank": ranks, **host}, index=table.features(columns), copy=False)
