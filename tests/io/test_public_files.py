import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.io.formats import read_sheet


@pytest.fixture
def formats(public_data):
    return public_data / "formats"


def test_the_five_r_files_give_one_ranking(formats):
    expected = pd.read_csv(formats / "r/ALL_write.csv.csv", index_col=0).T
    paths = [formats / "r/ALL_matrix.rds", *formats.glob("r/ALL_write*")]
    classes = {
        lineage: [lineage + stage for stage in stages] for lineage, stages in stages_of(formats).items()
    }
    rankings = set()
    for path in paths:
        data = gpusel.read(path, formats / "r/ALL_pheno.csv", "BT", classes=classes)
        assert data.X.index.tolist() == expected.index.tolist()
        np.testing.assert_allclose(data.X, expected, rtol=1e-13)
        rankings.add(tuple(gpusel.rank(data.X, data.y).index))
    assert (len(paths), len(rankings)) == (5, 1)


def stages_of(formats):
    labels = set(pd.read_csv(formats / "r/ALL_pheno.csv")["BT"])
    return {lineage: [label[1:] for label in labels if label[0] == lineage] for lineage in "BT"}


def test_series_matrices(formats):
    path = formats / "geo/GSE14520-GPL571_series_matrix.txt.gz"
    data = gpusel.read(path, label="tissue", keep_controls=True, annotation=formats / "geo/GPL97.annot.gz")
    expected = pd.read_csv(path, sep="\t", comment="!", index_col=0).T
    pd.testing.assert_frame_equal(data.X, expected, check_names=False)
    assert data.y.value_counts().tolist() == [22, 19, 1, 1]
    assert data.features.loc["200000_s_at"].tolist() == ["PRPF8", "17"]
    data = gpusel.read(formats / "geo/GSE158089_test_series_matrix.txt", label="developmental stage")
    assert (data.X.shape, data.y.iloc[0], data.X.iloc[0, 0]) == ((14, 6), "iPSC", 0.799643689)
    with pytest.raises(gpusel.InputError, match="supplementary"):
        gpusel.read(formats / "geo/GSE99709_series_matrix.txt.gz")


@pytest.mark.parametrize("name", ["GSE110554_signals_test.txt", "GSE53045_matrix_signal_GEO_test.txt"])
def test_signal_tables(name, formats):
    table = pd.read_csv(formats / "illumina" / name, sep="\t", index_col=0)
    M, U, p = (table.filter(like=word).to_numpy() for word in (" Methylated", " Unmethylated", " Detection"))
    np.testing.assert_allclose(
        gpusel.read(formats / "illumina" / name).X.T, np.where(p > 0.01, np.nan, M / (M + U))
    )


def test_a_genomestudio_report(formats):
    path = formats / "illumina/SampleMethFinalReport.txt"
    table = pd.read_csv(path, sep="\t", skiprows=8, index_col=0)
    data = gpusel.read(path, formats / "illumina/SamplePhenotype.txt", "group")
    betas = table.filter(like="AVG_Beta").mask(table.filter(like="Detection").to_numpy() > 0.01)
    np.testing.assert_allclose(data.X.T, betas)
    assert data.y.tolist() == ["g1"] * 3 + ["g2"] * 3
    assert data.features["chromosome"].tolist() == table["CHR"].astype(str).tolist()


def test_gct(formats):
    data = gpusel.read(formats / "other/test.gct", label="condition")
    assert (data.X.shape, data.X.iloc[6, 4], data.y["s7"]) == ((7, 5), 3402.2, "BMDM, IFNg+LPS")
    assert data.features["gene"].iloc[3] == "Psph"


def test_sheets(formats):
    assert read_sheet(formats / "illumina/SampleSheet.csv", None).table["Sentrix"][2] == "200144450021_R05C01"
    path = formats / "other/LUAD_clinicalMatrix.gz"
    expected = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False).map(str.strip)
    pd.testing.assert_frame_equal(read_sheet(path, "gender").table, expected)


@pytest.mark.parametrize("name", ["meth_tcga_coad", "meth_tcga_kirp_27k"])
def test_patients_become_groups(name, public_data):
    folder = public_data / "sets" / name
    assert gpusel.read(folder / "matrix.csv.gz", folder / "samples.csv", "label").groups.name == "patient"
