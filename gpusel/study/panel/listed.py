"""A list of markers, in any of the forms that a user may have it."""

import csv
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from gpusel.core.errors import InputError
from gpusel.io.formats import lines_of
from gpusel.study.panel.panel import Panel, load_panel

HEADINGS = {"feature", "features", "id", "gene", "genes", "symbol", "probe", "marker", "markers"}


def _split_line(line: str) -> list[str]:
    cells = next(csv.reader([line], delimiter="\t" if "\t" in line else ",", skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _first_column(path: Path) -> list[str]:
    with lines_of(path) as (_, lines):
        rows = [_split_line(line) for line in lines if line.strip()]
    names = rows[0] if len(rows) == 1 else [row[0] for row in rows]
    return [name for at, name in enumerate(names) if name and (at or name.lower() not in HEADINGS)]


def markers(features: Any) -> list[Any]:
    """From a list, a Panel, a panel.json, a file with the names in its first column, or names with commas."""
    if isinstance(features, os.PathLike) or (
        isinstance(features, str) and os.path.exists(os.path.expanduser(features))
    ):
        path = Path(features).expanduser()
        features = load_panel(path) if path.is_dir() or path.suffix == ".json" else _first_column(path)
    if isinstance(features, Panel):
        return [*(features.features if features.source is None else features.predictor.features)]
    if isinstance(features, str):
        return [name.strip() for name in features.split(",") if name.strip()]
    if isinstance(features, pd.DataFrame) or not isinstance(features, Iterable):
        raise InputError("features must be a list of ids or genes, a file of them, or a panel.")
    return sorted(features, key=str) if isinstance(features, set | frozenset) else list(features)
