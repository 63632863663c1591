import io
import json
import re
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

import gpusel
from gpusel.cli import app


def command(*args):
    return CliRunner().invoke(app, [str(arg) for arg in args], catch_exceptions=False)


@pytest.fixture
def files(tmp_path):
    data = gpusel.simulate(30, 200, paired=True)
    data.X.T.to_csv(tmp_path / "matrix.csv")
    data.samples[::-1].to_csv(tmp_path / "samples.csv")
    return tmp_path / "matrix.csv", "--samples", tmp_path / "samples.csv", "--label", "label"


def test_help_imports_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "gpusel", "--help"], capture_output=True, text=True
    )
    assert "doctor" in run.stdout
    assert "typer" in run.stderr
    assert not re.search(r"\b(numba|pandas|sklearn|numpy)\b", run.stderr)


def test_rank_prints_only_the_table(files):
    result = command("rank", *files, "--top", 5, "--method", "Welch", "--groups", "subject")
    data = gpusel.read(files[0], files[2], "label")
    expected = gpusel.rank(data.X, data.y, "welch", groups=data.samples["subject"])[:5]
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(result.stdout), sep="\t", index_col=0), expected)


def test_run_saves_what_discover_finds(files, tmp_path):
    options = (
        "--method",
        "anova:40,sirrfe",
        "--classifier",
        "svm",
        "--max-size",
        6,
        "--groups",
        "subject",
        "--seed",
        4,
    )
    result = command("run", *files, "--out", tmp_path / "out", *options)
    data = gpusel.read(files[0], files[2], "label")
    study = gpusel.discover(
        data.X,
        data.y,
        "anova:40,sirrfe",
        classifier="svm",
        max_size=6,
        groups=data.samples["subject"],
        seed=4,
    )
    assert json.loads((tmp_path / "out/summary.json").read_text()) == study.summary
    assert "positive class: case" in result.stdout
    assert "Ranking" in result.stderr
    assert command("run", *files, "--out", tmp_path / "out").exit_code == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label", "[bold]state"], "no column '[bold]state'"),
        (["--groups", "family"], "no column 'family'"),
        (["--annotation", "absent.csv"], "absent.csv"),
        (["--method", "magic"], "Unknown method"),
        (["--classifier", "magic"], "Unknown classifier"),
        (["--device", "tpu"], "Unknown device"),
        (["--preprocess", "magic"], "Unknown preprocessing step"),
        (["--classes", "case,ill"], "no class 'ill'"),
        (["--samples", "absent.csv"], "2 sample sheets"),
        (["--max-size", "0"], "max_size"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_no_output(options, message, files, tmp_path):
    result = command("run", *files, "--out", tmp_path / "out", *options)
    assert (result.exit_code, result.stdout, result.stderr.count("Error:")) == (2, "", 1)
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_the_demo_finds_planted_markers(tmp_path):
    result = command("demo", "--out", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["n_samples"], summary["n_features"]) == (158, 485_577)
    assert int(re.search(r"Found (\d+) of the 20 planted", result.stdout)[1]) >= 0.8 * len(summary["panel"])


def test_doctor_names_libraries_and_the_gpu():
    result = command("doctor")
    assert result.exit_code == 0
    assert re.search(rf"pandas +{pd.__version__}", result.stdout)
    assert re.search(r"GPU: (not in use, because \w+|.* Checking)", result.stdout)


@pytest.mark.parametrize(
    ("name", "options", "metric", "least", "n_classes"),
    [
        ("golub_leukemia", [], "accuracy", 0.90, 2),
        ("khan_srbct", [], "balanced_accuracy", 0.90, 4),
        ("meth_tcga_kirp_27k", [], "balanced_accuracy", 0.70, 2),
        ("meth_tcga_coad", ["--groups", "patient"], "balanced_accuracy", 0.90, 2),
    ],
)
def test_public_sets(name, options, metric, least, n_classes, public_data, tmp_path, device):
    folder = public_data / "sets" / name
    inputs = folder / "matrix.csv.gz", "--samples", folder / "samples.csv", "--label", "label"
    assert command("run", *inputs, "--out", tmp_path, "--device", device, *options).exit_code == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["nested"][metric]["value"] >= least
    assert len(summary["classes"]) == n_classes


def ranking(*args):
    result = command("rank", *args)
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout), sep="\t", index_col=0), result.stderr


