"""Files of each format as other programs write them, and formats that gpusel does not read."""

import gzip
import io
import json
import pickle
import tarfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
import rdata
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from gpusel.core.errors import InputError
from gpusel.io import grid
from gpusel.io.formats import read_sheet
from gpusel.io.reader import read

DATA = Path(__file__).parent / "data"
MATRIX = "id,s1,s2,s3\nP1,1,2,3\nP2,4,5,6\nP3,7,8,9\n"


def build_series(cells, line_end="\n"):
    ids = '\t"s1"\t"s2"\t"s3"'
    lines = [
        '!Series_title\t"5 µg at 37°C"',
        f"!Sample_geo_accession{ids}",
        "!Sample_characteristics_ch1" + "".join(f'\t"status: {cell}"' for cell in cells),
        "!series_matrix_table_begin",
        f'"ID_REF"{ids}',
        '"5"UTR"\t1\t2\t3',
        '"b"\t4\t5\t6',
        "!series_matrix_table_end",
    ]
    return line_end.join([*lines, ""])


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("cell", "expected"),
    [('b 5"', 'b 5"'), ('"b', '"b'), ('a ""b""', 'a "b"'), ("b\r", "b"), ("b\rc", "b c"), ("b\tc", "b\tc")],
)
def test_a_geo_cell_never_shifts_other_labels(cell, expected, line_end, saved):
    data = read(saved(build_series(["a", cell, "z"], line_end).encode("latin-1"), "m.txt"), label="status")
    assert data.y.to_dict() == {"s1": "a", "s2": expected, "s3": "z"}
    assert data.X.columns.tolist() == ['5"UTR', "b"]


def test_a_geo_file_may_have_only_carriage_returns(saved):
    assert read(saved(build_series("abc", "\r"), "m.txt"), label="status").y.tolist() == list("abc")


@pytest.mark.parametrize(
    ("cell", "message"), [("b\nc", "line 3 ends within"), ('b"\t"status: c', "more cells")]
)
def test_broken_geo_cells_are_refused(cell, message, saved):
    with pytest.raises(InputError, match=message):
        read(saved(build_series(["a", cell, "z"]), "m.txt"), label="status")


@given(
    titles=st.lists(st.text("a\"', \r", max_size=6), min_size=3, max_size=3),
    preamble=st.sampled_from(["^PLATFORM = GPL1\n!platform_table_begin\n", "#ID = probe\n#TITLE = name\n"]),
)
def test_quotes_in_a_geo_platform_never_move_a_gene(tmp_path_factory, titles, preamble):
    directory = tmp_path_factory.getbasetemp()
    rows = "".join(f"P{index}\t{title}\tG{index}\n" for index, title in enumerate(titles, 1))
    (directory / "gpl.txt").write_bytes(f"{preamble}ID\tTITLE\tGENE_SYMBOL\n{rows}".encode())
    (directory / "gpl_matrix.csv").write_text(MATRIX)
    data = read(directory / "gpl_matrix.csv", annotation=directory / "gpl.txt")
    assert data.features["gene"].tolist() == ["G1", "G2", "G3"]


@pytest.mark.parametrize("name", ["genesUniq", "geneNames", "feature_name", "pr_gene_symbol"])
def test_gene_columns_are_found(name, saved):
    rows = "".join(f"chr1\t1\tP{index}\tx\tG{index};G{index}\n" for index in (1, 2, 3))
    annotation = saved(f"CpG_chrm\tCpG_beg\tprobeID\talias_symbol\t{name}\n{rows}", "a.tsv")
    assert read(saved(MATRIX, "m.csv"), annotation=annotation).features["gene"].tolist() == ["G1", "G2", "G3"]


def test_gct_metadata_of_minus_666_is_missing(saved):
    rows = "status\t-666\ta\tb\t-666\ndose\t-666\t1\t-666.0\t3\n5720\tPSME1\t1\t-666\t3\n466\t-666\t4\t5\t6\n"
    data = read(saved("#1.3\n2\t3\t1\t2\nid\tpr_gene_symbol\ts1\ts2\ts3\n" + rows, "m.gct"), label="status")
    assert data.y.to_dict() == {"s1": "a", "s2": "b"}
    np.testing.assert_array_equal(data.samples["dose"], [1, np.nan])
    assert data.features["gene"].tolist() == ["PSME1", None]
    assert data.X["5720"].tolist() == [1, -666]


def test_cls_codes_out_of_order_are_ambiguous(saved):
    with pytest.raises(InputError, match=r"GenePattern reads 1 as 'normal'.*GSEA as 'tumor'"):
        read_sheet(saved("3 2 1\n# tumor normal\n1 1 0\n", "s.cls"), None)


def write_indexed_parquet(path, columns, index):
    metadata = {"pandas": json.dumps({"index_columns": list(index)})}
    pl.DataFrame(columns | index).write_parquet(path, metadata=metadata)
    return path


