"""TCGA barcodes, such as TCGA-AA-3492-01A-11D: the patient, the sample type, the vial and the aliquot."""

import re
from collections import defaultdict
from typing import NamedTuple

BARCODE = re.compile(
    r"(?<![A-Z])TCGA[-._]([A-Z0-9]{2})[-._]([A-Z0-9]{4})(?![A-Z0-9])(?:[-._](\d\d)([A-Z])?(?![A-Z0-9]))?"
)
FIRST_NORMAL_TYPE = "10"
"""Sample types 01 to 09 are tumours."""


class Barcode(NamedTuple):
    patient: str
    sample_type: str | None
    vial: str | None

    @property
    def is_normal(self) -> bool:
        return self.sample_type is not None and self.sample_type >= FIRST_NORMAL_TYPE


def parse_barcode(text: str) -> Barcode | None:
    """The first barcode in `text`, which may be a file name."""
    match = BARCODE.search(text.upper())
    return Barcode(f"TCGA-{match[1]}-{match[2]}", match[3], match[4]) if match else None


def match_barcodes(sample_ids: list[str], cells: list[str], by_patient: bool) -> dict[int, list[int]]:
    """For the index of each sample, the indices of the `cells` of its vial, or else of its sample.

    With `by_patient`, a patient's barcode on either side also matches. A patient's row describes the
    tumour, so it matches normal tissue only if `sample_ids` has no tumour.
    """
    rows_by_patient = defaultdict(list)
    for row, cell in enumerate(cells):
        if barcode := parse_barcode(cell):
            rows_by_patient[barcode.patient].append((row, barcode))
    if not rows_by_patient:
        return {}
    barcodes = {index: barcode for index, text in enumerate(sample_ids) if (barcode := parse_barcode(text))}
    has_tumours = not all(barcode.is_normal for barcode in barcodes.values())
    matches = {}
    for index, barcode in barcodes.items():
        candidates = rows_by_patient.get(barcode.patient, [])
        rows = []
        if barcode.sample_type is not None:
            rows = [row for row, other in candidates if other == barcode and barcode.vial]
            rows = rows or [row for row, other in candidates if other.sample_type == barcode.sample_type]
        if by_patient and not rows and not (barcode.is_normal and has_tumours):
            rows = [row for row, other in candidates if None in (barcode.sample_type, other.sample_type)]
        if rows:
            matches[index] = rows
    return matches
