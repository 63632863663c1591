"""Finding the sheet's column of patients or pairs."""

import numpy as np
import pandas as pd

from gpusel.io.names import is_animal_name, names_subjects
from gpusel.io.sheets import folded, mask_missing_labels, one_spelling, sheet_column
from gpusel.io.tcga import parse_barcode

# A column called "patient" may only say whether the sample is from one.
FLAGS = {"yes", "no", "y", "n", "true", "false", "0", "1", "patient", "case", "control", "healthy"}
MAX_STRAIN_COUNT = 4
"""A column called "mouse" or "animal" with no more values than this, not all numbered, holds strains."""


def _get_subject_ids(column: pd.Series) -> pd.Series:
    cells = column.map(lambda cell: str(cell).removesuffix(".0"), na_action="ignore")
    return mask_missing_labels(cells, has_sentinels=False)


def _with_own_groups(column: pd.Series) -> pd.Series:
    """Text for every sample; one with no value is a group by itself."""
    cells = _get_subject_ids(column)
    alone = pd.Series([f"sample {name} alone" for name in column.index], column.index, dtype=object)
    return one_spelling(cells.where(cells.notna(), alone)).rename(column.name)


def _holds_subjects(column: pd.Series) -> bool:
    name = str(column.name)
    if not (names_subjects(name) or is_animal_name(name)):
        return False
    values = set(map(folded, _get_subject_ids(column).dropna()))
    if len(values) < 2 or values <= FLAGS:
        return False
    is_numbered = all(any(map(str.isdecimal, value)) for value in values)
    return names_subjects(name) or is_numbered or len(values) > MAX_STRAIN_COUNT


def _get_tcga_patients(samples: pd.DataFrame) -> pd.Series | None:
    """From the barcodes in the sample ids, or else in the first column that starts with one."""
    columns = [column for _, column in samples.items() if parse_barcode(str(column.iloc[0]))]
    for cells in (samples.index, *columns):
        patients = [barcode and barcode.patient for barcode in map(parse_barcode, map(str, cells))]
        if any(patients):
            return pd.Series(patients, samples.index, object, "TCGA patient")
    return None


def find_groups(samples: pd.DataFrame, label: object) -> pd.Series | None:
    """Of the columns that name subjects and have repeats, the coarsest: pairs rather than their members."""
    columns = [column for name, column in samples.items() if name != label and _holds_subjects(column)]
    if len(samples) and (patients := _get_tcga_patients(samples)) is not None:
        columns.append(patients)
    candidates = [groups for groups in map(_with_own_groups, columns) if not groups.is_unique]
    return min(candidates, key=lambda groups: groups.nunique(), default=None)


def chosen_groups(samples: pd.DataFrame, name: str | None) -> np.ndarray | str | None:
    """The `groups` argument for the column `name`. None and "none" pass through."""
    if name is None or folded(name) == "none":
        return name
    table = samples if "sample" in samples.columns else samples.assign(sample=samples.index)
    return _with_own_groups(sheet_column(table, name)).to_numpy()
