"""A simulated methylome with planted, known markers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from gpusel.core.errors import InputError, check_count, check_number
from gpusel.core.threads import spread
from gpusel.io.dataset import Dataset

# Unmethylated, intermediate and methylated probes: their shares, and their mean logits.
STATE_SHARES = (0.40, 0.15, 0.45)
STATE_LOGITS = (-2.5, 0.0, 2.0)
PROBES_PER_JOB = 4096


def _labels(n_samples: int, shares: np.ndarray, paired: bool, rng: np.random.Generator) -> np.ndarray:
    if paired:
        if n_samples % len(shares):
            raise InputError(f"With paired=True, n_samples must be a multiple of {len(shares)}.")
        return np.arange(n_samples) % len(shares)
    return rng.permutation(
        np.searchsorted(np.cumsum(shares / shares.sum()), (np.arange(n_samples) + 0.5) / n_samples)
    )


def simulate(
    n_samples: int = 158,
    n_features: int = 485_577,
    *,
    n_markers: int | None = None,
    effect: float = 1.2,
    n_classes: int = 2,
    class_shares: Sequence[float] | None = None,
    block_size: int = 8,
    correlation: float = 0.4,
    paired: bool = False,
    n_batches: int = 1,
    batch_effect: float = 0.5,
    missing_rate: float = 0.0,
    seed: int = 0,
) -> Dataset:
    """Float32 beta values with two modes, whose `markers` differ between the classes.

    On the logit scale, runs of `block_size` probes share `correlation` of their variance. Each of the
    `n_markers` (by default 20, or a tenth of the features if fewer) moves one class by `effect`
    standard deviations, up and down in turn. With `paired`, each subject has a sample in every class,
    and half of the variance is the subject's. Each batch shifts each probe by a normal amount with
    `batch_effect` standard deviations. `samples` lists the label, the subject and the batch.
    """
    n, p = check_count("n_samples", n_samples, 2), check_count("n_features", n_features)
    n_markers = min(20, -(-p // 10)) if n_markers is None else check_count("n_markers", n_markers, 0)
    check_number("n_markers", n_markers, 0, p)
    shares = (
        np.ones(check_count("n_classes", n_classes, 2)) if class_shares is None else np.asarray(class_shares)
    )
    if len(shares) < 2 or not (shares > 0).all():
        raise InputError(f"class_shares must be two or more positive numbers; got {class_shares!r}.")
    block_size, n_batches = check_count("block_size", block_size), check_count("n_batches", n_batches)
    shared = check_number("correlation", correlation, 0, 1)
    check_number("missing_rate", missing_rate, 0, 1)
    rng = np.random.default_rng([check_count("seed", seed, 0), 0])
    codes = _labels(n, shares, paired, rng)
    subjects = np.arange(n) // (len(shares) if paired else 1)
    batches = rng.permutation(subjects[-1] + 1)[subjects] % n_batches
    markers = np.sort(rng.choice(p, n_markers, replace=False))
    moved_class = 1 + np.arange(n_markers) // 2 % (len(shares) - 1)
    shifts = (
        check_number("effect", effect, 0) * (-1.0) ** np.arange(n_markers) * (codes[:, None] == moved_class)
    )
    values = np.empty((n, p), np.float32)
    step = -(-PROBES_PER_JOB // block_size) * block_size

    def fill(start: int) -> None:
        own, count = np.random.default_rng([seed, 1, start]), min(step, p - start)

        def noise(rows: int) -> np.ndarray:
            blocks = own.standard_normal((rows, -(-count // block_size)), np.float32) * shared**0.5
            alone = own.standard_normal((rows, count), np.float32) * (1 - shared) ** 0.5
            return alone + np.repeat(blocks, block_size, axis=1)[:, :count]

        logits = (noise(n) + noise(subjects[-1] + 1)[subjects]) * 0.5**0.5 if paired else noise(n)
        here = (markers >= start) & (markers < start + count)
        logits[:, markers[here] - start] += shifts[:, here]
        if n_batches > 1:
            logits += batch_effect * own.standard_normal((n_batches, count), np.float32)[batches]
        logits *= own.uniform(0.2, 0.5, count).astype(np.float32)
        logits += own.normal(own.choice(STATE_LOGITS, count, p=STATE_SHARES), 0.5).astype(np.float32)
        if missing_rate:
            logits[own.random((n, count), np.float32) < missing_rate] = np.nan
        expit(logits, out=values[:, start : start + count])

    spread(fill, range(0, p, step))
    names = np.array(["control", "case"] if len(shares) == 2 else [f"class{c}" for c in range(len(shares))])
    samples = pd.DataFrame(
        {
            "label": names[codes],
            "subject": [f"subject{subject + 1}" for subject in subjects],
            "batch": [f"batch{batch + 1}" for batch in batches],
        },
        index=pd.Index([f"s{row + 1:0{len(str(n))}}" for row in range(n)], name="sample"),
    )
    features = pd.Index([f"cg{column:08}" for column in range(p)], name="feature")
    X = pd.DataFrame(values, index=samples.index, columns=features, copy=False)
    groups = samples["subject"] if paired else None
    return Dataset(X, samples["label"].copy(), samples, features[markers].tolist(), groups=groups)