@pytest.mark.parametrize("max_float64_values", [1, 1000])
@pytest.mark.parametrize(
    ("index", "expected"),
    [
        ({"mass": [302.2759, 199.25, 145.0]}, ["302.2759", "199.25", "145"]),
        ({"s0": [7, 8, 9]}, ["7", "8", "9"]),
        ({"__index_level_0__": [0.5, 1.5, 2.5]}, ["0.5", "1.5", "2.5"]),
        ({"name": ["a", "b", "c"], "charge": [1, 2, 1]}, ["a", "b", "c"]),
        ({"charge": [1, 2, 1], "name": ["a", "b", "c"]}, ["a", "b", "c"]),
        ({"peptide": ["a", "a", "b"], "charge": [1, 2, 1]}, ["a_1", "a_2", "b_1"]),
    ],
)
def test_a_pandas_index_is_never_values(index, expected, max_float64_values, tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "FLOAT64_VALUES", max_float64_values)
    columns = {"s1": [0.5, 1.5, 2.5], "s2": [3.5, 4.5, 5.5]}
    X = read(write_indexed_parquet(tmp_path / "m.parquet", columns, index)).X
    assert X.columns.tolist() == expected
    assert X.T.to_dict("list") == columns


def test_other_index_levels_describe_the_samples(tmp_path):
    index = {"sample": ["s1", "s2", "s3"], "visit": [1, 2, 1]}
    columns = {"g1": [0.5, 1.5, 2.5], "g2": [1.5, 2.5, 0.5], "status": ["a", "b", "a"]}
    data = read(write_indexed_parquet(tmp_path / "m.parquet", columns, index), label="status")
    assert data.X.columns.tolist() == ["g1", "g2"]
    assert data.samples["visit"].to_dict() == {"s1": 1, "s2": 2, "s3": 1}


def test_h5ad_with_numbered_columns(tmp_path):
    anndata = pytest.importorskip("anndata")
    if not hasattr(anndata, "WriteCompat"):
        pytest.skip("needs anndata 0.14")
    obs = pd.DataFrame({"status": ["a", "b", "a"], "age/years": [1, 2, 3]}, ["s1", "s2", "s3"])
    var = pd.DataFrame({"feature_name": ["TP53", "MYC"]}, ["E1", "E2"])
    values = np.arange(6.0).reshape(3, 2)
    anndata.AnnData(values, obs, var).write_h5ad(path := tmp_path / "m.h5ad", compat="0.14")
    with h5py.File(path) as file:
        assert file["obs"].attrs["encoding-version"] == "0.3.0"
    data = read(path, label="status")
    np.testing.assert_array_equal(data.X, values)
    assert data.samples.to_dict() == obs.to_dict()
    assert data.features["gene"].to_dict() == {"E1": "TP53", "E2": "MYC"}


def test_rds_compressed_with_zstd():
    assert read(DATA / "m_zstd.rds").X.index.tolist() == [f"S{number}" for number in range(1, 7)]


def test_rds_classes_keep_their_values():
    table = read_sheet(DATA / "sheet_addna.rds", None).table
    assert table["status"].tolist() == ["case", "ctl", "", "ctl", "case", "ctl"]
    assert table["stage"].tolist() == ["I", "", "II", "II", "I", "I"]
    assert table.loc[3, ["date", "when"]].tolist() == ["2020-02-10", "2020-01-01 00:00:04"]
    assert read_sheet(DATA / "sheet_int64.rds", None).table["Sentrix"][3] == "204259250102_R04C01"


def test_rds_with_repeated_column_names_is_refused(tmp_path):
    table = pd.DataFrame({"s1": [1.5], "s2": [2.5]})
    rdata.write_rds(path := tmp_path / "m.rds", table, compression=None)
    path.write_bytes(path.read_bytes().replace(b"s2", b"s1"))
    with pytest.raises(InputError, match="repeats the column names 's1'"):
        read(path)


def write_workbook(path, rows, merges=(), hidden_rows=()):
    with xlsxwriter.Workbook(path) as book:
        visible_sheet, hidden_sheet = book.add_worksheet(), book.add_worksheet("old")
        hidden_sheet.hide()
        for cell_range in merges:
            visible_sheet.merge_range(cell_range, "")
        for sheet, sheet_rows in ((visible_sheet, rows), (hidden_sheet, hidden_rows)):
            for index, row in enumerate(sheet_rows):
                sheet.write_row(index, 0, row)
    return path


def test_hidden_worksheets_are_not_read(tmp_path):
    old_rows = [["id", "s1", "s2"], *([f"old{index}", 0, 0] for index in range(9))]
    path = write_workbook(tmp_path / "m.xlsx", [["id", "s1", "s2"], ["g", 1, 2]], hidden_rows=old_rows)
    assert read(path).X.to_dict("list") == {"g": [1, 2]}
    with pytest.raises(InputError, match="Unhide one of the worksheets 'old'"):
        read(write_workbook(tmp_path / "hidden.xlsx", [], hidden_rows=old_rows))


