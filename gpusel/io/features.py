"""Which features are candidates, and averaging probes per gene."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpusel.core.errors import InputError, counted, some
from gpusel.core.lazy import LazyMatrix
from gpusel.core.progress import notice
from gpusel.io.annotation import chromosomes_in
from gpusel.io.feature_ids import mask_features, match_feature_ids
from gpusel.io.formats import lines_of
from gpusel.io.grid import BLOCK_VALUES
from gpusel.io.names import plain

# Affymetrix, Illumina and Agilent controls; the summary rows of HTSeq, STAR and spreadsheets; no id at all.
CONTROL = (
    r"^(AFFX-|ctl_|\(\+\)E1A_|\(-\)3xSLv1|(DarkCorner2?|GE_BrightCorner|NegativeControl"
    r"|__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)|(?i:(grand )?totals?|sum|average|mean)|)$)"
)
DECOY = r"^(REV__|CON__|(rev|REV|DECOY|decoy|contam|Cont|CONT)_[^ ])"
"""The prefixes that search engines give to reversed sequences and contaminants."""
DECOY_FLAG_NAMES = {"reverse", "decoy", "contaminant", "potentialcontaminant", "onlyidentifiedbysite"}
GENOTYPING = r"^(rs\d+(_[A-Z]{2}\d+)?$|nv-GRCh)"
METHYLATION = r"^cg\d{8}"
DATE_LIKE = (
    r"(?i)^(\d{1,2}[-. ](jan|feb|mar|apr|sep|oct|nov|dec)[a-z]*(-\d{2,4})?|(feb|mar|sep|oct|nov|dec)-\d\d"
    r"|\d{4}-\d\d-\d\d|\d{1,2}/\d{1,2}/\d{2,4})$"
)

Names = str | os.PathLike[str] | Iterable[object]


def _matching(ids: pd.Index, *patterns: str) -> list[np.ndarray]:
    import polars as pl

    text = pl.DataFrame({"id": ids.astype(str).tolist()}, {"id": pl.String})
    return list(text.select(pl.col("id").str.contains(p).alias(p) for p in patterns).to_numpy().T)


def screen_ids(
    ids: pd.Index, notes: Mapping[str, Any], path: Path, keep_controls: bool, requested_ids: list[str]
) -> np.ndarray:
    """Report doubtful ids, and return a mask of the features to keep, which includes `requested_ids`."""
    dated, is_decoy, *kinds = _matching(ids, DATE_LIKE, DECOY, CONTROL, GENOTYPING, METHYLATION)
    if len(dates := ids[dated].unique()):
        notice(
            f"In {path}, the ids {some(dates)} look like dates: a spreadsheet may have changed gene names."
        )
    if not ids.is_unique and len(repeated := ids[ids.duplicated() & (ids != "")].unique()):
        notice(f"In {path}, the feature ids {some(repeated)} are repeated. All are kept.")
    if keep_controls:
        return np.ones(len(ids), bool)
    for name, cells in notes.items():
        if plain(name) in DECOY_FLAG_NAMES:
            is_decoy = is_decoy | pd.Index(list(cells)).str.lower().isin(["+", "true", "yes"])
    if requested_ids:
        is_other = ~mask_features(requested_ids, ids)
        is_decoy, kinds = is_decoy & is_other, [kinds[0] & is_other, kinds[1] & is_other, kinds[2]]
    if is_decoy.any():
        notice(f"Left out {is_decoy.sum():,} decoys and contaminants: {some(ids[is_decoy], 3)}.")
    return ~(is_decoy | _control_probes(ids, *kinds))


def _control_probes(
    ids: pd.Index, control: np.ndarray, genotyping: np.ndarray, methylation: np.ndarray
) -> np.ndarray:
    """The array's own probes. Ids like rs123 are such only among methylation probes."""
    found = control | genotyping if methylation.sum() >= genotyping.sum() else control
    if found.any() and not found.all():
        notice(
            f"Left out {found.sum():,} control probes, genotyping probes, totals or unnamed rows: "
            f"{some(ids[found], 3)}."
        )
    return found & ~found.all()


def items(names: Names) -> list[str]:
    items = names.split(",") if isinstance(names, str) else names if isinstance(names, Iterable) else [names]
    return [text for item in items if (text := str(item).strip())]


def _read_listed_ids(path: Path, ids: pd.Index) -> list[str]:
    """The cells of the file's column that matches the most `ids`; of a file of one line, all its cells."""
    known = set(ids)
    with lines_of(path) as (_, lines):
        rows = [
            [line]
            if line.strip() in known
            else re.split("\t" if "\t" in line else r'[,;]|(?<=") (?=")', line)
            for line in lines
        ]
    cells = [(column, text) for row in rows for column, cell in enumerate(row) if (text := cell.strip(' "'))]
    matched = np.unique(match_feature_ids([text for _, text in cells], ids)[0])
    if sum(any(row) for row in rows) == 1 or not len(matched):
        return [text for _, text in cells]
    best_column = Counter(cells[index][0] for index in matched).most_common(1)[0][0]
    return [text for column, text in cells if column == best_column]


