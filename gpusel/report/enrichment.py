"""Gene-set enrichment that allows for the number of probes per gene.

A gene with many probes has many chances to enter a panel. So the urn holds the measured features, not
the genes, and a set's share of it is that of its genes' features. Probes of one gene rise and fall
together, so a gene is drawn only once.
"""

import numpy as np
import pandas as pd
from scipy import sparse, stats

from gpusel.report.facts import genes_of

LEAST_GENES = 5
"""Sets with fewer measured genes are not tested."""


def _membership(lists: list[list[str]], positions: dict[str, int]) -> sparse.csr_array:
    found = [sorted({positions[gene] for gene in genes if gene in positions}) for genes in lists]
    columns = np.array([at for one in found for at in one], np.int64)
    starts = np.cumsum([0, *map(len, found)])
    return sparse.csr_array((np.ones(len(columns), np.int32), columns, starts), (len(lists), len(positions)))


def enrichment_table(genes: np.ndarray, panel: list[int], sets: dict[str, list[str]]) -> pd.DataFrame:
    """A row for each testable set, best first. `genes` has those of every measured feature, joined by ";"."""
    codes, cells = pd.factorize(genes, use_na_sentinel=False)
    lists = [genes_of(cell) for cell in cells]
    n_features = np.bincount(codes) * np.array([bool(one) for one in lists])
    positions = {gene: at for at, gene in enumerate(dict.fromkeys(gene for one in lists for gene in one))}
    members = _membership([[gene.upper() for gene in one] for one in sets.values()], positions)
    sizes = np.diff(members.indptr)
    tested = np.flatnonzero(sizes >= LEAST_GENES)
    holds = ((members[tested] @ _membership(lists, positions).T) > 0).astype(np.int64)

    drawn, seen = [], set[str]()
    for cell in codes[panel]:
        if lists[cell] and seen.isdisjoint(lists[cell]):
            drawn.append(cell)
            seen.update(lists[cell])
    hits = holds @ np.bincount(np.array(drawn, int), minlength=len(cells))
    share, total = holds @ n_features, max(int(n_features.sum()), 1)
    p, some_hit = np.ones(len(tested)), hits > 0
    # The tail as a sum of terms, which SciPy computes for all sets at once.
    counts = np.arange(len(drawn) + 1)
    terms = np.exp(stats.hypergeom.logpmf(counts, total, share[some_hit, None], len(drawn)))
    p[some_hit] = (terms * (counts >= hits[some_hit, None])).sum(axis=1).clip(0, 1)
    names = np.array(list(sets), object)[tested]
    table = pd.DataFrame(
        {
            "measured_genes": sizes[tested],
            "observed": hits,
            "expected": len(drawn) * share / total,
            "p_value": p,
            "q_value": stats.false_discovery_control(p) if len(p) else p,
            "genes": [
                ";".join(dict.fromkeys(gene for gene in sets[name] if gene.upper() in seen)) if hit else ""
                for name, hit in zip(names, hits, strict=True)
            ],
        },
        pd.Index(names, name="gene_set"),
    )
    return table.sort_values("p_value", kind="stable")
