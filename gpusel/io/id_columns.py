"""How likely a column of a sheet is to hold the sample ids, apart from how many ids it matches."""

import re
from enum import IntEnum

import pandas as pd

from gpusel.io.clinical_names import is_clinical_name, is_counter_name
from gpusel.io.layout import counts_rows
from gpusel.io.names import SAMPLE, is_animal_name, names_ids, names_subjects, plain


class Priority(IntEnum):
    CLINICAL = 0
    """Such as ages, which match numbered samples by chance."""
    OTHER = 1
    ID = 2
    SAMPLE_ID = 3


def _has_counter_name(column: pd.Series) -> bool:
    return is_counter_name(re.sub(r"^column \d+$", "", str(column.name)))


def is_counter_column(column: pd.Series) -> bool:
    """Row numbers in order or, under a counter's name, those of sorted or filtered rows."""
    cells = column.tolist()
    return counts_rows(cells) or (
        _has_counter_name(column) and 2 * sum(map(str.isdecimal, cells)) > len(cells)
    )


def get_id_priority(column: pd.Series) -> Priority:
    name = str(column.name)
    if SAMPLE.fullmatch(plain(name)):
        return Priority.SAMPLE_ID
    if _has_counter_name(column):
        return Priority.OTHER
    if names_ids(name) or names_subjects(name) or is_animal_name(name):
        # A typing error may repeat an id, but many repeats make a column of groups.
        return Priority.ID if column.nunique() >= 0.9 * len(column) - 1 else Priority.OTHER
    is_serial_number = re.search(r"(id|number|code|no|nr|num)$", plain(name))
    return Priority.CLINICAL if is_clinical_name(name) and not is_serial_number else Priority.OTHER
