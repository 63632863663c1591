"""Columns of signals, of detection p-values and of annotation."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusel.core.errors import InputError
from gpusel.io import builder, delimited
from gpusel.io.conversion import convert
from gpusel.io.reader import read


@settings(max_examples=150)
@given(
    measures=st.sampled_from(
        [
            ("Methylated Signal", "Unmethylated Signal", "Detection Pval"),
            ("Signal_B", "Signal_A", "DetectionPval"),
            ("SignalB", "SignalA", "pval"),
            ("meth", "unmeth", "detP"),
            ("Methylated.intensity", "Un-methylated.intensity", "P.Value"),
        ]
    ),
    separator=st.sampled_from(["", " ", ".", "_", "-", ": ", " - "]),
    is_prefix=st.booleans(),
    is_interleaved=st.booleans(),
    ids=st.sampled_from(
        [("S1", "S10"), ("2001_R01C01", "2001_R02C01"), ("SAMPLE 1", "SAMPLE 2"), ("7", "8")]
    ),
)
def test_signals_however_they_are_joined(
    tmp_path_factory, measures, separator, is_prefix, is_interleaved, ids
):
    values = [[30, 10, 0], [5, 15, 0.5]]
    pairs = [(sample, kind) for sample in range(2) for kind in range(3)]
    pairs = pairs if is_interleaved else sorted(pairs, key=lambda pair: pair[1])
    parts = [(ids[sample], measures[kind]) for sample, kind in pairs]
    header = [separator.join(part[::-1] if is_prefix else part) for part in parts]
    path = tmp_path_factory.getbasetemp() / "signals.tsv"
    rows = [["ID_REF", *header], ["cg1", *(values[sample][kind] for sample, kind in pairs)]]
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    X = read(path).X
    assert X.index.tolist() == list(ids)
    np.testing.assert_array_equal(X["cg1"], [0.75, np.nan])


@pytest.mark.parametrize(
    "header",
    [
        "a,Detection.Pval,b,Detection.Pval.1",
        "a,Detection Pval...3,b,Detection Pval...5",
        "a (beta),a (p-value),b (beta),b (p-value)",
        "a_signal,a_pval,b_signal,b_pval",
        "a,a_p,b,b_p",
        "a Intensity,a Detection Pval,b Intensity,b Detection Pval",
    ],
)
def test_detection_columns_with_bounds(header, load):
    X = load(f"ID_REF,{header}\ncg1,0.25,<1E-16,0.5,> 0.05\ncg2,0.75,0.2,0.5,≤0.001\n", None, None).X
    assert X.index.tolist() == ["a", "b"]
    np.testing.assert_array_equal(X, [[0.25, np.nan], [np.nan, 0.5]])


def test_a_bound_is_no_beta(load):
    with pytest.raises(InputError, match=r"line 2 .*column 'b' has '<0.5'"):
        load("ID_REF,a,Detection Pval,b,Detection Pval\ncg1,0.25,0,<0.5,0\n", None, None)


@pytest.mark.parametrize(
    "names",
    [
        ["PVALB", "METH1", "B"],
        ["methionine", "IL1 beta", "TGF beta"],
        ["g1", "g2", "pvalue"],
        ["AKT", "AKT_p", "ERK", "ERK_p"],
    ],
)
def test_features_with_similar_names_are_not_signals(names, load):
    rows = "".join(sample + ",2.5" * len(names) + "\n" for sample in ("s1", "s2", "s10"))
    assert load(f"sample,{','.join(names)}\n{rows}").X.columns.tolist() == names


@pytest.mark.parametrize("chunk_size", [300, 1 << 20])
@pytest.mark.parametrize("first_cell", ["", "7"])
def test_annotation_that_starts_empty_or_numeric(first_cell, chunk_size, saved, monkeypatch, tmp_path):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", chunk_size)
    columns = {
        "id": [f"g{row}" for row in range(600)],
        "a": np.arange(600) + 0.5,
        "alias": [first_cell] * 250 + ["kinase"] * 350,
        "b": np.arange(600) * 2.0,
    }
    pl.DataFrame(columns).write_csv(tmp_path / "m.csv")
    pl.DataFrame(columns).write_parquet(tmp_path / "m.parquet")
    store = convert(tmp_path / "m.csv", tmp_path / "m.zarr")
    for path in (tmp_path / "m.csv", tmp_path / "m.parquet", store):
        X = read(path).X
        assert X.index.tolist() == ["a", "b"]
        np.testing.assert_array_equal(X, [columns["a"], columns["b"]])


@pytest.mark.parametrize("cells", [["1"] * 590 + ["X"] * 10, ["X"] * 250 + ["1"] * 350, ["5%"] * 600])
def test_with_a_sheet_only_the_samples_must_be_numbers(cells, load):
    matrix = "id,s1,other,s2\n" + "".join(f"g{row},1,{cell},2\n" for row, cell in enumerate(cells))
    assert load(matrix).X.sum(axis=1).to_dict() == {"s1": 600, "s2": 1200}
    with pytest.raises(InputError, match=r"column 'other' has '(X|5%)'"):
        load(matrix, None, None)


def test_thousands_separators_matter_only_in_a_sample(load):
    matrix = "id\ts1\ts2\t{}\ng1\t1\t2\t12,345\n"
    assert load(matrix.format("mass")).X["g1"].tolist() == [1, 2]
    with pytest.raises(InputError, match=r"'s10' has '12,345'.*thousands"):
        load(matrix.format("s10"))


def test_a_label_column_may_start_empty(load):
    labels = [""] * 220 + ["case", "control"] * 10
    matrix = "id,status,g1\n" + "".join(f"s{row},{label},0.5\n" for row, label in enumerate(labels))
    assert load(matrix, None).y.tolist() == labels[220:]


def test_a_sample_of_late_words_is_refused(load):
    matrix = "id,s1,s2\n" + "".join(f"g{row},1,{'low' if row > 250 else 2}\n" for row in range(600))
    with pytest.raises(InputError, match="sample 's2'"):
        load(matrix)


def test_too_many_invalid_cells_stop_the_reading(load, monkeypatch):
    monkeypatch.setattr(builder, "MAX_INVALID_CELLS", 1)
    with pytest.raises(InputError, match=r"line 2 .*'other' has '5%'"):
        load("id,s1,other\ng1,1,5%\ng2,1,6%\n")


@pytest.mark.parametrize("template", ["{}_pOOBAH", "{}.poobah_pval", "pOOBAH_{}"])
def test_poobah_columns_are_detection_p_values(template, load):
    header = ",".join(f"{id}_beta,{template.format(id)}" for id in ("s1", "s2"))
    X = load(f"probe,{header}\ncg1,0.25,0.001,0.5,0.2\n", None, None).X
    assert X["cg1"].fillna(-1).to_dict() == {"s1": 0.25, "s2": -1}


def test_detection_scores_are_refused(load):
    matrix = "probe,s1.AVG_Beta,s1.Detection,s2.AVG_Beta,s2.Detection\ncg1,0.25,0.9999,0.5,1\n"
    with pytest.raises(InputError, match=r"2 of 2 values.*1 − score"):
        load(matrix, None, None)
    assert load(matrix, None, None, detection_p=1).X["cg1"].tolist() == [0.25, 0.5]
