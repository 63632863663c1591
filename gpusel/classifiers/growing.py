"""What the methods that grow trees share: the presort, the kernels' memory, and the classifiers' launch."""

import math

import numpy as np

from gpusel.classifiers.base import MOST_SAMPLES, Decisions, Folds
from gpusel.core.device import Device, Scratch
from gpusel.core.errors import InputError, check_count, look_up
from gpusel.core.limits import MAX_TREES
from gpusel.core.sets import TrainingSets
from gpusel_kernels import cuts, ensembles, growth
from gpusel_kernels.compiler import Array


def presorted(device: Device, values: Array) -> Array:
    """For T × features × m values, each feature's sorted entries, as `gpusel_kernels.cuts` describes them."""
    xp = device.xp
    entries = xp.argsort(values, axis=2, stable=False)
    ascending = xp.take_along_axis(values, entries, axis=2)
    rises = xp.astype(ascending[:, :, 1:] > ascending[:, :, :-1], xp.uint32)
    ranks = xp.cumulative_sum(rises, axis=2, dtype=xp.uint32, include_initial=True)
    return device.contiguous((ranks << cuts.ROW_BITS) | xp.astype(entries, xp.uint32))


def room(sets: TrainingSets, n_features: int, listed: int = 0) -> tuple[Scratch, ...]:
    """The arrays of a `cuts.Room`, for a tree that keeps the sorted lists of `listed` features."""
    m, n_classes, lanes = sets.rows.shape[1], sets.n_classes, sets.device.lanes
    if m > MOST_SAMPLES:
        raise InputError(f"Trees take at most {MOST_SAMPLES:,} training samples; use a linear method.")
    return (
        Scratch((2 * m, cuts.NODE_FIELDS), "int64"),
        Scratch((2 * m, cuts.TOTALS + n_classes)),
        Scratch((cuts.MARK_ROWS, max(m + 1, listed)), "int64"),
        Scratch((2 + n_classes + lanes, m)),
        Scratch((2, max(listed, lanes), m + 1), "uint32"),
        # Workers must not write to the same cache line.
        Scratch((lanes, n_classes + 32), "uint32"),
        Scratch((n_features,), "int64"),
    )


def key_of(random_state: int | None) -> int:
    """The 32-bit key that kernels draw from."""
    seed = 0 if random_state is None else check_count("random_state", random_state, 0)
    return int(np.random.SeedSequence(seed).generate_state(1)[0])


def depth_limit(max_depth: int | None) -> int:
    return growth.UNLIMITED if max_depth is None else check_count("max_depth", max_depth)


def features_tried(max_features: str | int | None, available: np.ndarray) -> np.ndarray:
    """How many of the `available` features a node draws."""
    if isinstance(max_features, str):
        rule = look_up({"sqrt": math.sqrt, "log2": math.log2}, max_features, "max_features")
        return np.array([max(1, int(rule(max(count, 1)))) for count in available])
    most = None if max_features is None else check_count("max_features", max_features)
    return available.clip(1, most)


def tree_votes(
    kind: int,
    folds: Folds,
    sizes: np.ndarray,
    class_weight: str | None,
    max_depth: int | None,
    n_estimators: int = 1,
    max_features: str | int | None = None,
    rate: float = 1.0,
    random_state: int | None = None,
) -> Decisions:
    """Run `ensembles.ensemble_curve`. A class's score is its share of the votes."""
    sets, device = folds.sets, folds.sets.device
    scratch, features = room(sets, int(sizes[-1])), folds.features()
    run = device.choose_run_length(len(sizes)) if kind == ensembles.SINGLE else 1
    votes = device.full((len(sets), len(sizes), folds.test_rows.shape[1], sets.n_classes), 0.0)
    device.launch(
        ensembles.ensemble_curve,
        len(sets) * -(-len(sizes) // run),
        kind,
        features,
        presorted(device, features[:, : int(sizes[-1]), : folds.labels.shape[1]]),
        device.asarray(folds.labels.clip(0), "uint32"),
        device.asarray(folds.row_weights(class_weight)),
        device.asarray(sets.n_rows, "int64"),
        device.asarray(sizes, "int64"),
        device.asarray(features_tried(max_features, sizes), "int64"),
        run,
        check_count("n_estimators", n_estimators, maximum=MAX_TREES),
        depth_limit(max_depth),
        rate,
        key_of(random_state),
        *scratch,
        votes,
    )
    counted = device.to_host(votes)
    # Tied votes stay tied, whatever the order in which a device added them up.
    shares = (counted / counted.sum(axis=3, keepdims=True).clip(1e-300)).round(12)
    return Decisions(shares.argmax(axis=3), shares)
