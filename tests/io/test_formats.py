import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import rdata
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from gpusel.core.errors import InputError
from gpusel.io import files, frames, grid
from gpusel.io.conversion import convert
from gpusel.io.reader import read

VALUES = np.array([[1, 4], [2.5, np.nan], [0, 0.6]])
SAMPLES, FEATURES = ["s1", "s2", "s10"], ["01005", "g2"]
TABLE = pd.DataFrame(VALUES.T, pd.Index(FEATURES, dtype=object), pd.Index(SAMPLES, dtype=object))


def check(data):
    assert (data.X.index.tolist(), data.X.columns.tolist()) == (SAMPLES, FEATURES)
    assert data.y.tolist() == ["control", "case", "case"]
    np.testing.assert_array_equal(data.X, VALUES)


def series(characteristics, table='"01005"\t1\t2.5\t0\n"g2"\t4\tnull\t0.6\n!series_matrix_table_end\n'):
    lines = "".join(
        "!Sample_characteristics_ch1" + "".join(f'\t"{cell}"' for cell in row) + "\n"
        for row in characteristics
    )
    ids = '\t"s1"\t"s2"\t"s10"\n'
    return (
        f'!Series_title\t"x"\n\n!Sample_title\t"A"\t"B"\t"C"\n!Sample_geo_accession{ids}{lines}'
        f'!series_matrix_table_begin\n"ID_REF"{ids}{table}'
    )


SHIFTED = [["age: 3", "status: case", "age: 5"], ["status: control", "", "Status: case"]]


def test_geo_characteristics_are_read_by_key(load):
    data = load(series(SHIFTED), None)
    check(data)
    np.testing.assert_array_equal(data.samples["age"], [3, np.nan, 5])


@given(
    st.lists(
        st.dictionaries(st.sampled_from("xyz"), st.sampled_from(["a", "b: c", "d,e"])), min_size=3, max_size=3
    )
)
def test_any_characteristics_reach_their_samples(tmp_path_factory, samples):
    cells = [[f"{key}: {value}" for key, value in own.items()] + [""] * (3 - len(own)) for own in samples]
    path = tmp_path_factory.getbasetemp() / "series.txt"
    path.write_text(series(zip(*cells, strict=True)))
    sheet = read(path).samples.filter(list("xyz"))
    assert [row.dropna().to_dict() for _, row in sheet.iterrows()] == samples


def test_a_series_is_a_sheet_and_its_titles_are_ids(load):
    assert load("id,C,A,B\ng,1,2,3\n", series(SHIFTED)).y.to_dict() == {
        "C": "case",
        "A": "control",
        "B": "case",
    }
    assert load(series(SHIFTED), "name,arm\nC,x\nA,y\n", "arm").y.to_dict() == {"s1": "y", "s10": "x"}


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (series(SHIFTED, "!series_matrix_table_end\n"), "supplementary files"),
        (series(SHIFTED, '"g"\t1\t2\t3\n'), "truncated"),
        (series(SHIFTED)[:70], "truncated"),
        ("#1.2\n2\t3\nName\tDescription\ts1\ts2\ts10\ng\tna\t1\t2\t3\n", "promises 2 rows"),
        ("id,a Methylated,a Unmethylated,b Methylated\ncg1,1,2,3\n", "sample 'b'"),
    ],
)
def test_incomplete_files(matrix, message, load):
    with pytest.raises(InputError, match=message):
        load(matrix, None, None)


def test_gct(load):
    check(load("#1.2\n2\t3\nName\tDescription\ts1\ts2\ts10\n01005\t7\t1\t2.5\t0\ng2\t8\t4\t\t0.6\n"))
    rows = "id\ts1\ts2\ts10\nstatus\tcontrol\tcase\tcase\nage\t1\t2\t3\n01005\t1\t2.5\t0\ng2\t4\tNA\t0.6\n"
    check(load("#1.3\n2\t3\t0\t2\n" + rows, None))


