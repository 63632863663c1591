"""Which files of an output directory belong to a result. Only those are ever replaced or removed."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

SUMMARY = "summary.json"
MANIFEST = "gpusel-files.json"
FORMAT = "gpusel-files"

STUDY_SIGNATURES = {
    "panel.json": rb'\{\s*"format": "gpusel-panel"',
    "report.html": rb"(?s)<!DOCTYPE html>.*Content-Security-Policy.*<title>Biomarker panel: ",
    "ranking.tsv": rb"feature\trank\tscore\b",
    "curves.tsv": rb"curve\tsize\t",
    "predictions.tsv": rb"sample\t.*\tfold\t.*panel_size\b",
    "stability.tsv": rb"feature\tfrequency\tin_panel\b",
    "comparison.tsv": rb"method\tclassifier\t.*\tfolds_won\n",
    "panel.tsv": rb"feature\trank\t.*\tfrequency\t",
    "quality.tsv": rb"sample\tlabel\tmissing_rate\tpc1\tpc2\n",
    "confounding.tsv": rb"column\tlabel_strength\tlabel_p\tlabel_q\t",
    "enrichment.tsv": rb"gene_set\tmeasured_genes\tobserved\texpected\t",
    "hubs.tsv": rb"gene\tpartners\tpartners_in_panel\thub\tinteracts_with\n",
}
"""How each file starts in a result that has no manifest. Figures and workbooks cannot be identified."""
PREDICTION_SIGNATURES = {
    "predictions.tsv": rb"sample\tpredicted\b",
    "roc.tsv": rb"class\tthreshold\tsensitivity\tspecificity\n",
    "precision_recall.tsv": rb"class\tthreshold\trecall\tprecision\n",
}
SIGNATURE_BYTES = 1 << 16


def build_manifest(contents: dict[str, bytes]) -> bytes:
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    return (json.dumps({"format": FORMAT, "format_version": 1, "sha256": digests}, indent=2) + "\n").encode()


def _load_json_object(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _matches_signature(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return re.match(signature, file.read(SIGNATURE_BYTES)) is not None


def find_owned_files(directory: Path) -> set[str]:
    """The names of the files that a result in `directory` wrote, and that have not been modified since."""
    if not directory.is_dir():
        return set()
    # Names come from the directory listing, so no entry of a manifest can refer to a path outside it.
    names = {path.name for path in directory.iterdir() if path.is_file() and not path.is_symlink()}
    manifest = _load_json_object(directory / MANIFEST) if MANIFEST in names else {}
    if manifest.get("format") == FORMAT and isinstance(digests := manifest.get("sha256"), dict):
        listed_names = names & digests.keys()
        return {MANIFEST} | {
            name for name in listed_names if _compute_digest(directory / name) == digests[name]
        }
    summary = _load_json_object(directory / SUMMARY) if SUMMARY in names else {}
    if not summary.keys() >= {"format_version", "n_samples"}:
        return set()
    signatures = STUDY_SIGNATURES if "nested" in summary else PREDICTION_SIGNATURES
    known_names = names & signatures.keys()
    return {SUMMARY} | {
        name for name in known_names if _matches_signature(directory / name, signatures[name])
    }
