"""Complementary-pairs stability selection (Shah and Samworth 2013), with its bound on false selections."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusel.core.device import Device
from gpusel.core.errors import InputError, check_count, check_number, some
from gpusel.core.limits import MAX_SPLITS
from gpusel.core.ordering import best_first
from gpusel.core.progress import notice
from gpusel.core.sets import TrainingSets
from gpusel.selectors.anova import Anova
from gpusel.selectors.base import Ranking
from gpusel.selectors.resampling import Resampling, shuffled_units, tally
from gpusel_kernels.compiler import Array

if TYPE_CHECKING:
    from gpusel.selectors.chain import Chain


def complementary_halves(sets: TrainingSets, n_pairs: int, seed: int) -> np.ndarray:
    """T × 2·n_pairs × n masks. Each pair's halves are neighbours, and are dealt every stratum in turn."""
    masks = np.zeros((len(sets), 2 * n_pairs, sets.train.shape[1]), bool)
    for t, train in enumerate(sets.train):
        sides = shuffled_units(sets, t, n_pairs, seed)[0] % 2
        masks[t][0::2, train], masks[t][1::2, train] = sides == 0, sides == 1
    return masks


def false_selection_bounds(q: float, p: int, n_pairs: int, unimodal: bool) -> np.ndarray:
    """For each count up to 2·n_pairs, the most false selections expected among features chosen so often.

    A half chooses q of p features on average. Nothing is known, and the bound is infinite, up to one half.
    """
    share, excess = q / max(p, 1), np.arange(-n_pairs, n_pairs + 1) / n_pairs  # excess = 2 × frequency − 1
    factors = np.divide(1.0, excess, out=np.full(len(excess), math.inf), where=excess > 0)
    if unimodal and share <= 1 / math.sqrt(3):
        grain = 1 / n_pairs
        holds = (excess > 1.5 * grain) & (excess > min(2 * share**2, grain + 1.5 * share**2))
        low, high = 1 / (2 * excess[holds] - grain), 2 * (1 - excess[holds] + grain) / (1 + grain)
        factors[holds] = np.where(excess[holds] <= 0.5, low, high)
    return np.multiply(factors, q * share, out=factors, where=excess > 0)


class Stability(Resampling):
    """Runs `selector` on both halves of `n_pairs` splits, and ranks features by how often it chooses them.

    Without `k`, it keeps those so frequent that at most `max_false` of them are expected to be false,
    which may be none. `unimodal` about halves the bound, at the price of a further assumption.

    A half chooses as many features as `selector`'s own k, or else √(`max_false` × features / 2), which
    puts the threshold near 0.75. Features that it scores zero are not chosen.

    After `fit`: `frequencies_`; `threshold_`, the least frequency that meets `max_false` (infinite if
    none does); and `expected_false_`, for each feature the bound for all that are at least as frequent.
    """

    def __init__(
        self,
        selector: Any = "anova",
        k: int | None = None,
        *,
        max_false: float = 1.0,
        n_pairs: int = 50,
        unimodal: bool = False,
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.selector = selector
        self.max_false = max_false
        self.n_pairs = n_pairs
        self.unimodal = unimodal

    def _n_runs(self) -> int:
        return 2 * check_count("n_pairs", self.n_pairs, maximum=MAX_SPLITS)

    def _chain(self) -> "Chain":
        chain = super()._chain()
        for step in chain.selectors:
            if not step.supervised:
                raise InputError(
                    f"Stability's selector must use the labels, but {step!r} does not, and would favour the "
                    "same useless features in every half. Run it before Stability instead."
                )
        return chain

    def _halves(self, sets: TrainingSets) -> np.ndarray:
        masks = complementary_halves(sets, self._n_runs() // 2, self._seed())
        if sets.codes is not None:
            for code, name in enumerate(np.asarray(sets.outcome.classes)):
                members = (sets.train & (sets.codes == code))[:, None, :]
                if ((masks & members).any(axis=2) != members.any(axis=2)).any():
                    raise InputError(
                        f"Stability halves each training set, but class {some([name])} has too few samples "
                        "or groups to be in both halves. Leave that class out, or use another method."
                    )
        return masks

    def _subsets(self, sets: TrainingSets, sizes: np.ndarray) -> Iterator[np.ndarray]:
        """Each half's features in rank order, set by set."""
        xp, has_own_size = sets.device.xp, self._chain().last.k is not None
        for owners, chosen, scores in self._runs(sets, self._halves(sets), int(sizes.max())):
            # Zeros follow in column order, so the same few would be chosen every time.
            subsets = sets.device.to_host(xp.where(scores == 0.0, -1, chosen))
            for owner, subset in zip(owners, subsets, strict=True):
                leading = subset if has_own_size else subset[: sizes[owner]]
                yield leading[leading >= 0]

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        device, n_runs = sets.device, self._n_runs()
        max_false = check_number("max_false", self.max_false, 0, closed=False)
        strength = device.to_host(Anova().statistics(sets).strength)
        testable = strength > -math.inf
        # Counting features that can never be chosen would make the bound too low.
        p = testable.sum(axis=1)
        subsets = self._subsets(sets, np.sqrt(max_false * p / 2).clip(1, p.clip(1)).astype(int))
        counts, merits = np.zeros(strength.shape, int), np.zeros(strength.shape)
        for t in range(len(sets)):
            counts[t], merits[t] = tally(sets, t, islice(subsets, n_runs))
        counts[~testable] = 0
        q = counts.sum(axis=1) / n_runs
        bounds = np.array(
            [false_selection_bounds(*one, n_runs // 2, self.unimodal) for one in zip(q, p, strict=True)]
        )
        thresholds = np.where(bounds <= max_false * (1 + 1e-12), np.arange(n_runs + 1), math.inf).min(axis=1)
        # Features that were never chosen follow by F.
        merits = np.where(testable, np.where(counts > 0, merits, -1 / (1 + np.abs(strength))), -math.inf)
        if k is None and np.isinf(thresholds).all():
            notice(
                f"Stability keeps nothing: with {q.mean():,.0f} of {p.mean():,.0f} features in a half, no "
                f"frequency meets max_false={max_false:g}. Lower its selector's k, or raise max_false."
            )
        stable = (counts >= thresholds[:, None]).sum(axis=1, keepdims=True)
        order = best_first(device, device.asarray(merits), k or max(1, int(stable.max())))
        if k is None:
            order = device.xp.where(device.asarray(np.arange(order.shape[1]) < stable), order, -1)
        details = {
            "frequencies_": counts / n_runs,
            "expected_false_": np.take_along_axis(bounds, counts, axis=1),
            "threshold_": thresholds / n_runs,
        }
        scores = device.asarray(np.where(testable, merits.clip(0), -math.inf))
        return Ranking(order, scores, {name: device.asarray(values) for name, values in details.items()})

    def table(self, sets: TrainingSets, k: int, n_tests: int | None) -> dict[str, Array]:
        ranking = self.select(sets, k)
        figures = {"score": ranking.scores, "frequency": ranking.details["frequencies_"]}
        # Features that an earlier selector chose by these labels look stable in every half.
        if n_tests is None:
            figures["expected_false"] = ranking.details["expected_false_"]
        picked = {name: sets.device.take(values, ranking.order)[0, :] for name, values in figures.items()}
        return {"position": ranking.order[0, :], **picked}
