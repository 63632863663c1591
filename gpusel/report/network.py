"""The panel's part of an interaction network."""

from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from gpusel.report.facts import genes_of

LEAST_PARTNERS = 3
MOST_HUBS = 5


def panel_network(edges: pd.DataFrame, cells: Iterable[object]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The edges that touch a gene of the panel, and a row for each such gene, the best connected first.

    Hubs are the five best connected, with any that tie with them, if they have at least three partners.
    """
    panel = {gene for cell in cells for gene in genes_of(cell)}
    touching = [first.upper() in panel or second.upper() in panel for first, second, _ in edges.to_numpy()]
    edges, partners = edges.loc[touching], defaultdict(list)
    for first, second, _ in edges.to_numpy():
        partners[first].append(second)
        partners[second].append(first)
    genes = sorted((gene for gene in partners if gene.upper() in panel), key=lambda g: (-len(partners[g]), g))
    least = max(LEAST_PARTNERS, min((len(partners[gene]) for gene in genes[:MOST_HUBS]), default=0))
    columns = {
        "partners": [len(partners[gene]) for gene in genes],
        "partners_in_panel": [sum(other.upper() in panel for other in partners[gene]) for gene in genes],
        "hub": [len(partners[gene]) >= least for gene in genes],
        "interacts_with": [";".join(sorted(partners[gene])) for gene in genes],
    }
    return edges, pd.DataFrame(columns, pd.Index(genes, name="gene"))
