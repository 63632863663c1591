"""Each feature's gene and chromosome, from a platform file, a manifest or any table keyed by feature id."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gpusel.core.errors import InputError, some
from gpusel.core.progress import notice
from gpusel.io.feature_ids import align_annotation, choose_id_column, get_base_ids, match_feature_ids
from gpusel.io.files import check_shape
from gpusel.io.formats import lines_of, typed_table
from gpusel.io.missing import MISSING_NUMBER_MARKS
from gpusel.io.names import CHROMOSOME, GENE, first_called, names_ids, plain
from gpusel.io.text import Text

SEVERAL = re.compile(r"///|[;,|]")
# As in chr6, 6, 6p21.3, chr6:100-200 and "Chromosome 6, NC_000006.10 (100..200)".
LOCATION = re.compile(r"(?i)(?:chr(?:omosome|om)?[ _]*)?0?(\d+|XY|X|Y|MT|M|W|Z)(?:$|\.0$|[pq:, _]|cen)")
GENE_PATTERNS = (r"(?!.*(alias|synonym|prev)).*symbols?", "genesuniq", r".*genenames?", "featurenames?")
"""For columns whose names are not in GENE, such as pr_gene_symbol. The likeliest first."""


def find_gene_column(names: Iterable[str]) -> str | None:
    names = list(names)
    matches = (name for pattern in GENE_PATTERNS for name in names if re.fullmatch(pattern, plain(name)))
    return first_called(names, GENE) or next(matches, None)


def _joined(names: list[str]) -> str | None:
    return ";".join(dict.fromkeys(name for name in names if name.lower() not in MISSING_NUMBER_MARKS)) or None


def genes_in(cell: str) -> str | None:
    # Affymetrix's gene_assignment reads "accession // symbol // title /// accession // …".
    parts = [part.split(" // ")[:2][-1] for part in cell.split("///")]
    return _joined([name.strip() for part in parts for name in SEVERAL.split(part)])


def chromosomes_in(cell: str) -> str | None:
    names: list[str] = []
    for part in map(str.strip, re.split(r"///|[;|]| and | or ", cell)):
        found = LOCATION.match(part)
        name = found[1].upper() if found else re.sub(r"(?i)^chr(omosome )?", "", part).partition(",")[0]
        names += {"M": ["MT"], "XY": ["X", "Y"], "unmapped": []}.get(name, [name])
    return _joined(names)


def described(columns: Mapping[str, Any], ids: pd.Index) -> pd.DataFrame | None:
    """`gene` and `chromosome` from columns of text, if either is among them. Several are joined by ";"."""

    def tidy(name: str | None, clean: Callable[[str], str | None]) -> list[str | None] | None:
        if name is None:
            return None
        cells = list(columns[name])
        cleaned = {cell: clean(cell) for cell in set(cells)}
        return [cleaned[cell] for cell in cells]

    genes = tidy(find_gene_column(columns), genes_in)
    chromosomes = tidy(first_called(columns, CHROMOSOME), chromosomes_in)
    if genes is None and chromosomes is None:
        return None
    return pd.DataFrame({"gene": genes, "chromosome": chromosomes}, index=ids, dtype=object)


def _useful_columns(path: Path, features: set[str]) -> dict[str, list[str]]:
    """Only those that may hold ids, genes or chromosomes: a manifest has dozens of others."""
    with lines_of(path) as (_, lines):
        text = Text(path, lines)
        names = text.names
        wanted = find_gene_column(names), first_called(names, CHROMOSOME)
        if wanted == (None, None):
            return {name: [] for name in names}
        matching = {at for row in text.head.values() for at, cell in enumerate(row) if cell in features}
        likely = matching or {at for at, name in enumerate(names) if at < 2 or names_ids(name)}
        columns: dict[int, list[str]] = {
            at: [] for at, name in enumerate(names) if at == 0 or at in likely or name in wanted
        }
        for line, cells in text.records():
            check_shape(path, line, 1)
            # Platform files leave out the empty cells that end a row.
            if row := text.fitted(cells + [""] * (len(names) - len(cells)), line):
                for at, column in columns.items():
                    column.append(row[at].strip())
    return {names[at] or f"column {at + 1}": column for at, column in columns.items()}


def read_annotation(path: Path, features: pd.Index) -> pd.DataFrame:
    """`gene` and `chromosome` for each of `features`."""
    ids = features.astype(str)
    known = {*ids, *get_base_ids(ids)}
    columns = typed_table(path) or _useful_columns(path, known)
    if not (find_gene_column(columns) or first_called(columns, CHROMOSOME)):
        raise InputError(
            f"{path} has no column of genes or chromosomes, only {some(columns, 30)}. Call them 'gene' and "
            "'chromosome'."
        )
    keys = choose_id_column(list(columns.values()), ids)
    table = described(columns, pd.Index(keys))
    absent = ids.delete(match_feature_ids(ids, keys)[0])
    if table is None or len(absent) == len(ids):
        raise InputError(
            f"No id in {path}, which starts {some(keys[:3])}, matches the features {some(ids[:3])}. Give the "
            "annotation of the matrix's own platform."
        )
    repeated = table.index.duplicated(keep=False)
    if repeated.any():
        merged = (
            table[repeated].groupby(level=0).agg(lambda cells: _joined(";".join(cells.dropna()).split(";")))
        )
        table = pd.concat([table[~repeated], merged])
    if len(absent):
        notice(
            f"{len(absent):,} of {len(ids):,} features are not in {path}: {some(absent[:3])}, for example."
        )
    return align_annotation(table, ids).set_axis(features)
