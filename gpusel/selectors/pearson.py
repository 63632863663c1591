from typing import Any

from gpusel.core.sets import TrainingSets
from gpusel.selectors.significance import SignificanceTest
from gpusel_kernels.compiler import Array


class Pearson(SignificanceTest):
    """Pearson's r with the outcome.

    Numeric labels count as numbers. More than two named classes give the correlation ratio.
    """

    def against_numbers(self, sets: TrainingSets) -> bool:
        # For two classes, the class moments give r more cheaply.
        return sets.numbers is not None and sets.n_classes != 2

    def customary(self, xp: Any, strength: Array, df1: int, df2: Array, sign: Array | float) -> Array:
        ratio = xp.clip(strength, max=1e300) * df1
        r = xp.sqrt(ratio / (ratio + df2))
        return xp.copysign(r, sign) if df1 == 1 else r
