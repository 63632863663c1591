"""From files to a Dataset."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from gpusel.core.errors import InputError, check_number
from gpusel.core.lazy import LazyMatrix
from gpusel.core.memory import free_memory
from gpusel.core.progress import notice, stage
from gpusel.io import features as candidates
from gpusel.io.annotation import described, read_annotation
from gpusel.io.cohorts import ColumnRoles, Source, check_feature_columns
from gpusel.io.dataset import Dataset
from gpusel.io.disk import DiskArray
from gpusel.io.feature_ids import align_annotation, mask_features
from gpusel.io.features import Names
from gpusel.io.files import File
from gpusel.io.formats import read_matrix, read_sheet
from gpusel.io.grid import ROWS, SamplesIn, axis_named
from gpusel.io.groups import find_groups
from gpusel.io.labels import Classes, outcome
from gpusel.io.merging import cohort_names, merge_sheets, merge_values
from gpusel.io.sheets import typed
from gpusel.io.signals import DETECTION_P

Files = File | Sequence[File]

LOADED_BYTES = 1_000_000_000
"""A store stays on disk if more than this, or than a quarter of the free memory, is wanted of it."""


def as_paths(given: Files | None) -> list[Path]:
    files = [] if given is None else [given] if isinstance(given, str | PathLike) else given
    if not isinstance(files, Sequence) or not all(isinstance(file, str | PathLike) for file in files):
        raise InputError(f"Give a file's path, or a list of paths; got a {type(given).__name__}.")
    return [Path(file).expanduser() for file in files]


def _for_each(given: Files | None, count: int, what: str) -> Sequence[Path | None]:
    paths = as_paths(given)
    if len(paths) not in (0, 1, count):
        raise InputError(
            f"There are {count} matrices and {len(paths)} {what}. Give one for all, or one for each."
        )
    return paths * (count // len(paths)) if paths else [None] * count


def _values(
    source: Source, samples: np.ndarray, features: np.ndarray, ids: pd.Index
) -> pd.DataFrame | LazyMatrix:
    grid = source.grid
    if isinstance(grid.blocks, DiskArray):
        lazy = (grid.blocks if source.axis == ROWS else grid.blocks.T).rows(samples).columns(features)
        if lazy.size * lazy.dtype.itemsize > min(LOADED_BYTES, free_memory() // 4):
            if not lazy.by_column:
                notice(
                    f"The store {grid.path} is laid out the other way round, which is slow to read. Convert "
                    "it to a new store with --samples or --samples-in."
                )
            return LazyMatrix(lazy, pd.RangeIndex(lazy.shape[0]), ids)
    X = pd.DataFrame(grid.values(source.axis, samples, features), columns=ids, copy=False)
    grid.release()
    return X


@dataclass(frozen=True)
class _FeatureChoice:
    by_gene: bool
    drop_chromosomes: Names | None
    keep_controls: bool
    keep: list[str] | None
    requested_ids: list[str]

    def apply(
        self, source: Source, kept: np.ndarray, annotation: Path | None, is_dropped: np.ndarray | None
    ) -> tuple[pd.DataFrame | LazyMatrix, pd.DataFrame | None]:
        """The values of the `kept` samples, and their features' annotation."""
        grid, ids = source.grid, source.features.rename("feature")
        notes = grid.notes[1 - source.axis]
        wanted = source.measured & candidates.screen_ids(
            ids, notes, grid.path, self.keep_controls, self.requested_ids
        )
        if annotation is None:
            features = described(notes, ids)
        else:
            with stage(f"Reading {annotation.name}"):
                features = read_annotation(annotation, ids)
        if is_dropped is not None:
            wanted &= ~is_dropped[: len(ids)]
        for index, (name, error) in enumerate(source.text_feature_errors.items(), len(ids)):
            if (is_dropped is None or not is_dropped[index]) and (self.keep is None or name in self.keep):
                raise error
        if self.drop_chromosomes is not None:
            wanted &= ~candidates.on_chromosomes(self.drop_chromosomes, features)
        if self.keep is not None and (listed := mask_features(self.keep, ids)).any():
            wanted &= listed
        if not wanted.any():
            raise InputError(f"No feature of {grid.path} is left. Drop fewer.")
        samples = source.listed.copy()
        samples[samples] = kept
        ids = ids if wanted.all() else ids[wanted]
        X = _values(source, samples, wanted, ids)
        features = None if features is None else features[wanted]
        return candidates.average_by_gene(X, features) if self.by_gene else (X, features)