@pytest.mark.parametrize(
    "matrix",
    [
        "ID_REF,a,Detection Pval,b,Detection Pval\ncg1,0.25,0,0.5,0.02\n",
        "ID_REF,a.Signal_A,a.Signal_B,a.Detection.Pval,b.Signal_B,b.Signal_A,b.Detection.Pval\ncg1,30,10,0,5,5,0.02\n",
        "TargetID,ProbeID_A,a.AVG_Beta,a.Intensity,a.Detection Pval,b.AVG_Beta,b.Detection Pval,CHR\n"
        "cg1,123,0.25,900,0.001,0.5,0.02,1\n",
    ],
)
def test_betas_that_fail_detection_are_missing(matrix, load):
    np.testing.assert_array_equal(load(matrix, None, None).X.loc[["a", "b"]], [[0.25], [np.nan]])
    assert load(matrix, None, None, detection_p=0.05).X["cg1"].to_dict() == {"a": 0.25, "b": 0.5}


def test_expression_that_fails_detection_stays(load):
    X = load("ID_REF,a,Detection Pval,b,Detection Pval\nILMN_1,7.5,0.9,8,0\n", None, None).X
    assert X["ILMN_1"].to_dict() == {"a": 7.5, "b": 8}


def test_parquet(load, tmp_path):
    path = tmp_path / "m[1].parquet"
    columns = dict(zip(SAMPLES, VALUES, strict=True))
    pl.DataFrame({"probe": FEATURES, **columns}).write_parquet(path)
    check(load(path))
    as_pandas = {"pandas": '{"index_columns": ["__index_level_0__"]}'}
    pl.DataFrame({**columns, "__index_level_0__": FEATURES}).write_parquet(path, metadata=as_pandas)
    check(load(path))


@pytest.mark.parametrize(
    ("name", "ids", "expected"),
    [
        ("probe", range(1, 3), ["1", "2"]),
        ("probe", range(2), ["0", "1"]),
        (None, range(20, 0, -10), ["20", "10"]),
        (None, range(2), [0, 1]),
        (None, range(1, 9), [0, 1]),
    ],
    ids=["named", "named from zero", "unnamed", "the default", "stale"],
)
def test_parquet_keeps_an_index_that_pandas_stored_as_a_range(name, ids, expected, load, tmp_path):
    index = {"kind": "range", "name": name, "start": ids.start, "stop": ids.stop, "step": ids.step}
    table = pl.DataFrame(dict(zip(SAMPLES, VALUES, strict=True)))
    table.write_parquet(tmp_path / "m.parquet", metadata={"pandas": json.dumps({"index_columns": [index]})})
    data = load(tmp_path / "m.parquet")
    assert data.X.columns.tolist() == expected
    np.testing.assert_array_equal(data.X, VALUES)


def test_parquet_names_a_column_of_lists(load, tmp_path):
    columns = {"probe": FEATURES, "genes": [["A"], ["B", "C"]], **dict(zip(SAMPLES, VALUES, strict=True))}
    pl.DataFrame(columns).write_parquet(tmp_path / "m.parquet")
    with pytest.raises(InputError, match="'genes' holds several values"):
        load(tmp_path / "m.parquet")


def test_parquet_gives_values_that_can_be_changed(load, tmp_path):
    columns = {"s1": [1, 4], "s2": ["2.5", "NA"], "s10": [0.0, 0.6]}
    pl.DataFrame({"probe": FEATURES, **columns}).write_parquet(path := tmp_path / "m.parquet")
    check(data := load(path))
    data.X.iloc[0, 0] = 7
    assert data.X.iloc[0].tolist() == [7, 4]


def test_parquet_names_an_infinite_value(load, tmp_path):
    columns = dict(zip(SAMPLES, np.where(VALUES == 2.5, np.inf, VALUES), strict=True))
    pl.DataFrame({"probe": FEATURES, **columns}).write_parquet(path := tmp_path / "m.parquet")
    with pytest.raises(InputError, match="row '01005', column 's2' is infinite"):
        load(path)


@pytest.fixture
def large_tables(monkeypatch):
    """Every table counts as large, and is read two columns at a time."""
    monkeypatch.setattr(grid, "FLOAT64_VALUES", 1)
    monkeypatch.setattr(frames, "BATCH_VALUES", 4)


