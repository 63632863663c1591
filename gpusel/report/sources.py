"""The files that a user supplies for the report: gene sets, and an export from STRING."""

import math
from pathlib import Path

import pandas as pd

from gpusel.core.errors import InputError, some
from gpusel.io.files import File, text_lines
from gpusel.io.names import first_called


def read_gene_sets(file: File) -> dict[str, list[str]]:
    """Each set's genes, from a GMT file."""
    path = Path(file).expanduser()
    sets: dict[str, list[str]] = {}
    with text_lines(path) as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            name, *cells = map(str.strip, line.split("\t"))
            if not (name and cells):
                raise InputError(
                    f"Line {number:,} of {path} is not a gene set. Each line of a GMT file has a name, a "
                    "description and then the genes, separated by tabs."
                )
            # Enrichr's libraries may give a weight after a comma.
            sets.setdefault(name, []).extend(cell.partition(",")[0] for cell in cells[1:] if cell)
    if not any(sets.values()):
        raise InputError(f"{path} holds no gene set. Give a GMT file of gene symbols, as from MSigDB.")
    return sets


def read_network(file: File) -> pd.DataFrame:
    """`first`, `second` and a `score` from 0 to 1 for each pair, from STRING's tabular export or its API."""
    path = Path(file).expanduser()
    pairs: dict[tuple[str, str], float] = {}
    with text_lines(path) as lines:
        names = next(lines, "").split("\t")
        choices = ("node1", "preferrednamea"), ("node2", "preferrednameb"), ("combinedscore", "score")
        found = [first_called(names, choice) for choice in choices]
        columns = [names.index(name) for name in found if name is not None]
        if len(columns) < len(choices):
            raise InputError(
                f"{path} lacks the columns node1, node2 and combined_score; it starts "
                f"{some(name[:30] for name in names[:3])}. In STRING, export the network as tabular text."
            )
        for number, line in enumerate(lines, 2):
            if not line.strip():
                continue
            cells = line.split("\t")
            try:
                first, second, written = (cells[at].strip() for at in columns)
                score = float(written)
            except (IndexError, ValueError):
                first, second, score = "", "", math.nan
            if not (first and second and 0 <= score <= 1000):
                raise InputError(f"Line {number:,} of {path} lacks two genes and a score. Export it again.")
            # One of STRING's exports lists each pair in both directions.
            if first != second:
                pairs[min(first, second), max(first, second)] = score
    scale = 1000 if max(pairs.values(), default=0) > 1 else 1
    return pd.DataFrame(
        [(*pair, score / scale) for pair, score in pairs.items()], columns=["first", "second", "score"]
    )


def check_files(gene_sets: File | None = None, network: File | None = None) -> None:
    """Raise now whatever error the report would raise on these files after the study."""
    if gene_sets is not None:
        read_gene_sets(gene_sets)
    if network is not None:
        read_network(network)
