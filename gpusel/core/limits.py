"""The largest counts that gpusel accepts. Each is far beyond what a study needs; see docs/usage.md."""

MAX_PERMUTATIONS = 1_000_000
MAX_REPEATS = 1000
"""Of a cross-validation, or of a selector's repeated steps."""
MAX_SPLITS = 10_000
"""Monte Carlo splits, or subsamples."""
MAX_SIZE_COUNT = 1_000_000
"""Entries of `sizes`."""
MAX_PROJECTIONS = 10_000_000
MAX_TREES = 1_000_000
MAX_PATH_LENGTH = 10_000
"""Penalties of a regularisation path."""