def test_merged_rows_all_have_the_label(load, tmp_path):
    rows = [[], [None, "Table 1"], [None, "id", "status"], [None, "s1", "a"], [None, "s2"], [None, "s3", "b"]]
    sheet = write_workbook(tmp_path / "s.xlsx", rows, ["B2:C2", "C4:C5"])
    assert load(MATRIX, sheet).y.to_dict() == {"s1": "a", "s2": "a", "s3": "b"}


def test_merged_columns_all_have_the_label(tmp_path):
    rows = [["Table 1"], ["id", "s1", "s2", "s3"], ["status", "a", None, "b"], ["g", 1, 2, 3], ["h", 4, 5, 6]]
    data = read(write_workbook(tmp_path / "m.xlsx", rows, ["A1:D1", "B3:C3"]), label="status")
    assert data.y.to_dict() == {"s1": "a", "s2": "a", "s3": "b"}


def test_merged_cells_in_opendocument(load, tmp_path):
    def build_cell(text, attributes=""):
        content = f"<text:p>{text}</text:p>"
        return f'<table:table-cell office:value-type="string" {attributes}>{content}</table:table-cell>'

    rows = [
        build_cell("id") + build_cell("status"),
        build_cell("s1") + build_cell("a", 'table:number-rows-spanned="2" table:number-columns-spanned="1"'),
        build_cell("s2") + "<table:covered-table-cell/>",
        build_cell("s3") + build_cell("b"),
    ]
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    table = '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>' + "".join(
        f"<table:table-row>{row}</table:table-row>" for row in rows
    )
    with zipfile.ZipFile(path := tmp_path / "s.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="S">{table}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert load(MATRIX, path).y.to_dict() == {"s1": "a", "s2": "a", "s3": "b"}


def write_tar(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("empty.txt"), io.BytesIO())


def write_npy(path):
    with path.open("wb") as file:
        np.save(file, np.eye(2))


def write_npz(path):
    with path.open("wb") as file:
        np.savez(file, np.eye(2))


def write_encrypted_zip(path):
    """zipfile cannot encrypt, so only the member's flag is set."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("m.csv", "id,s1\ng,1\n")
        archive.infolist()[0].flag_bits |= 1


TABLE = pd.DataFrame({"s1": [1.5]})
WRITERS = {
    "IDAT.*minfi": lambda path: path.write_bytes(gzip.compress(b"IDAT\3\0\0\0\0\0\0\0")),
    "R workspace.*saveRDS": lambda path: rdata.write_rda(path, {"x": TABLE}),
    "pickle.*to_parquet": lambda path: path.write_bytes(pickle.dumps(TABLE)),
    "tar archive.*Extract": write_tar,
    "npz archive.*numpy.save": write_npz,
    "JSON document": lambda path: TABLE.to_json(path, indent=1),
    "JSON.*CSV": lambda path: TABLE.to_json(path, orient="records"),
    "password-protected": write_encrypted_zip,
    "Thermo RAW": lambda path: path.write_bytes(b"\x01\xa1" + "Finnigan\0".encode("utf-16-le")),
    "mzTab": lambda path: path.write_text("COM\tnote\n\nMTD\tmzTab-version\t2.0.0-M\n"),
    "ADAT": lambda path: path.write_bytes(b"!Checksum\r\n^HEADER\r\n"),
    "ADAT.*read_adat": lambda path: path.write_text("!Checksum\t0a1b\n^HEADER\n"),
    "HTML page": lambda path: path.write_text("<!DOCTYPE html>\n<title>404</title>"),
    r"workbook.*\.xlsx": lambda path: write_workbook(path, [["id", "s1"], ["g", 1]]),
    r"Parquet.*\.parquet": lambda path: pl.DataFrame({"s1": [1.5]}).write_parquet(path),
    r"NumPy.*\.npy": write_npy,
    r"HDF5.*\.h5ad": lambda path: h5py.File(path, "w").close(),
}


@pytest.mark.parametrize("name", ["m.csv", "m.rds"])
@pytest.mark.parametrize("message", WRITERS)
def test_other_formats_are_named_with_the_remedy(message, name, tmp_path):
    WRITERS[message](tmp_path / name)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_a_compressed_binary_format_must_be_decompressed(tmp_path, saved):
    write_npy(tmp_path / "m.npy")
    with pytest.raises(InputError, match="Decompress it first"):
        read(saved(gzip.compress((tmp_path / "m.npy").read_bytes()), "m.npy.gz"))


@pytest.mark.parametrize("kind", ["idat", "CEL", "CDF"])
def test_public_raw_files_are_named(kind, public_data):
    paths = list((public_data / "formats").rglob(f"*.{kind}*"))
    assert paths
    for path in paths:
        with pytest.raises(InputError, match=f"{kind.upper()} file"):
            read(path)
