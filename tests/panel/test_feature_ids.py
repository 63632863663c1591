"""Feature ids match across EPIC v2 suffixes and Ensembl versions."""

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.io.feature_ids import find_feature_columns
from samples import classes

PROBES = [f"cg{number:08}" for number in range(30)]


@pytest.mark.parametrize(
    ("requested", "available", "expected"),
    [
        ("cg00000001", ["cg00000001_TC21", "cg00000011_TC21", "cg00000001_BO12"], [0, 2]),
        ("cg00000001_TC21", ["cg00000001_TC21", "cg00000001_TC22"], [0]),
        ("cg00000001_TC21", ["cg00000001_TC22"], []),
        ("ch.1.123F_BC21", ["ch.1.123F"], [0]),
        ("ENSG00000000003.14", ["ENSG00000000003.15", "ENSG00000000003.15_PAR_Y"], [0]),
        ("ENSMUSG00000000001", ["ENSMUSG00000000001.4"], [0]),
        ("ENSG00000000003.3", ["ENSG00000000003.14_2_PAR_Y", "ENSG00000000003.14_2"], [1]),
        ("AC004556.1", ["AC004556.3", "AC004556"], []),
    ],
)
def test_which_ids_match(requested, available, expected):
    assert find_feature_columns([requested], pd.Index(available)) == [expected]


def to_epic_v2(X):
    """Two replicates of every third probe, whose mean is its value; one replicate has a missing value."""
    replicated = X.iloc[:, ::3]
    lower, upper = (replicated - 0.01).add_suffix("_TC21"), (replicated + 0.01).add_suffix("_TC22")
    lower.iloc[0], upper.iloc[0] = np.nan, replicated.iloc[0]
    return pd.concat([lower, X.drop(columns=replicated.columns).add_suffix("_BC11"), upper], axis=1)


@pytest.fixture
def cohort():
    X, y = classes(40, 30)
    return pd.DataFrame(X / 50, [f"s{number}" for number in range(40)], PROBES), y


@pytest.mark.parametrize("preprocess", [None, "m-value", "quantile", "zscore"])
def test_a_450k_panel_predicts_the_same_on_epic_v2(preprocess, cohort):
    X, y = cohort
    panel = gpusel.discover(X, y, preprocess=preprocess, cv=2, sizes=[8]).panel
    pd.testing.assert_frame_equal(panel.predict_table(to_epic_v2(X)), panel.predict_table(X), atol=1e-9)


def test_ids_need_not_be_text(cohort):
    X, y = cohort
    labelled = X.set_axis(pd.Index([np.nan, *range(29)], dtype=object), axis=1)
    actual = gpusel.discover(labelled, y, features=[np.nan, 1], cv=2).panel.predict(labelled)
    pd.testing.assert_series_equal(
        actual, gpusel.discover(X, y, features=PROBES[:3:2], cv=2).panel.predict(X)
    )


def test_cohorts_merge_across_suffixes_and_keep_their_annotation(cohort, tmp_path):
    X, _ = cohort
    paths = [tmp_path / "v2.csv", tmp_path / "v1.csv"]
    to_epic_v2(X[:20]).T.to_csv(paths[0])
    X[20:].T.to_csv(paths[1])
    genes = pd.DataFrame({"gene": [f"G{number}" for number in range(30)]}, pd.Index(PROBES, name="probe"))
    genes.to_csv(tmp_path / "genes.csv")
    data = gpusel.read(paths, annotation=tmp_path / "genes.csv")
    pd.testing.assert_frame_equal(data.X[PROBES], X, check_names=False)
    assert data.features["gene"].to_dict() == genes["gene"].to_dict()


def test_ensembl_versions_merge_and_annotate(tmp_path):
    files = {
        "a.csv": "id,a\nENSG00000000003.14,1\nENSG00000000005.5,2\nENSG00000000005.5_PAR_Y,0\n",
        "b.csv": "id,b\nENSG00000000005.6,4\nENSG00000000003.14,3\n",
        "genes.csv": "id,symbol\nENSG00000000005.1,TNMD\nENSG00000000003.1,TSPAN6\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    data = gpusel.read([tmp_path / "a.csv", tmp_path / "b.csv"], annotation=tmp_path / "genes.csv")
    assert data.X.to_dict("list") == {"ENSG00000000003": [1, 3], "ENSG00000000005": [2, 4]}
    assert data.features["gene"].tolist() == ["TSPAN6", "TNMD"]


def test_listed_and_forced_probes_match_their_replicates(cohort):
    X, y = cohort
    study = gpusel.discover(to_epic_v2(X), y, features=[PROBES[0]], force=[PROBES[1]], cv=2)
    assert study.panel.features == ["cg00000001_BC11", "cg00000000_TC21", "cg00000000_TC22"]


def test_a_saved_panel_table_lists_its_escaped_ids(cohort, tmp_path):
    X, y = cohort
    ids = ["=A1", "-log ratio", "@x", "1,2-diol", 'the "a" form']
    X = X.rename(columns=dict(zip(PROBES, ids, strict=False)))
    gpusel.discover(X, y, features=ids, cv=2).save(tmp_path)
    assert "'=A1" in (tmp_path / "panel.tsv").read_text()
    assert gpusel.discover(X, y, features=tmp_path / "panel.tsv", cv=2).panel.features == ids


def test_the_notice_counts_the_panel_features_separately(cohort, caplog):
    X, y = cohort
    gpusel.discover(X, y, preprocess="quantile", cv=2, sizes=[3]).panel.predict(to_epic_v2(X))
    assert "Matched 3 of the panel's 3 features, and 27 other ids" in caplog.text
