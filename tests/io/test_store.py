import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import gpusel
from gpusel.cli import app
from gpusel.core.device import Device
from gpusel.core.lazy import LazyMatrix
from gpusel.io import conversion, disk, reader
from samples import assert_same_study

FORMAT_1 = Path(__file__).parent / "data/format_1.zarr"


@pytest.fixture
def small_pieces(monkeypatch):
    """Many chunks, and a store that stays on disk."""
    monkeypatch.setattr(disk, "PIECE_BYTES", 5000)
    monkeypatch.setattr(disk, "CROSSWISE_BYTES", 9000)
    monkeypatch.setattr(reader, "LOADED_BYTES", 0)


@pytest.fixture
def files(tmp_path, small_pieces):
    data = gpusel.simulate(30, 200)
    data.X.mask(np.random.default_rng(0).random((30, 200)) < 0.02).T.to_csv(tmp_path / "m.csv")
    data.samples[:1:-1].to_csv(tmp_path / "s.csv")
    return tmp_path / "m.csv", gpusel.convert(tmp_path / "m.csv", tmp_path / "m.zarr"), tmp_path / "s.csv"


def assert_same_data(found, expected):
    np.testing.assert_array_equal(found.X.to_numpy(), expected.X)
    assert found.X.index.equals(expected.X.index)
    assert found.X.columns.equals(expected.X.columns)
    pd.testing.assert_frame_equal(found.samples, expected.samples)
    assert (found.features is expected.features is None) or found.features.equals(expected.features)


def test_format_1_opens():
    data = gpusel.read(FORMAT_1, label="status")
    assert (data.X.index.tolist(), data.X.columns.tolist()) == (["s1", "s2", "s10"], ["01005", "NA"])
    np.testing.assert_array_equal(data.X, [[1, 4], [2.5, np.nan], [0, 0.6]])
    assert (data.y.tolist(), data.features["gene"].tolist()) == (
        ["control", "case", "case"],
        ["TP53", "SEPT9"],
    )


def test_zarr_itself_reads_the_store(files):
    group, expected = zarr.open_group(files[1], mode="r"), gpusel.read(files[0]).X
    assert group["X"].nchunks > 5
    np.testing.assert_array_equal(group["X"][:], expected)
    assert group["feature_ids"][:].tolist() == expected.columns.tolist()


WRITERS = {
    "columns.csv.gz": lambda X, path: X.T.to_csv(path, sep=";", decimal=","),
    "rows.tsv": lambda X, path: X.to_csv(path, sep="\t"),
    "rows.npy": lambda X, path: np.save(path, X.to_numpy()),
    "columns.npy": lambda X, path: np.save(path, X.to_numpy().T),
    "dense.h5ad": lambda X, path: anndata.AnnData(X).write_h5ad(path),
    "book.xlsx": lambda X, path: X.T.to_excel(path, engine="xlsxwriter"),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("settled", [False, True])
def test_a_store_reads_as_its_original(name, settled, tmp_path, small_pieces):
    data, matrix, sheet = gpusel.simulate(12, 150), tmp_path / name, tmp_path / "s.csv"
    X = data.X.set_axis(data.X.index.astype(object)).set_axis(data.X.columns.astype(object), axis=1)
    WRITERS[name](X, matrix)
    data.samples.to_csv(sheet)
    store = gpusel.convert(matrix, tmp_path / "m.zarr", sheet if settled else None)
    assert_same_data(gpusel.read(store, sheet, "label"), gpusel.read(matrix, sheet, "label"))


@pytest.mark.parametrize(
    "name",
    [
        "geo/GSE158089_test_series_matrix.txt",
        "illumina/GSE110554_signals_test.txt",
        "illumina/SampleMethFinalReport.txt",
        "other/test.gct",
        "r/ALL_matrix.rds",
    ],
)
def test_public_files_convert(name, public_data, tmp_path):
    path = public_data / "formats" / name
    assert_same_data(gpusel.read(gpusel.convert(path, tmp_path / "m.zarr")), gpusel.read(path))


@given(st.data())
def test_any_rows_and_columns_are_read(tmp_path_factory, data):
    values, path = np.arange(7 * 40.0).reshape(7, 40), tmp_path_factory.mktemp("raw") / "values"
    path.write_bytes(b"head" + values.tobytes())
    array = disk.DiskArray.of(disk.Raw(path, values.shape, values.dtype, data.draw(st.integers(1, 8)), 4))
    array, values = (array.T, values.T) if data.draw(st.booleans()) else (array, values)
    rows, columns = (data.draw(st.lists(st.integers(0, n - 1), min_size=1)) for n in values.shape)
    np.testing.assert_array_equal(array.rows(rows)[:, columns], values[np.ix_(rows, columns)])


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "lasso"}, {"preprocess": "max-sample-missing:0.03,impute-knn,quantile"}],
    ids=str,
)
def test_a_study_streams_to_the_same_result(files, options, device):
    stored, loaded = (gpusel.read(matrix, files[2], "label") for matrix in (files[1], files[0]))
    assert isinstance(stored.X, LazyMatrix)
    options = {**options, "cv": 3, "inner_cv": 2, "max_size": 5}
    found = gpusel.discover(stored.X, stored.y, device=device, **options)
    assert_same_study(found, gpusel.discover(loaded.X, loaded.y, **options))


