"""Naming a file's format from its first bytes, where gpusel cannot read it or its extension is wrong."""

import re
from pathlib import Path
from typing import NamedTuple

from gpusel.core.errors import InputError

HEADER_BYTES = 512
EXPORT = "Export the table as CSV or Parquet."
EXTRACT = "Extract the file that you need."
PREPROCESS_ARRAYS = "Preprocess the arrays with {}, and give the resulting matrix."


class Signature(NamedTuple):
    pattern: bytes
    description: str
    remedy: str
    suffixes: tuple[str, ...] = ()
    """The extensions under which gpusel reads the format."""


def _build_readable_signature(pattern: bytes, description: str, *suffixes: str) -> Signature:
    remedy = f"Decompress it if it is compressed, and rename it to end in {suffixes[0]}."
    return Signature(pattern, description, remedy, suffixes)


SIGNATURES = (
    _build_readable_signature(rb"PAR1\x15", "a Parquet table", ".parquet", ".pq"),
    _build_readable_signature(rb"\x93NUMPY", "a NumPy array", ".npy"),
    _build_readable_signature(
        rb"X\n\0\0\0[\x02\x03]|A\r?\n[23]\r?\n\d{6}\r?\n", "an R object from saveRDS", ".rds"
    ),
    _build_readable_signature(
        rb"\xd0\xcf\x11\xe0", "an Excel 97-2003 or encrypted workbook", ".xls", ".xlsx"
    ),
    Signature(
        rb"\x89HDF\r\n",
        "an HDF5 file",
        f"If it is AnnData, decompress it and rename it to end in .h5ad. Otherwise: {EXPORT}",
        (".h5ad",),
    ),
    Signature(
        rb"PK\x03\x04",
        "a truncated or nested zip archive or workbook",
        "Extract it, or download it again.",
        (".xlsx", ".xlsm", ".xlsb", ".ods", ".xls"),
    ),
    Signature(
        rb"IDAT[\x01-\x03]\0",
        "an Illumina IDAT file, the raw intensities of one array",
        PREPROCESS_ARRAYS.format("minfi or SeSAMe"),
    ),
    Signature(
        rb"\[CEL\]\s+Version=|@\0\0\0\x04\0\0\0|;\x01\0\0\0",
        "an Affymetrix CEL file, the raw intensities of one array",
        PREPROCESS_ARRAYS.format("RMA (oligo or affy)"),
    ),
    Signature(
        rb"\[CDF\]\s+Version=|C\0\0\0[\x01-\x04]\0\0\0",
        "an Affymetrix CDF file, the layout of an array",
        "Give a matrix as the data, and the platform's GEO table as the annotation.",
    ),
    Signature(
        rb"RD[ABX][23]\r?\n",
        "an R workspace (.rda or .RData)",
        'In R, load() it and save one matrix or data frame, as in saveRDS(x, "matrix.rds").',
    ),
    Signature(
        rb"\x80[\x02-\x05]",
        "a Python pickle (.pkl), which can run code when it is loaded",
        "If you trust it, load it in Python and save it with to_parquet or to_csv.",
    ),
    Signature(rb"%%MatrixMarket", "a Matrix Market file, which has no ids", "Save it with its ids as .h5ad."),
    Signature(
        rb"BAM\x01|CRAM[\x01-\x04]", "a BAM or CRAM file of aligned reads", "Count the reads for each gene."
    ),
    Signature(
        rb"(\xef\xbb\xbf)?(!Checksum.*\n)?\^HEADER",
        "a SomaScan ADAT file",
        "Export a table of samples and analytes, as with write.csv(SomaDataIO::read_adat(file)) in R.",
    ),
    Signature(
        rb"(COM\t.*\r?\n\s*)*MTD\tmzTab-version",
        "an mzTab file of mass spectrometry results",
        "Export its protein or small molecule section as a table with an abundance column for each sample.",
    ),
    Signature(
        rb"\x01\xa1F\0i\0n\0n",
        "a Thermo RAW file, the spectra of one run",
        "Quantify the runs with a search engine, and give its table of intensities.",
    ),
    Signature(rb'(\xef\xbb\xbf)?\s*(\{\s*"[^"]*"\s*:|\[\s*[\[{"])', "a JSON document", EXPORT),
    Signature(rb"ARROW1\0|FEA1\0", "an Arrow or Feather file", EXPORT),
    Signature(rb"MATLAB \d\.\d MAT-file", "a MATLAB file", EXPORT),
    Signature(rb"\$FL[23]@", "an SPSS file", EXPORT),
    Signature(rb"<stata_dta>", "a Stata file", EXPORT),
    Signature(rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}", "a SAS file", EXPORT),
    Signature(rb"SQLite format 3\0", "an SQLite database", EXPORT),
    Signature(rb"%PDF-", "a PDF document", EXPORT),
    Signature(rb"\{\\rtf", "an RTF document", "Save it as plain text."),
    Signature(rb"(?s).{257}ustar[\0 ][0 ][0\0]", "a tar archive", EXTRACT),
    Signature(rb"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", EXTRACT),
    Signature(rb"Rar!\x1a\x07", "a RAR archive", EXTRACT),
    Signature(
        rb"(?i)\s*<(!doctype html|html|\?xml)\b",
        "an HTML page or XML document",
        f"If a download failed, repeat it. Otherwise: {EXPORT}",
    ),
    Signature(rb"version https://git-lfs", "a Git LFS pointer", "Fetch its content with git lfs pull."),
)


def check_signature(path: Path, header: bytes, suffix: str | None = None) -> None:
    """Refuse a `header` of a known format that is not read under `suffix`, which is None for text."""
    for signature in SIGNATURES:
        if suffix not in signature.suffixes and re.match(signature.pattern, header[:HEADER_BYTES]):
            raise InputError(f"{path} is {signature.description}. {signature.remedy}")
