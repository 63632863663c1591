"""The base of the univariate tests: ordering by p-value, p-values past underflow, and q-values."""

import math
from functools import partial
from operator import call
from typing import Any, ClassVar

import numpy as np

from gpusel.core.device import CPU, Device
from gpusel.core.errors import InputError, check_count
from gpusel.core.limits import MAX_PERMUTATIONS
from gpusel.core.ordering import sort_descending
from gpusel.core.progress import notice
from gpusel.core.sets import TrainingSets
from gpusel.selectors.base import Ranking, ScreenedRanking, Selector
from gpusel.selectors.f_screen import FScreen, can_screen_f_test
from gpusel.selectors.fstatistics import Statistics, best_tests, class_statistics, evidence, slope_statistics
from gpusel.selectors.linear_model import LinearModel
from gpusel.selectors.maxt import family_wise
from gpusel.selectors.nulls import FreedmanLane, Null, Relabelled
from gpusel.selectors.screen import SCREEN_PASSES, estimate_screen_bytes
from gpusel.selectors.subjects import spanning_blocks, subject_means
from gpusel_kernels import statistics
from gpusel_kernels.compiler import Array

WORTH_A_THREAD = 20_000
"""With fewer features, handing work to another thread takes longer than doing it."""


def q_values(device: Device, ascending_p: Array, n_tests: int) -> Array:
    """Benjamini and Hochberg's adjusted p-values."""
    xp = device.xp
    adjusted = ascending_p * n_tests
    adjusted /= xp.arange(1, adjusted.shape[0] + 1, dtype=xp.float64, device=device.placement)
    # Nothing can exceed the last, so capping it caps them all.
    adjusted[-1:] = xp.clip(adjusted[-1:], max=1.0)
    return xp.flip(device.running_minimum(xp.flip(adjusted)))


