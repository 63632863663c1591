"""Only measurements become features."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gpusel.core.errors import InputError
from gpusel.io.conversion import convert
from gpusel.io.reader import read

LABELS = np.repeat(["control", "case"], 6)
CODES = np.repeat([0, 1], 6)
RANDOM = np.random.default_rng(0)


@pytest.fixture
def read_columns(tmp_path):
    """Reads a table with samples in rows, `columns` between the label and the features."""

    def read_columns(columns, features=None, labels=LABELS, transpose=False, **options):
        if features is None:
            features = pd.DataFrame(np.random.default_rng(1).random((12, 3)), columns=["TP53", "MYC", "EGFR"])
        table = pd.concat([pd.DataFrame({"status": labels, **columns}), features], axis=1)
        table.index = pd.Index([f"s{number}" for number in range(12)], name="sample")
        (table.T if transpose else table).to_csv(tmp_path / "m.csv")
        return read(tmp_path / "m.csv", label="status", **options)

    return read_columns


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("entry", np.arange(12)),
        ("entry", RANDOM.permutation(12) + 1),
        ("Idx", [np.nan, *range(11)]),
        ("X", np.arange(12) * 3 + 2),
        ("...1", np.arange(12) * 3 + 7),
        ("level_0", np.arange(12) % 6),
        ("Sample No.", np.arange(12) + 1001),
        ("y", CODES),
        ("is_case", 1 - CODES),
        ("DX2", CODES + 1),
        ("krank", CODES),
        ("status_num", CODES * 10),
        *((name, RANDOM.integers(20, 90, 12)) for name in ("AGE", "Age (years)", "age_at_diagnosis")),
        *((name, RANDOM.random(12)) for name in ("BMI (kg/m2)", "OS.time", "days_to_death", "TumorSize")),
        *((name, RANDOM.random(12)) for name in ("BMI_kg_m2", "BMI.kg.m.2.", "dose_mg_per_m2", "time_hrs")),
        *((name, RANDOM.integers(1, 4, 12)) for name in ("pathologic_stage", "Sex", "Plate", "batch2")),
    ],
)
def test_counters_label_codes_and_clinical_columns_are_sample_data(name, values, read_columns, caplog):
    data = read_columns({name: values})
    assert data.X.columns.tolist() == ["TP53", "MYC", "EGFR"]
    np.testing.assert_allclose(data.samples[name], values)
    assert f"{name!r} are read as sample data" in caplog.text
    assert name in read_columns({name: values}, feature_columns=[name]).X.columns


def test_clinical_rows_are_sample_data_too(read_columns):
    data = read_columns({"age": np.arange(12) * 2 + 40, "class": CODES}, transpose=True)
    assert data.X.columns.tolist() == ["TP53", "MYC", "EGFR"]


@pytest.mark.parametrize(
    "name",
    ["BMI1", "AGER", "OS9", "Sex hormone-binding globulin", "Tumor necrosis factor", "X", "lab", "Id4"],
)
def test_measurements_with_similar_names_are_features(name, read_columns):
    assert name in read_columns({name: RANDOM.random(12)}).X.columns


def test_perfect_markers_are_features(read_columns, caplog):
    columns = {"XIST": CODES * 8 + RANDOM.random(12), "KDM5D": CODES, "UTY": CODES * 7.25}
    assert read_columns(columns).X.columns[:3].tolist() == list(columns)
    assert "'KDM5D', 'UTY' have one value for each class" in caplog.text
    mutations = pd.DataFrame(RANDOM.integers(0, 2, (12, 3)), columns=["APC", "PTEN", "ATM"])
    assert "KRAS" in read_columns({"KRAS": CODES}, mutations).X.columns


def test_a_continuous_label_in_another_unit_is_sample_data(read_columns):
    labels = RANDOM.random(12) * 100
    assert read_columns({"status_mmol": labels / 18}, labels=labels).X.shape[1] == 3


def test_integers_under_an_ambiguous_name_are_a_feature(read_columns):
    assert "NO" in read_columns({"NO": RANDOM.permutation(40)[:12]}).X.columns


def test_ranks_are_not_counters(read_columns):
    ranks = pd.DataFrame({f"g{number}": RANDOM.permutation(12) + 1 for number in range(4)})
    assert read_columns({}, ranks).X.shape[1] == 4


def test_columns_outside_a_run_of_probes_are_sample_data(read_columns, tmp_path):
    probes = pd.DataFrame(RANDOM.random((12, 400)), columns=[f"cg{number:08}" for number in range(400)])
    features = probes.assign(CD8T=RANDOM.random(12))
    features.insert(200, "Age", RANDOM.integers(20, 90, 12))
    data = read_columns({"CRP": RANDOM.random(12)}, features)
    assert data.X.columns.tolist() == probes.columns.tolist()
    stored = read(convert(tmp_path / "m.csv", tmp_path / "m.zarr"), label="status")
    pd.testing.assert_frame_equal(stored.samples, data.samples)


def test_a_clinical_column_may_hold_missing_marks(read_columns):
    ages = read_columns({"age": [*range(40, 62, 2), "[Not Available]"]}).samples["age"]
    np.testing.assert_array_equal(ages, [*range(40, 62, 2), np.nan])


def test_a_row_counter_is_no_sample(load):
    assert load("X,gene,a,b\n1,g1,0.5,2\n2,g2,1.5,4\n3,g3,1,4\n", None, None).X.index.tolist() == ["a", "b"]


def test_decoys_stay_on_request(load):
    matrix = "Protein,s1,s2,s10\nP1,1,2,3\nrev_P1,1,2,3\ncontam_P2,1,2,3\nREV1,1,2,3\n"
    assert load(matrix).X.columns.tolist() == ["P1", "REV1"]
    assert load(matrix, keep_controls=True).X.shape[1] == 4


@pytest.mark.parametrize("name", ["CHR", "GENE", "Symbol", "POS", "Start", "length"])
def test_continuous_values_under_an_annotation_name_are_a_feature(name, read_columns, tmp_path):
    values = RANDOM.random(12)
    np.testing.assert_allclose(read_columns({name: values}).X[name], values)
    pl.read_csv(tmp_path / "m.csv").write_parquet(tmp_path / "m.parquet")
    np.testing.assert_allclose(read(tmp_path / "m.parquet", label="status").X[name], values)


def test_integers_under_an_annotation_name_are_reported(read_columns, caplog):
    assert "CHR" in read_columns({"CHR": CODES + 3}).samples
    assert "'CHR' are read as annotation" in caplog.text


def test_fractional_gene_lengths_are_no_sample(load):
    matrix = "gene,Length,s1,s2,s10\ng1,1200.5,1,2,3\ng2,830.25,4,5,6\n"
    assert load(matrix, None, None).X.index.tolist() == load(matrix).X.index.tolist() == ["s1", "s2", "s10"]


@pytest.mark.parametrize("censored_count", [1, 6, 7, 11])
@pytest.mark.parametrize("word", ["<LOD", "below range"])
def test_a_censored_feature_is_an_error_unless_excluded(censored_count, word, read_columns):
    columns = {"IL6": [word] * censored_count + RANDOM.random(12 - censored_count).tolist()}
    with pytest.raises(InputError, match=f"column 'IL6' has '{word}', which is not a number"):
        read_columns(columns)
    assert read_columns(columns, drop="IL6").X.columns.tolist() == ["TP53", "MYC", "EGFR"]
    assert read_columns(columns, keep=["MYC"]).X.columns.tolist() == ["MYC"]


@pytest.mark.parametrize("name", ["TOTAL", "AFFX-1", "REV__P1", "POS"])
def test_feature_columns_keeps_any_numeric_column(name, read_columns):
    assert name in read_columns({name: RANDOM.random(12)}, feature_columns=name).X.columns


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("TP35", "no feature has that id"),
        ("CHR", "another name"),
        ("site", "another name"),
        ("status", "label"),
    ],
)
def test_feature_columns_refuses_what_it_cannot_keep(name, message, read_columns):
    columns = {"CHR": CODES + 3, "site": ["north", "south"] * 6}
    with pytest.raises(InputError, match=f"names {name!r}.*{message}"):
        read_columns(columns, feature_columns=["MYC", name])
    assert read_columns(columns, optional_features=[name]).X.shape[1] == 3


def test_commas_under_an_annotation_name_follow_the_other_columns(load):
    assert load("sample;CHR;g1\ns1;8,441;7,5\ns2;1,125;2,25\n").X["CHR"].tolist() == [8.441, 1.125]
    assert load("gene\tStart\tEnd\ts1\ts2\ng1\t1,200\t2,350\t5\t7\n").X["g1"].tolist() == [5, 7]
