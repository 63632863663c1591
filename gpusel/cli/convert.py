"""`gpusel convert`."""

from pathlib import Path
from typing import Annotated

import typer

import gpusel
from gpusel.cli.options import DetectionP, SamplesIn
from gpusel.cli.terminal import emit, reporting


def convert(
    matrix: Annotated[Path, typer.Argument(metavar="MATRIX", help="Any matrix that rank and run take.")],
    out: Annotated[Path, typer.Argument(metavar="OUT.zarr", help="The store to write: a new folder.")],
    samples: Annotated[
        Path | None,
        typer.Option(
            metavar="SHEET", help="Only to settle which way round the matrix lies; it is not stored."
        ),
    ] = None,
    samples_in: SamplesIn = None,
    detection_p: DetectionP = 0.01,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier store.")] = False,
) -> None:
    """Stream a matrix into a Zarr store, which opens quickly and need not fit in memory."""
    with reporting():
        gpusel.convert(
            matrix, out, samples, samples_in=samples_in, detection_p=detection_p, overwrite=overwrite
        )
        emit(f"The store is in {out}")
