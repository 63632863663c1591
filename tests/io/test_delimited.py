import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusel.core.errors import InputError
from gpusel.io import delimited, files, grid
from gpusel.io.formats import read_matrix
from gpusel.io.reader import read

MATRIX = "probe,s1,s2,s10\n01005,1,2.5,NA\nNA,4,,6e-1\n"
FORMS = {
    "plain": MATRIX,
    "gzip": gzip.compress(MATRIX.encode()),
    "tabs": MATRIX.replace(",", "\t"),
    "windows": "\ufeff" + MATRIX.replace("\n", "\r\n") + "\r\n",
    "old mac": MATRIX.replace("\n", "\r"),
    "no last line end": MATRIX.strip(),
    "decimal commas": MATRIX.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'probe,s1,s2,s10\n01005,1,"2,5",NA\nNA,4,,"0,6"\n',
    "spaces and decimal commas": "probe s1 s2 s10\n01005 1,0 2,5 NA\nNA 4,0 NA 0,6\n",
    "aligned": "probe  s1  s2 s10\n 01005  1 2.5  NA\nNA      4  NA 0.6 \n",
    "outer spaces": MATRIX.replace(",", " , "),
    "short header": MATRIX.removeprefix("probe,"),
    "write.table": '"s1" "s2" "s10"\n"01005" 1 2.5 NA\n"NA" 4 NA 0.6\n',
    "trailing separators": MATRIX.replace("\n", ",,\n"),
    "trailing in rows only": "probe,s1,s2,s10\n01005,1,2.5,NA,\nNA,4,,6e-1,\n",
    "empty rows": MATRIX.replace("\n", "\n,,,\n\n"),
    "empty first column": ",,,,\n," + MATRIX.strip().replace("\n", "\n,"),
    "title": "My study, batch 1\n\n" + MATRIX,
    "padded title": "My study,,,\nExported,today,,\n" + MATRIX,
    "comments": "# made by a tool, v1\n" + MATRIX + "# end\n",
    "commented header": "# made by a tool\n#" + MATRIX,
    "other missing": "probe,s1,s2,s10\n01005,1,2.5,#N/A\nNA,4,null,0.6\n",
    "row numbers": ",probe,s1,s2,s10\n1,01005,1,2.5,NA\n2,NA,4,,0.6\n".replace(",probe", "index,probe"),
    "annotation": 'probe,Description,Entrez ID,s1,s2,s10\n01005,"a, b",7,1,2.5,NA\nNA,,8,4,,0.6\n',
    "calls": "Description,Accession,s1,call,s2,call,s10,call\nab,01005,1,P,2.5,A,NA,A\ncd,NA,4,M,,A,0.6,P\n",
    "groups above the header": "group,well,ill,ill\n" + MATRIX,
    "row numbers of a subset": ",gene,s1,s2,s10\n3,01005,1,2.5,NA\n8,NA,4,,0.6\n",
    "ids last": "01005,NA,sample\n1,4,s1\n2.5,,s2\nNA,0.6,s10\n",
    "genes first": "Gene Symbol,probe,s1,s2,s10\nTP53,01005,1,2.5,NA\nMYC,NA,4,,0.6\n",
    "units and totals": MATRIX.replace("s10\n", "s10\n,-,-,-\n") + "Total,5,2.5,0.6\n",
    "samples in rows": "sample,01005,NA\ns1,1,4\ns2,2.5,\ns10,NaN,0.6\n",
    "a label among the features": "sample,01005,age,NA\ns1,1,61,4\ns2,2.5,72,\ns10,NaN,50,0.6\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_one_result(form, load):
    data = load(FORMS[form])
    assert data.X.columns.tolist() == ["01005", "NA"]
    assert data.y.to_dict() == {"s1": "control", "s2": "case", "s10": "case"}
    assert data.samples["age"].tolist() == [61, 72, 50]
    np.testing.assert_array_equal(data.X, [[1, 4], [2.5, np.nan], [np.nan, 0.6]])
    assert data.X.to_numpy().flags.c_contiguous


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ("", "is empty"),
        ("probe,s1,s2\n", "no rows"),
        (MATRIX + "cg3,1,2\n", "line 4, row 'cg3' has 3 fields"),
        (MATRIX + "cg3,1,2,3,4\ncg4,1,2\n", "line 4, row 'cg3' has 5 fields"),
        (MATRIX + "cg3,1,2,3\ncg4,1,high,3\n", "line 5 .*'cg4'.*'s2' has 'high'"),
        (MATRIX + "cg3,1,-Inf,3\n", "'cg3', column 's2' is infinite"),
        (MATRIX + "cg3,1,<0.1,3\n", "'<0.1'"),
        ("probe,s1,s2,s10\na,1,high,3\nb,1,low,3\n", "sample 's2'.*'high'"),
        ("probe\ts1\ts2\na\t1,234\t987\n", "'1,234'.*decimals or thousands"),
        ("probe;s1;s2;s10\na;1.650;670;9\nb;7;1.962;88\nc;5;20;12.000\n", "'1.650'.*decimals or thousands"),
        ("probe;s1;s2\na;1,5;2.5\n", "same decimal mark"),
        ("a,1.5,2.5\nb,3.5,4.5\n", "Add a header"),
        ("probe,s1,s2\na,1,2,3\nb,4,5,6\n", "one field fewer"),
        ("s1,s2,s10,\na,1,2,3\nb,4,5,6\n", "no name"),
        ("probe,s1,s2,s2\na,1,2,3\n", "repeats the sample ids 's2'"),
        (gzip.compress(MATRIX.encode(), mtime=0)[:-12], "truncated"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(matrix, message, load):
    with pytest.raises(InputError, match=rf"m\.csv.*{message}"):
        load(matrix)


@pytest.mark.parametrize(
    "limit", ["LONGEST_LINE", "MOST_TEXT", "MOST_FEATURES", "MOST_SAMPLES", "MOST_VALUES"]
)
def test_limits(limit, load, monkeypatch):
    monkeypatch.setattr(files, limit, 2)
    with pytest.raises(InputError, match="limit"):
        load(sheet=None, label=None)


def test_odd_ids_are_kept_and_remarked_on(load, caplog):
    data = load(MATRIX + "1-Mar,1,2,3\n1-Mar,4,5,6\n")
    assert data.X.columns.tolist() == ["01005", "NA", "1-Mar", "1-Mar"]
    assert "'1-Mar' look like dates" in caplog.text
    assert "'1-Mar' are repeated" in caplog.text


@pytest.mark.parametrize(
    "matrix",
    [
        "id,g1,g2,status\ns1,1.5,2,ill\ns2,3,4,well\ns3,5,6,ill\n",
        "status,g1,g2\nill,1.5,2\nwell,3,4\nill,5,6\n",
        "status,id,g1,g2\nill,a,1.5,2\nwell,b,3,4\nill,c,5,6\n",
        "g1,g2,Status\n1.5,2,1\n3,4,0\n5,6,1\n",
        "id,s1,s2,s3\nstatus,ill,well,ill\ng1,1.5,3,5\ng2,2,4,6\n",
        "id,s1,s2,s3\ng1,1.5,3,5\ng2,2,4,6\nstatus,1,0,1\n",
    ],
)
def test_a_label_in_the_matrix_is_no_feature(matrix, load):
    data = load(matrix, None)
    assert data.X.to_dict("list") == {"g1": [1.5, 3, 5], "g2": [2, 4, 6]}
    assert data.y.tolist() in (["ill", "well", "ill"], [1, 0, 1])


def test_a_gene_may_share_its_name_with_the_label(load):
    matrix = "id,a,b,c,d\nTP53,1.5,2,3,4\nSex,0,1,1,0\n"
    assert load(matrix, "id,TP53,sex\na,wt,f\nb,wt,m\nc,mut,m\nd,mut,f\n", "TP53").X.columns.tolist() == [
        "TP53"
    ]


@pytest.mark.parametrize("row", ["1,200.5;2.5", "1.200,5;2,5"])
def test_unambiguous_thousands_separators(row, load):
    assert load(f"id;s1;s2\ng;{row}\n").X["g"].tolist() == [1200.5, 2.5]


def test_a_long_file_is_float32_and_its_faults_keep_their_line(saved, monkeypatch):
    monkeypatch.setattr(grid, "FLOAT64_VALUES", 1000)
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 300)
    values = np.random.default_rng(0).random((900, 2)).round(4)
    lines = ["id,a,b", *(f"g{at},{a},{b}" for at, (a, b) in enumerate(values))]
    lines.insert(400, "")
    np.testing.assert_array_equal(read(saved("\n".join(lines), "m.csv")).X, values.T.astype(np.float32))
    lines[800] = "g,1,2x"
    with pytest.raises(InputError, match="line 801 "):
        read(saved("\n".join(lines), "m.csv"))


def test_usual_files_take_the_fast_path(saved, monkeypatch):
    monkeypatch.delattr(delimited, "_parse_cells")
    for text in (
        '"","a","b"\r\n"x",NA,1\r\n"y",,2e3\r\n',
        "id;gene;a;b\nx.1;é;NA;1,5\ny;;-2;\n",
        '"a" "b"\n"x" 1 NA\n',
        'id,a,note,b,,\nx, 1e-300,"p, q","2.5",,\n\n,,,,,\ny,null,r,+2,,\n',
    ):
        assert read(saved(text, "m.csv")).X.index.tolist() == ["a", "b"]


NUMBERS = st.none() | st.floats(-1e30, 1e30) | st.integers(-999, 999).map(float)


@settings(max_examples=100)
@given(
    rows=st.integers(2, 5).flatmap(
        lambda width: st.lists(
            st.tuples(st.text('ab1 ,;"é', max_size=5), st.lists(NUMBERS, min_size=width, max_size=width)),
            max_size=6,
        )
    ),
    separator=st.sampled_from(",\t; "),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    end=st.sampled_from(["\n", "\r\n"]),
    short=st.booleans(),
    comma=st.booleans(),
)
def test_what_is_written_is_read(tmp_path_factory, rows, separator, quoting, end, short, comma):
    width = len(rows[0][1]) if rows else 2
    ids, values = zip(("g", [0.5] * width), *((f"g{name}".strip(), row) for name, row in rows), strict=True)
    mark, text = "," if comma and separator in ";\t" else ".", io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=end)
    writer.writerow(["probe"] * (not short) + [f"s{at}" for at in range(width)])
    for name, row in zip(ids, values, strict=True):
        writer.writerow([name, *("NA" if value is None else repr(value).replace(".", mark) for value in row)])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    X = read(path).X
    assert (X.columns.tolist(), X.index.tolist()) == (list(ids), [f"s{at}" for at in range(width)])
    np.testing.assert_array_equal(X.T, np.array(values, float))