@pytest.mark.parametrize("through_store", [False, True])
def test_a_large_parquet_table_is_read_in_batches(through_store, large_tables, load, tmp_path):
    columns = {"s1": [1, 4], "s2": ["2.5", "NA"], "s10": [0.0, 0.6], "__index_level_0__": FEATURES}
    as_pandas = {"pandas": '{"index_columns": ["__index_level_0__"]}'}
    pl.DataFrame(columns).write_parquet(path := tmp_path / "m.parquet", metadata=as_pandas)
    X = load(convert(path, tmp_path / "m.zarr") if through_store else path).X
    assert (X.index.tolist(), X.columns.tolist()) == (SAMPLES, FEATURES)
    np.testing.assert_array_equal(X.to_numpy(), VALUES.astype(np.float32), strict=True)


def test_a_large_parquet_table_can_be_the_annotation(large_tables, load, tmp_path):
    columns = {"chr": [17, 2], "gene": ["TP53", "ALK"], "__index_level_0__": ["01005", "NA"]}
    as_pandas = {"pandas": '{"index_columns": ["__index_level_0__"]}'}
    pl.DataFrame(columns).write_parquet(path := tmp_path / "a.parquet", metadata=as_pandas)
    assert load(annotation=path).features.to_numpy().tolist() == [["TP53", "17"], ["ALK", "2"]]


def test_npy_follows_the_order_of_the_sheet(load, tmp_path, caplog):
    for values in (VALUES, VALUES.T):
        np.save(tmp_path / "m.npy", values)
        data = load(tmp_path / "m.npy", "id,status\ns1,a\ns2,b\ns10,b\n")
        np.testing.assert_array_equal(data.X.loc[SAMPLES], VALUES)
    assert "in the order of" in caplog.text
    with pytest.raises(InputError, match="every sample"):
        load(tmp_path / "m.npy", "id,status\ns1,a\n")


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_h5ad(store, load, tmp_path):
    anndata = pytest.importorskip("anndata")
    # With pandas 3 and an older AnnData, only these settings can write text.
    with (
        anndata.settings.override(allow_write_nullable_strings=True),
        pd.option_context("mode.string_storage", "python"),
    ):
        obs = pd.DataFrame({"status": ["control", "case", "case"], "age": pd.array([1, None, 3])}, SAMPLES)
        var = pd.DataFrame({"gene_symbols": ["TP53", "MYC"]}, FEATURES)
        anndata.AnnData(store(VALUES), obs, var).write_h5ad(tmp_path / "m.h5ad")
    data = load(tmp_path / "m.h5ad", None)
    check(data)
    assert data.features["gene"].tolist() == ["TP53", "MYC"]
    np.testing.assert_array_equal(data.samples["age"], [1, np.nan, 3])


def test_rds_data_frames(load, tmp_path):
    rdata.write_rds(tmp_path / "m.rds", TABLE)
    rdata.write_rds(
        tmp_path / "s.rds",
        pd.DataFrame({"status": pd.Categorical(["control", "case", "case"])}, TABLE.columns),
    )
    check(load(tmp_path / "m.rds", tmp_path / "s.rds"))


def test_one_workbook_with_a_matrix_and_a_sheet(load, tmp_path, monkeypatch):
    path = tmp_path / "m.xlsx"
    tables = [
        [["id", "status"], ["s10", "case"], ["s1", "control"], ["s2", "case"]],
        [["Table S1; values, raw"], [], ["probe", *SAMPLES], ["01005", 1, 2.5, 0], ["g2", 4, None, 0.6]],
    ]
    with xlsxwriter.Workbook(path) as book:
        for rows in tables:
            sheet = book.add_worksheet()
            for at, row in enumerate(rows):
                sheet.write_row(at + 1, 1, row)
    check(load(path, path))
    monkeypatch.setattr(files, "MOST_UNPACKED", 100)
    with pytest.raises(InputError, match="limit"):
        load(path, path)


@pytest.mark.parametrize("suffix", ["parquet", "npy", "h5ad", "rds", "xlsx"])
@pytest.mark.parametrize("content", [b"", b"probe,s1\ng,1\n"])
def test_files_that_are_not_what_they_say(suffix, content, load, saved):
    with pytest.raises(InputError, match=rf"m\.{suffix}"):
        load(saved(content, f"m.{suffix}"))
