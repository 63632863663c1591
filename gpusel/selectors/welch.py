from gpusel.selectors.ttest import TTest
from gpusel_kernels import statistics


class Welch(TTest):
    """Welch's t test, which lets each class have its own variance; Welch's F for more than two classes.

    A continuous outcome has no classes to differ in variance, and gets the t test of the slope.
    """

    kind = statistics.WELCH
    models_covariates = False
