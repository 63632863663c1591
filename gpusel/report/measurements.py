"""What the report takes from the wide matrix. It describes all samples, and enters no estimate."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy.linalg

from gpusel.core.sets import TrainingSets
from gpusel.core.threads import single_threaded_blas
from gpusel.preprocess import Transform
from gpusel.preprocess.per_sample import observed_counts
from gpusel.preprocess.residuals import residuals
from gpusel.preprocess.scaling import Standardized
from gpusel.selectors import EnRank
from gpusel.selectors.chain import Chain
from gpusel.study.analysis import Findings

CLOSE = 0.8
"""The least absolute correlation of a stand-in."""
MOST_STAND_INS = 3
MOST_SEARCHED = 25
"""Stand-ins are sought for this many leading features, since each costs a product with the whole matrix."""
MOST_VARIABLE = 2000


@dataclass(frozen=True)
class Measurements:
    values: np.ndarray
    """Samples × the panel's features, after preprocessing and adjustment for covariates."""
    stand_ins: list[list[tuple[int, float]]]
    """For each leading feature, the columns outside the panel that follow it closely, with Pearson's r."""
    missing: np.ndarray
    """Each sample's share of missing values, before preprocessing."""
    components: np.ndarray
    """Samples × 2."""
    explained: np.ndarray
    """Each component's share of the variance."""
    overlap: pd.DataFrame | None
    """How many features each two of EnRank's lists share."""


def _stand_ins(z: Standardized, panel: np.ndarray) -> list[list[tuple[int, float]]]:
    if not len(panel):
        return []
    found = []
    for products in z.products(z.by_feature(panel[None, :MOST_SEARCHED]))[0]:
        r = products / z.sets.whole.n_samples
        r[panel] = 0.0
        close = np.flatnonzero(np.abs(r) >= CLOSE)
        best = close[np.argsort(-np.abs(r[close]), kind="stable")[:MOST_STAND_INS]]
        found.append([(int(column), float(r[column])) for column in best])
    return found


def _components(z: Standardized) -> tuple[np.ndarray, np.ndarray]:
    """Of the most variable features, centred but not scaled."""
    n, scale = z.sets.whole.n_samples, z.scale[0]
    sd = np.divide(1.0, scale, out=np.zeros_like(scale), where=scale > 0)
    scores, explained = np.zeros((n, 2)), np.zeros(2)
    if not sd.any():
        return scores, explained
    count = min(MOST_VARIABLE, len(sd))
    columns = np.sort(np.argpartition(-sd, count - 1)[:count])
    x = z.by_feature(columns[None])[0, :, :n].T * (sd[columns] / sd.max())
    gram = x @ x.T if n <= count else x.T @ x
    kept = min(2, len(gram))
    values, vectors = scipy.linalg.eigh(gram, subset_by_index=(len(gram) - kept, len(gram) - 1))
    values, vectors = values[::-1].clip(0), vectors[:, ::-1]
    scores[:, :kept] = vectors * np.sqrt(values) if n <= count else x @ vectors
    explained[:kept] = values / np.trace(gram)
    signs = np.sign(scores[np.abs(scores).argmax(axis=0), [0, 1]])
    return scores * signs * sd.max(), explained


def _overlap(chain: Chain, sets: TrainingSets) -> pd.DataFrame | None:
    for at, step in enumerate((*chain.earlier, chain.last)):
        if isinstance(step, EnRank):
            (batch,) = Chain(chain.earlier[:at], step).prepared(sets)
            lists = [set(one[one >= 0].tolist()) for one in step.select(batch, 1).details["lists_"][0]]
            rankers = step.rankers or "ttest,chi2,ridge,lasso"
            names = list(map(str, rankers.split(",") if isinstance(rankers, str) else rankers))
            return pd.DataFrame([[len(a & b) for b in lists] for a in lists], names, names)
    return None


@single_threaded_blas()
def measure_matrix(findings: Findings) -> Measurements:
    """A few passes, on the CPU wherever the matrix lies."""
    cohort, chain = findings.context.cohort, findings.context.chain
    raw = cohort.sets(cohort.table.open("cpu"))
    matrix = raw.whole
    for step in chain.earlier:
        if isinstance(step, Transform):
            step = step.given(raw.measured_in)
            matrix = step.view(matrix, step.learn(matrix, raw.train))
    matrix = residuals(matrix, raw.train, raw.covariates)
    z, panel = Standardized.fit(replace(raw, whole=matrix)), np.array(findings.panel.columns, np.int64)
    return Measurements(
        matrix.gather(panel[None])[0].astype(np.float64) if len(panel) else np.empty((matrix.n_samples, 0)),
        _stand_ins(z, panel),
        1 - observed_counts(raw.whole)[0] / matrix.n_features,
        *_components(z),
        _overlap(chain, raw),
    )
