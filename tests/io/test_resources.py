"""Reading with too little memory, and in a forked process."""

import gzip
import multiprocessing
import sys

import h5py
import numpy as np
import polars as pl
import pytest

import gpusel
from gpusel.io import builder, delimited, files, formats

VALUES = np.random.default_rng(0).random((400, 6)).round(3)
TABLE = pl.DataFrame(VALUES, list("abcdef")).insert_column(0, pl.Series("id", [f"g{i}" for i in range(400)]))
WRITERS = {
    "m.csv": TABLE.write_csv,
    "m.csv.gz": lambda path: path.write_bytes(gzip.compress(TABLE.write_csv().encode())),
    "m.parquet": TABLE.write_parquet,
    "m.npy": lambda path: np.save(path, VALUES.T),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_matrix_larger_than_memory_points_to_convert(name, tmp_path, monkeypatch):
    WRITERS[name](path := tmp_path / name)
    monkeypatch.setattr(files, "free_memory", lambda: VALUES.nbytes - 1)
    with pytest.raises(gpusel.InputError, match=r"does not fit in memory.*gpusel convert"):
        gpusel.read(path)
    monkeypatch.setattr(files, "free_memory", lambda: VALUES.nbytes)
    np.testing.assert_array_equal(gpusel.read(path).X, VALUES.T)


@pytest.mark.parametrize("name", ["m.csv", "m.csv.gz"])
def test_large_text_is_refused_before_it_is_parsed(name, tmp_path, monkeypatch):
    WRITERS[name](path := tmp_path / name)
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 1000)
    monkeypatch.setattr(files, "free_memory", lambda: 5000)
    monkeypatch.delattr(builder.GridBuilder, "add")
    with pytest.raises(gpusel.InputError, match="gpusel convert"):
        gpusel.read(path)


def test_a_small_file_that_declares_a_huge_matrix_is_refused(tmp_path, monkeypatch):
    with h5py.File(path := tmp_path / "m.h5ad", "w") as file:
        file.create_dataset("X", (30_000, 500_000), "f4", chunks=(100, 100))
    monkeypatch.setattr(files, "free_memory", lambda: 10**9)
    with pytest.raises(gpusel.InputError, match="needs at least 60 GB more, and 1 GB"):
        gpusel.read(path)


def test_a_failed_allocation_is_an_input_error(saved, monkeypatch):
    monkeypatch.setattr(formats, "read_table", lambda *arguments: np.empty(1 << 58))
    with pytest.raises(gpusel.InputError, match="gpusel convert"):
        gpusel.read(saved("id,a\ng,1\n", "m.csv"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_reading_in_a_forked_child_fails_at_once_with_the_remedy(tmp_path):
    TABLE.write_csv(path := tmp_path / "m.csv")
    gpusel.read(path)
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(gpusel.InputError, match="spawn"):
        pool.apply_async(gpusel.read, [path]).get(timeout=60)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(gpusel.read, [path]).get(timeout=120).X, VALUES.T)
