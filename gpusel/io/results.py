"""Writing tables and result folders."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpusel.core.cleanup import ensure_cleanup
from gpusel.core.errors import InputError, some
from gpusel.core.progress import notice
from gpusel.io.forking import check_fork_safety
from gpusel.io.manifest import MANIFEST, SUMMARY, build_manifest, find_owned_files

CHECKPOINT_NAME = re.compile(r"[0-9a-f]{32}\..+\.npz")

# What a spreadsheet would run as a formula. A lone sign or a signed number is harmless.
FORMULA = r"^(?:[=@\t\r]|[+-].*[^\d.])"


def as_tsv(table: pd.DataFrame) -> bytes:
    """The table with its index. Text that would run as a formula gets a leading apostrophe."""
    import polars as pl

    check_fork_safety()
    columns = []
    for name, column in table.reset_index().items():
        name = re.sub(FORMULA, r"'\g<0>", str(name))
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
            columns.append(pl.Series(name, column.to_numpy(), nan_to_null=True))
        else:
            columns.append(
                pl.Series(name, list(map(str, column.tolist())), pl.String).str.replace(FORMULA, "'$0")
            )
    return pl.DataFrame(columns).write_csv(separator="\t", null_value="NA").encode()


def check_destination(output_directory: Path, overwrite: bool, file_names: Iterable[str] = ()) -> set[str]:
    """Check that `file_names` can be written, and return the names of the previous result's files."""
    absolute_path = output_directory.absolute()
    existing = next(path for path in (absolute_path, *absolute_path.parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise InputError(f"Cannot write to {output_directory}: {existing} is not a writable folder.")
    owned_names = find_owned_files(output_directory)
    if owned_names - {MANIFEST} and not overwrite:
        raise InputError(
            f"{output_directory} already holds a result. Choose another folder, or ask to overwrite it "
            "(--overwrite, or overwrite=True)."
        )
    new_names = sorted({*file_names, SUMMARY, MANIFEST} - owned_names)
    if conflicts := [name for name in new_names if os.path.lexists(output_directory / name)]:
        raise InputError(
            f"{output_directory} already has {some(conflicts)}, which this result would replace. gpusel "
            "replaces only unmodified files that an earlier result lists as its own, even with --overwrite. "
            "Move or delete them, or choose another output directory."
        )
    return owned_names


def check_holds_no_study(folder: Path) -> None:
    """Predictions have a summary too, and must never be taken for a newer result that replaces a study."""
    has_study_files = all((folder / name).exists() for name in (SUMMARY, "panel.json", "curves.tsv"))
    if has_study_files or "panel.json" in find_owned_files(folder):
        raise InputError(f"{folder} holds a study, which predictions never replace. Choose another folder.")


def write_whole(output_directory: Path, contents: dict[str, bytes | None]) -> None:
    """Stage all files before renaming any, so that a full disk changes nothing. None removes a file.

    The last file is absent while the others are renamed: a directory that has it is complete.
    """
    staging_directory = output_directory / f".writing-{secrets.token_hex(8)}"
    try:
        with ensure_cleanup(partial(shutil.rmtree, staging_directory, ignore_errors=True)):
            staging_directory.mkdir(parents=True)
            for name, content in contents.items():
                if content is not None:
                    with (staging_directory / name).open("wb") as file:
                        file.write(content)
                        file.flush()
                        os.fsync(file.fileno())
            (output_directory / [*contents][-1]).unlink(missing_ok=True)
            for name, content in contents.items():
                if content is None:
                    (output_directory / name).unlink(missing_ok=True)
                else:
                    (staging_directory / name).replace(output_directory / name)
    except OSError as error:
        raise InputError(
            f"Cannot write to {output_directory}: {error.strerror}. Free space, or choose another folder."
        ) from error


def write_result(
    output_directory: Path, summary: dict[str, Any], files: Mapping[str, bytes | None], overwrite: bool
) -> None:
    """Write `summary`, the `files` that are not None and their manifest, in place of the previous result."""
    contents = {name: content for name, content in files.items() if content is not None}
    contents[SUMMARY] = (json.dumps(summary, indent=2, allow_nan=False) + "\n").encode()
    stale_names = check_destination(output_directory, overwrite, contents) - {*contents, MANIFEST}
    write_whole(
        output_directory, {**dict.fromkeys(stale_names), MANIFEST: build_manifest(contents), **contents}
    )
    if foreign_names := [name for name in files.keys() - contents if (output_directory / name).exists()]:
        notice(
            f"In {output_directory}, {some(sorted(foreign_names))} are kept, but are not from this result."
        )


def remove_checkpoints(checkpoint_directory: Path) -> None:
    """Remove the checkpoint files, and the directory unless it holds other files."""
    with suppress(OSError):
        for path in list(checkpoint_directory.iterdir()):
            if CHECKPOINT_NAME.fullmatch(path.name):
                path.unlink()
            elif path.name.startswith(".writing-"):
                shutil.rmtree(path)
        checkpoint_directory.rmdir()
