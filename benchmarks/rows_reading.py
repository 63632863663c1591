"""Reading W from text, either way round."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import gpusel
from timing import Race, row

SHAPE = 158, 485_577
PEER_COLUMNS = 10_000


@cache
def folder():
    return tempfile.TemporaryDirectory(prefix="gpusel-reading-")


def write_csv(X, path, samples_in):
    """Six decimals, as arrays are published."""
    if samples_in == "columns":
        table = pl.DataFrame(X.to_numpy().T, schema=X.index.tolist(), orient="row")
        table.insert_column(0, pl.Series("probe", X.columns.tolist())).write_csv(path, float_precision=6)
        return
    with path.open("w") as file:
        file.write(",".join(["sample", *X.columns]) + "\n")
        for sample, values in zip(X.index, X.to_numpy(), strict=True):
            line = pl.DataFrame(values).write_csv(
                include_header=False, line_terminator=",", float_precision=6
            )
            file.write(f"{sample},{line[:-1]}\n")


def write_files(where, samples_in):
    data = gpusel.simulate(*SHAPE)
    matrix, sheet = Path(where, f"{samples_in}.csv"), Path(where, "samples.csv")
    write_csv(data.X, matrix, samples_in)
    data.samples.to_csv(sheet)
    return matrix, sheet, data.X


@row("Read W from a CSV, samples in rows", 2, "rows")
@row("Read W from a CSV, samples in columns", 2, "columns")
def reading(samples_in):
    matrix, sheet, X = write_files(folder().name, samples_in)
    for_peer, scale = matrix, 1
    if samples_in == "rows":
        # pandas is slow on so many columns, so it gets a share of them.
        for_peer, scale = matrix.with_name("narrow.csv"), SHAPE[1] / PEER_COLUMNS
        write_csv(X.iloc[:, :PEER_COLUMNS], for_peer, samples_in)

    def agree(ours, theirs):
        theirs = theirs if samples_in == "rows" else theirs.T
        ours = ours.iloc[:, : theirs.shape[1]]
        same_ids = ours.index.equals(theirs.index) and ours.columns.equals(theirs.columns)
        return same_ids and np.allclose(ours.to_numpy(), theirs.to_numpy(), rtol=1e-6, atol=0)

    peers = {"pandas": lambda: pd.read_csv(for_peer, index_col=0)}
    return Race(lambda: gpusel.read(matrix, sheet, "label").X, peers, agree, scale)