def test_quantiles_are_refused_if_they_cannot_fit(files, monkeypatch):
    data = gpusel.read(files[1], files[2], "label")
    monkeypatch.setattr(Device, "free_bytes", lambda self: 50_000)
    with pytest.raises(gpusel.InputError, match="cannot stream"):
        gpusel.rank(data.X, data.y, preprocess="quantile", device="cpu")


def test_every_command_takes_the_store(files, tmp_path):
    def command(*args):
        result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
        assert result.exit_code == 0
        return result.stdout

    matrix, store, labels = files[0], tmp_path / "new.zarr", ("--samples", files[2], "--label", "label")
    command("convert", matrix, store)
    assert command("rank", store, *labels) == command("rank", matrix, *labels)
    command("run", store, *labels, "--out", tmp_path / "out")
    assert command("predict", tmp_path / "out", store) == command("predict", tmp_path / "out", matrix)


@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:-8])])
@pytest.mark.parametrize("part", ["X/c/0/2", "feature_ids/c/0", "zarr.json"])
def test_a_damaged_store_is_refused(files, harm, part):
    harm(files[1] / part)
    with pytest.raises(gpusel.InputError, match="convert it again"):
        gpusel.read(files[1])


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")], ids=repr)
def test_a_failed_conversion_leaves_the_earlier_store(files, tmp_path, monkeypatch, failure):
    def fail(*args):
        raise failure

    before = sorted(tmp_path.rglob("*"))
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(gpusel.InputError if isinstance(failure, OSError) else KeyboardInterrupt):
        gpusel.convert(FORMAT_1, files[1], overwrite=True)
    assert sorted(tmp_path.rglob("*")) == before
    assert_same_data(gpusel.read(files[1]), gpusel.read(files[0]))


def test_what_a_killed_conversion_leaves_is_no_store(tmp_path, small_pieces, monkeypatch):
    def blocks(grid, axis):
        yield np.ones((30, 100))
        assert not (tmp_path / "m.zarr").exists()
        shutil.copytree(next(tmp_path.glob("m.zarr.partial-*/new")), tmp_path / "left.zarr")
        yield np.ones((30, 100))

    monkeypatch.setattr(conversion, "_column_blocks", blocks)
    np.save(tmp_path / "m.npy", np.ones((30, 200)))
    gpusel.convert(tmp_path / "m.npy", tmp_path / "m.zarr")
    with pytest.raises(gpusel.InputError, match="not a finished store"):
        gpusel.read(tmp_path / "left.zarr")


def test_only_a_store_is_replaced_and_only_if_asked(files, tmp_path):
    with pytest.raises(gpusel.InputError, match="already holds a store"):
        gpusel.convert(files[0], files[1])
    with pytest.raises(gpusel.InputError, match="never replaced"):
        gpusel.convert(files[0], tmp_path, overwrite=True)
    opened = gpusel.read(files[1]).X
    gpusel.convert(FORMAT_1, files[1], overwrite=True)
    with pytest.raises(gpusel.InputError, match="replaced or moved"):
        opened.to_numpy()


def flip_first_bit(path):
    content = bytearray(path.read_bytes())
    content[0] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("loaded_bytes", [0, 10**9])
@pytest.mark.parametrize(
    "damage", [flip_first_bit, lambda path: shutil.copyfile(path.with_name("1"), path)], ids=["bit", "swap"]
)
def test_a_chunk_with_wrong_bytes_is_refused(files, damage, loaded_bytes, monkeypatch):
    monkeypatch.setattr(reader, "LOADED_BYTES", loaded_bytes)
    gpusel.read(files[1]).X.to_numpy()
    damage(files[1] / "X/c/0/2")
    with pytest.raises(gpusel.InputError, match="X/c/0/2 does not match its checksum"):
        gpusel.read(files[1]).X.to_numpy()


def test_format_1_is_verified_as_a_whole(tmp_path):
    store = shutil.copytree(FORMAT_1, tmp_path / "m.zarr")
    flip_first_bit(store / "X/c/0/0")
    with pytest.raises(gpusel.InputError, match="does not match its checksum"):
        gpusel.read(store)


def test_a_user_s_file_inside_a_store_is_never_removed(files):
    (files[1] / "X/notes.txt").write_text("user data")
    with pytest.raises(gpusel.InputError, match=r"'X/notes\.txt' besides the store"):
        gpusel.convert(files[0], files[1], overwrite=True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("function", ["os.fsync", "os.rename"])
def test_sigterm_leaves_only_the_earlier_store(function, files, tmp_path):
    code = (
        "import os, signal, sys, gpusel\n"
        f"original = {function}\n"
        "def terminate_after_call(*arguments):\n"
        f"    {function} = original\n"
        "    original(*arguments)\n"
        "    signal.raise_signal(signal.SIGTERM)\n"
        f"{function} = terminate_after_call\n"
        "gpusel.convert(*sys.argv[1:], overwrite=True)"
    )
    expected = sorted(tmp_path.rglob("*"))
    assert subprocess.run([sys.executable, "-c", code, FORMAT_1, files[1]]).returncode == -signal.SIGTERM
    assert sorted(tmp_path.rglob("*")) == expected
    assert_same_data(gpusel.read(files[1]), gpusel.read(files[0]))