STARTS = [
    MATRIX,
    "#1.3\n1\t2\t1\t1\nid\td\ta\tb\nc\tna\tx\ty\ng\tq\t1\t2\n",
    '!Series_title\t"x"\n!Sample_geo_accession\t"a"\t"b"\n!series_matrix_table_begin\n"ID_REF"\t"a"\t"b"\n'
    '"g"\t1\t2\n!series_matrix_table_end\n',
    "[Header]\n[Sample Methylation Profile]\nTargetID\ta.AVG_Beta\ta.Detection Pval\ncg1\t0.5\t0\n",
]


@settings(max_examples=300)
@given(
    st.sampled_from(STARTS),
    st.integers(0, 160),
    st.integers(0, 160),
    st.text('\n\t,; "#![]1.e-x', max_size=6),
)
def test_damage_gives_a_result_or_a_message(tmp_path_factory, text, at, cut, noise):
    path = tmp_path_factory.getbasetemp() / "damaged.txt"
    at %= len(text)
    path.write_text(text[:at] + noise + text[at + cut // 8 :])
    try:
        found = read_matrix(path, 0.01)
    except InputError as error:
        assert path.name in str(error)  # noqa: PT017
    else:
        assert np.concatenate(found.blocks).shape == tuple(map(len, found.ids))


@settings(max_examples=300)
@given(
    st.sampled_from(",\t; "),
    st.lists(st.tuples(st.integers(0, 60), st.text('\n|, "#1.e-NAé', max_size=3)), max_size=3),
)
def test_the_scanner_and_the_csv_module_agree(tmp_path_factory, separator, damage):
    tail = 'x|1.5|"a b"|-2\ny|NA|c|"3e1"\nz|0.25|d|4\n'
    for at, noise in damage:
        tail = tail[: at % len(tail)] + noise + tail[at % len(tail) + 1 :]
    path = tmp_path_factory.getbasetemp() / "scanned.txt"
    path.write_text(("id|s1|gene|s2\n" + "g|0.5|h|1\n" * 8 + tail).replace("|", separator), "utf-8")

    def outcome():
        try:
            found = read_matrix(path, 0.01)
        except InputError as error:
            return str(error)
        notes = {name: list(cells) for name, cells in found.notes[0].items()}
        return repr(np.concatenate(found.blocks).tolist()), found.ids[0].tolist(), notes

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_scan", lambda *given: (None, given[-1].count("\n")))
        expected = outcome()
    assert outcome() == expected


def test_thousands_dots_may_first_come_late(saved):
    rows = [f"g{j};0;0;0" for j in range(290)] + ["a;1.650;670;9", "b;7;1.962;88", "c;5;20;12.000"]
    with pytest.raises(InputError, match="decimals or thousands"):
        read(saved("\n".join(["gene;s1;s2;s3", *rows]), "m.csv"))


def test_three_decimals_beside_whole_numbers_are_decimals(saved):
    rows = "".join(f"s{i}\t{50 + i}\t{20 + i}\t{i + 1}\t8.25{i}\t7.10{i}\t1.00{i}\n" for i in range(5))
    data = read(saved("sample\ta\tb\tc\tg1\tg2\tg3\n" + rows, "m.tsv"))
    assert data.X.loc["s1"].tolist() == [51, 21, 2, 8.251, 7.101, 1.001]


@pytest.mark.parametrize("chunk", [300, 1 << 20])
def test_decimal_commas_may_first_come_late(chunk, saved, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", chunk)
    rows = [f"g{j};0;0" if j < 290 else f"g{j};8,25;{j}" for j in range(600)]
    data = read(saved("\n".join(["gene;s1;s2", *rows]), "m.csv"))
    np.testing.assert_array_equal(data.X, np.where(np.arange(600) < 290, 0, [[8.25] * 600, range(600)]))


def test_declared_sample_columns_join_the_sheet(saved):
    path = saved("sample,status,CRP,g1\ns1,a,61,0.5\ns2,b,72,0.25\n", "m.csv")
    assert read(path, label="status").X.columns.tolist() == ["CRP", "g1"]
    data = read(path, label="status", sample_columns="crp")
    assert (data.X.columns.tolist(), data.samples["CRP"].tolist()) == (["g1"], [61, 72])