def mask_listed_features(drop: Names, ids_by_matrix: list[pd.Index]) -> list[np.ndarray]:
    """Which features of each matrix `drop` lists: a file with the ids in any one column, or the ids."""
    if isinstance(drop, os.PathLike) or (isinstance(drop, str) and os.path.exists(os.path.expanduser(drop))):
        path = Path(drop).expanduser()
        masks = [mask_features(_read_listed_ids(path, ids.astype(str)), ids) for ids in ids_by_matrix]
        if not any(mask.any() for mask in masks):
            raise InputError(
                f"Nothing to drop: no id in {path} is among the features, which start "
                f"{some(ids_by_matrix[0][:3])}. Give a list for the matrix's own platform."
            )
        origin = f" listed in {path}"
    else:
        names = items(drop)
        masks = [mask_features(names, ids) for ids in ids_by_matrix]
        if names and not any(mask.any() for mask in masks):
            raise InputError(
                f"Nothing to drop: {some(names)} is neither a file nor among the features. Check the "
                "spelling."
            )
        origin = f", of {len(names):,} listed"
    for mask in masks:
        notice(f"Left out {counted(mask.sum(), 'feature')}{origin}.")
    return masks


def _require(annotation: pd.DataFrame | None, column: str, purpose: str) -> pd.Series:
    if annotation is None or annotation[column].isna().all():
        raise InputError(f"{purpose} needs each feature's {column}. Give an annotation file that has them.")
    return annotation[column]


def on_chromosomes(chromosomes: Names, annotation: pd.DataFrame | None) -> np.ndarray:
    column = _require(annotation, "chromosome", "Dropping chromosomes")
    wanted = {name for item in items(chromosomes) for name in str(chromosomes_in(item)).split(";")}
    places = {cell: set(cell.split(";")) for cell in column.dropna().unique()}
    present = set[str]().union(*places.values())
    if unknown := [name for name in wanted - present if not re.fullmatch(r"\d+|X|Y|MT", name)]:
        raise InputError(f"There is no chromosome {some(unknown)}. Choose from {some(sorted(present), 30)}.")
    found = column.isin([cell for cell, names in places.items() if names & wanted]).to_numpy()
    notice(f"Left out {counted(found.sum(), 'feature')} on chromosomes {some(sorted(wanted), 30)}.")
    return found


def average_by_gene(
    X: pd.DataFrame | LazyMatrix, annotation: pd.DataFrame | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each sample's mean over a gene's probes that it has. A probe of several genes counts for each."""
    from scipy import sparse

    genes = _require(annotation, "gene", "Averaging by gene").reset_index(drop=True).dropna()
    pairs = genes.str.split(";").explode()
    codes, names = pd.factorize(pairs)
    probes = pairs.index.to_numpy()
    members = sparse.csr_array((np.ones(len(pairs)), (codes, probes)), shape=(len(names), X.shape[1]))
    values = X.source if isinstance(X, LazyMatrix) else X.to_numpy()
    means = np.empty((len(X), len(names)), values.dtype)
    step = max(4 * BLOCK_VALUES * len(names) // (len(X) * len(pairs)), 1)
    for start in range(0, len(names), step):
        part = members[start : start + step]
        used, within = np.unique(part.indices, return_inverse=True)
        part, block = sparse.csr_array((part.data, within, part.indptr)), values[:, used].T
        present = ~np.isnan(block)
        with np.errstate(invalid="ignore"):
            means[:, start : start + step] = (part @ np.where(present, block, 0) / (part @ present)).T
    notice(
        f"Averaged {len(genes):,} probes into {len(names):,} genes, and left out {X.shape[1] - len(genes):,} "
        "that have no gene."
    )
    # A probe of several genes may list several chromosomes, so the probes of one gene speak first.
    places = pd.DataFrame(
        {
            "code": codes,
            "shared": pairs.index.duplicated(keep=False),
            "chromosome": np.asarray(annotation)[probes, 1],
        }
    )
    chromosomes = places.sort_values("shared", kind="stable").groupby("code")["chromosome"].first().to_numpy()
    ids = pd.Index(names, name="feature")
    features = pd.DataFrame({"gene": names, "chromosome": chromosomes}, index=ids, dtype=object)
    return pd.DataFrame(means, index=X.index, columns=ids, copy=False), features