def read(
    matrix: Files,
    samples: Files | None = None,
    label: str | None = None,
    *,
    classes: Classes | None = None,
    annotation: Files | None = None,
    by_gene: bool = False,
    keep: Iterable[object] | None = None,
    drop: Names | None = None,
    drop_chromosomes: Names | None = None,
    keep_controls: bool = False,
    detection_p: float = DETECTION_P,
    samples_in: SamplesIn | str | None = None,
    sample_columns: Names = (),
    feature_columns: Names | None = None,
    optional_features: Iterable[object] = (),
) -> Dataset:
    """Read a matrix, and join it by id to the sheet `samples`; docs/files.md lists the formats.

    `label` names the outcome, in the sheet or in the matrix file itself. `classes` keeps some classes and
    merges others: ["control", "case"], {"control": "control", "PAH": ["HPAH", "IPAH"]}, or
    "control,PAH=HPAH+IPAH".

    `annotation` gives each feature's gene and chromosome, for `by_gene` (average the probes of a gene) and
    `drop_chromosomes`. `drop` is a list of feature ids or a file of them. The array's control and genotyping
    probes go too, unless `keep_controls`. Betas with a detection p-value above `detection_p` become missing.

    `sample_columns` names numbers in the matrix file, such as ages, that belong in `samples` and not in `X`.
    Row counters, recoded labels and clinical columns go there unasked, unless `feature_columns` names them.
    Each of its names must be a feature; `optional_features` does the same for ids that may be absent.

    Given `keep`, a list of ids, a matrix that has any of them is read without its other features.

    The ids settle which way round the matrix lies; where they cannot, `samples_in` is "rows" or "columns".
    A list of matrices, with one sheet and annotation for all or one for each, is merged on shared features.

    A store from `convert` reads as its original did, but a large one stays on disk: `X` is then a LazyMatrix.
    """
    paths = as_paths(matrix)
    if not paths:
        raise InputError("Give at least one matrix file.")
    if classes is not None and label is None:
        raise InputError("classes chooses among the values of a label, so label must be given too.")
    threshold = check_number("detection_p", detection_p, 0, 1)
    axis = axis_named(samples_in)
    label = None if label is None else str(label).strip()
    names, sheet_paths = cohort_names(paths), _for_each(samples, len(paths), "sample sheets")
    annotations = _for_each(annotation, len(paths), "annotation files")
    sheets = {path: read_sheet(path, label) for path in dict.fromkeys(sheet_paths) if path}

    kept_ids = None if keep is None else list(map(str, keep))
    required_ids = candidates.items(() if feature_columns is None else feature_columns)
    requested_ids = [*required_ids, *map(str, optional_features)]
    feature_names = [*requested_ids, *(kept_ids or ())]
    sources, roles = [], ColumnRoles(label, candidates.items(sample_columns), feature_names)
    for path, sheet_path in zip(paths, sheet_paths, strict=True):
        with stage(f"Reading {path if len(paths) > 1 else path.name}"):
            grid = read_matrix(path, threshold)
        sheet = sheets[sheet_path] if sheet_path else None
        shared = sheet_paths.count(sheet_path) > 1
        sources.append(Source.from_grid(grid, sheet, roles, axis, shared))
    if required_ids:
        check_feature_columns(required_ids, sources)
    table = sources[0].table if len(paths) == 1 else merge_sheets([source.table for source in sources], names)
    table = table.rename_axis("sample")

    kept, y = np.ones(len(table), bool), None
    if label is not None:
        y = outcome(table[label], classes, ", ".join(map(str, sheets or paths)))
        kept, y = y.notna().to_numpy(), y.dropna()
        y = y.astype(np.int64) if y.dtype.kind == "f" and (y % 1 == 0).all() and y.abs().max() < 2**53 else y
    table = table[kept]
    table = pd.DataFrame(
        {name: y if name == label else typed(column) for name, column in table.items()}, index=table.index
    )

    choice = _FeatureChoice(by_gene, drop_chromosomes, keep_controls, kept_ids, requested_ids)
    drop_masks: Sequence[np.ndarray | None] = [None] * len(sources)
    if drop is not None:
        drop_masks = candidates.mask_listed_features(drop, [source.droppable_ids for source in sources])
    kept_by_source = np.split(kept, np.cumsum([len(source.table) for source in sources])[:-1])
    frames, annotated = zip(*map(choice.apply, sources, kept_by_source, annotations, drop_masks), strict=True)
    if len(paths) > 1:
        values, ids = merge_values([*frames], names)
        X = pd.DataFrame(values, index=table.index, columns=ids, copy=False)
    elif isinstance(X := frames[0], LazyMatrix):
        X = replace(X, index=table.index)
    else:
        X.index = table.index
    features = next((known for known in annotated if known is not None), None)
    if features is not None and len(paths) > 1:
        features = align_annotation(features, X.columns)
    files = tuple(dict.fromkeys(path.absolute() for path in (*paths, *sheet_paths, *annotations) if path))
    return Dataset(X, y, table, features=features, groups=find_groups(table, label), files=files)
