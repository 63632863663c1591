from gpusel.selectors.significance import SignificanceTest


class Anova(SignificanceTest):
    """The one-way F test. Against a continuous outcome, the F test of a straight line."""
