from typing import Any

from gpusel.selectors.significance import SignificanceTest
from gpusel_kernels.compiler import Array


class TTest(SignificanceTest):
    """Student's t test with pooled variance, positive where the positive class is higher.

    For more than two classes it is the F test, and for a continuous outcome the t test of the slope.
    """

    def customary(self, xp: Any, strength: Array, df1: int, df2: Array, sign: Array | float) -> Array:
        return xp.copysign(xp.sqrt(strength), sign) if df1 == 1 else strength