def test_the_subject_column_groups_unless_declined(files):
    (found, said), (declined, unsaid) = ranking(*files), ranking(*files, "--groups", "none")
    assert "same 'subject'" in said
    assert "subject" not in unsaid
    assert found.equals(ranking(*files, "--groups", "Subject")[0])
    assert not found.equals(declined)


def test_reading_options_reach_the_ranking(tmp_path):
    data = gpusel.simulate(24, 6, n_classes=4)
    table = data.X.assign(state=data.y)
    table[:12].to_csv(tmp_path / "a.csv")
    table[12:].to_csv(tmp_path / "b.csv")
    genes = pd.DataFrame({"gene": list("AABCDE"), "chr": [1, 1, 2, "X", 3, 4]}, data.X.columns)
    genes.to_csv(tmp_path / "genes.csv")
    found, _ = ranking(
        *(
            tmp_path / "a.csv",
            tmp_path / "b.csv",
            "--label",
            "state",
            "--classes",
            "class0,ill=class1+class2",
        ),
        *(
            "--annotation",
            tmp_path / "genes.csv",
            "--by-gene",
            "--drop",
            "cg00000005",
            "--drop-chromosomes",
            "X",
        ),
        *("--preprocess", "m-value"),
    )
    kept = data.y != "class3"
    means = data.X[kept].astype(float).T.groupby(genes["gene"]).mean().T[["A", "B", "D"]]
    expected = gpusel.rank(means, data.y[kept] != "class0", preprocess="m-value")
    assert found["score"].to_dict() == pytest.approx(expected["score"].to_dict(), rel=1e-4)
    assert found.columns[-2:].tolist() == ["gene", "chromosome"]
    assert found.loc["D", "chromosome"] == 3


def test_a_printed_recipe_runs_and_options_override_it(files, tmp_path):
    (tmp_path / "mine.toml").write_text(command("recipe", "enrank").stdout)
    options = "--recipe", tmp_path / "mine.toml", "--classifier", "lr,nb", "--cv", "2x2", "--inner-cv", 2
    result = command("run", *files, "--out", tmp_path / "out", *options, "--max-size", 3, "--permutations", 2)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["n_candidates"], summary["n_folds"], summary["permutation"]["n"]) == (2, 4, 2)
    assert summary["method"].startswith("EnRank")
    assert "all features" in result.stdout
    assert command("recipe", "pca").exit_code == 2


def test_cohorts_are_left_out_in_turn(tmp_path):
    data = gpusel.simulate(36, 40, n_batches=3)
    data.X.T.to_csv(tmp_path / "m.csv")
    data.samples.to_csv(tmp_path / "s.csv")
    inputs = (
        tmp_path / "m.csv",
        "--samples",
        tmp_path / "s.csv",
        "--label",
        "label",
        "--out",
        tmp_path / "out",
    )
    assert command("run", *inputs, "--cv", "cohort", "--cohorts", "batch").exit_code == 0
    folds = pd.read_csv(tmp_path / "out/predictions.tsv", sep="\t", index_col=0)["fold"]
    assert folds.groupby(data.samples["batch"]).unique().map(len).tolist() == [1, 1, 1]
    assert folds.nunique() == 3


def test_bias_shows_noise_as_apparently_predictive(monkeypatch):
    monkeypatch.setattr("gpusel.cli.examples.NOISE_SHAPES", [(40, 3000)])
    apparent, nested = map(float, re.findall(r"(\S+) \(", command("bias", "--runs", 20).stdout))
    assert apparent > 0.9 > 0.65 > nested


def test_a_list_of_markers_is_evaluated_whole(files, tmp_path):
    markers = ["cg00000007", "cg00000003", "cg00000150"]
    result = command("run", *files, "--out", tmp_path / "out", "--features", ",".join(markers), "--xlsx")
    assert result.exit_code == 0
    assert json.loads((tmp_path / "out/summary.json").read_text())["panel"] == markers
    assert all((tmp_path / "out" / name).exists() for name in ("panel.json", "report.html", "tables.xlsx"))


@pytest.mark.parametrize(
    ("rows", "method"), [("g1,1,1,1,1\ng2,3,3,3,3", "rfe-ridge"), ("g1,1,NA,2,NA\ng2,NA,3,NA,5", "ttest")]
)
def test_rank_refuses_a_matrix_with_no_testable_feature(rows, method, tmp_path):
    (tmp_path / "m.csv").write_text(f"gene,a,b,c,d\nstatus,x,x,y,y\n{rows}\n")
    result = command("rank", tmp_path / "m.csv", "--label", "status", "--method", method)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "None of the 2 features can be tested" in result.stderr