class SignificanceTest(Selector):
    """Orders features by p-value. After `fit`, `scores_` is the size of the statistic, beside `pvalues_`.

    `permutations` adds family-wise p-values, `fwer_pvalues_`, from that many shuffles of the labels.
    """

    models_covariates = True
    kind: ClassVar[int] = statistics.FISHER
    _df1: np.ndarray
    _df2: np.ndarray

    def __init__(
        self,
        k: int | None = None,
        *,
        permutations: int = 0,
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.permutations = permutations

    @property
    def draws_at_random(self) -> bool:  # type: ignore[override]
        return self.permutations != 0

    def passes(self, n_samples: int) -> float:
        return 1 + check_count("permutations", self.permutations, 0, maximum=MAX_PERMUTATIONS) / 20

    def estimate_batch_passes(self, n_samples: int) -> float:
        return SCREEN_PASSES if self._is_plain_f_test() else super().estimate_batch_passes(n_samples)

    def bytes_per_set(self, sets: TrainingSets) -> int:
        k = self.kept(sets.n_features)
        if k is not None and self._can_screen(sets, k):
            return estimate_screen_bytes(sets, k)
        return (20 if sets.covariates is None else 64) * sets.n_features

    def customary(self, xp: Any, strength: Array, df1: int, df2: Array, sign: Array | float) -> Array:
        """The statistic in the form that the test is known by."""
        return strength

    def against_numbers(self, sets: TrainingSets) -> bool:
        """Whether the outcome is taken as a number, and not as classes."""
        return sets.codes is None

    def model(self, sets: TrainingSets, blocks: np.ndarray | None) -> LinearModel:
        return LinearModel(sets, blocks, self.against_numbers(sets))

    def statistics(
        self, sets: TrainingSets, signed: bool = False, blocks: np.ndarray | None = None
    ) -> Statistics:
        """The test within T × n `blocks`; without them, with every row taken as independent."""
        if blocks is not None or sets.covariates is not None:
            return self.model(sets, blocks).fit(sets.matrix).statistics(sets.device.xp)
        if self.against_numbers(sets):
            return slope_statistics(sets)
        return class_statistics(sets, self.kind, signed, type(self).__name__)

    def subjects(self, sets: TrainingSets) -> tuple[TrainingSets, np.ndarray | None]:
        """For one set of all rows: a row for each subject and outcome, and their 1 × n blocks, if any."""
        if sets.groups is None:
            return sets, None
        subjects = subject_means(sets)
        blocks = spanning_blocks(subjects)
        return subjects, None if blocks is None else blocks[None]

    def by_subject(self, sets: TrainingSets, signed: bool, permute: bool) -> tuple[Statistics, Array | None]:
        """The test with subjects as its unit, and 1 × features family-wise p-values if they are to be had."""
        sets, blocks = self.subjects(sets)
        if sets.covariates is not None and self.model(sets, blocks).confounded:
            raise InputError(
                f"The covariates determine the outcome{' within subjects' * (blocks is not None)}, so its "
                "effect cannot be told from theirs. Leave out the covariate that mirrors the outcome."
            )
        found = self.statistics(sets, signed, blocks)
        if not check_count("permutations", self.permutations, 0, maximum=MAX_PERMUTATIONS):
            return found, None
        if not permute:
            notice("No family-wise p-values: an earlier step saw the labels. Run the test first to get them.")
            return found, None
        null: Null
        is_chi2 = self.kind == statistics.CHI2
        if is_chi2 or (self.kind == statistics.WELCH and blocks is None and not self.against_numbers(sets)):
            null = Relabelled(sets, found, partial(self.statistics, blocks=blocks), is_chi2)
        else:
            null = FreedmanLane(sets, found, self.model(sets, blocks))
        seed = check_count("random_state", self.random_state or 0, 0)
        adjusted = family_wise(null, None if blocks is None else blocks[0], self.permutations, seed)
        return found, sets.device.asarray(adjusted[None])

    def _ranking(self, sets: TrainingSets, found: Statistics, k: int | None) -> Ranking:
        order = best_tests(sets, found, k or sets.n_features, self.kind == statistics.CHI2)
        details = {"_df1": sets.device.full((len(sets),), found.df1), "_df2": found.df2}
        if found.prior is not None:
            details["prior_df_"], details["prior_variance_"] = map(sets.device.asarray, found.prior.T)
        return Ranking(order, found.strength, details)

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        if k is None or not self._can_screen(sets, k):
            return self.rank_all(sets, k)
        best = FScreen(sets, k).find_best()
        return ScreenedRanking(
            best.get_best_columns(), best.get_best_scores(), partial(self.rank_all, sets, k)
        )

    def _can_screen(self, sets: TrainingSets, k: int) -> bool:
        return self._is_plain_f_test() and not self.against_numbers(sets) and can_screen_f_test(sets, k)

    def _is_plain_f_test(self) -> bool:
        return self.kind == statistics.FISHER and type(self).statistics is SignificanceTest.statistics

    def rank_all(self, sets: TrainingSets, k: int | None) -> Ranking:
        """`select`, with every feature tested in float64."""
        # A classifier will see single rows, so a study scores features on single rows too.
        return self._ranking(sets, self.statistics(sets), k)

    def select_alone(self, sets: TrainingSets, k: int | None) -> Ranking:
        found, adjusted = self.by_subject(sets, signed=False, permute=True)
        ranking = self._ranking(sets, found, k)
        self.__dict__.pop("fwer_pvalues_", None)
        if adjusted is not None:
            ranking.details["fwer_pvalues_"] = adjusted
        return ranking

    def table(self, sets: TrainingSets, k: int, n_tests: int | None) -> dict[str, Array]:
        device, xp = sets.device, sets.device.xp
        found, adjusted = self.by_subject(sets, signed=True, permute=n_tests is None)
        scores = evidence(device, found.strength, found.df1, found.df2)
        order, ranked = sort_descending(device, scores)
        testable = int(xp.count_nonzero(ranked > -math.inf))
        score = ranked[0, :testable]

        def statistic() -> dict[str, Array]:
            strength = xp.where(found.strength < 0.0, math.nan, found.strength)
            sign = -found.direction if sets.outcome.positive == 0 else found.direction
            customary = self.customary(xp, strength, found.df1, found.df2, sign)
            return {"statistic": device.take(customary, order)[0, :testable]}

        def probabilities() -> dict[str, Array]:
            p = xp.exp(score * -math.log(10))
            return {"p_value": p, "log10_p": 0.0 - score, "q_value": q_values(device, p, n_tests or testable)}

        parts = [statistic, probabilities]
        first, second = device.map(call, parts) if testable > WORTH_A_THREAD else map(call, parts)
        columns = {"score": score, **first, **second}
        if adjusted is not None:
            columns["fwer_p"] = device.take(adjusted, order)[0, :testable]
        blank = device.full((max(k - testable, 0),), math.nan)
        padded = {name: xp.concat([a, blank]) if k > testable else a[:k] for name, a in columns.items()}
        return {"position": order[0, :k], **padded}

    @property
    def scores_(self) -> np.ndarray:
        return self.customary(np, super().scores_, int(self._df1), self._df2, 1.0)

    @property
    def pvalues_(self) -> np.ndarray:
        return 10.0 ** -evidence(CPU, super().scores_, int(self._df1), self._df2)
