import io
import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import gpusel
from gpusel.cli import app
from samples import classes


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)))


def printed(result):
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout), sep="\t")


@pytest.mark.parametrize("samples_in_rows", [False, True])
def test_a_three_probe_panel_on_shuffled_columns_and_with_one_absent(tmp_path, samples_in_rows):
    X, y = classes(effect=2)
    X, y = pd.DataFrame(X).add_prefix("g").add_prefix("s", axis=0), ["case" if c else "control" for c in y]
    panel, path, matrix = (
        gpusel.discover(X, y, sizes=[3], cv=3).panel,
        tmp_path / "panel.json",
        tmp_path / "x.csv",
    )
    path.write_bytes(panel.to_json())
    pd.DataFrame({"status": y}, X.index.rename("id")).to_csv(tmp_path / "sheet.csv")

    def write(values):
        (values if samples_in_rows else values.T).to_csv(matrix)

    write(X.sample(frac=1, axis=1, random_state=0))
    table = printed(run("predict", path, matrix, "--out", tmp_path / "plain"))
    assert list(table.columns[:4]) == ["sample", "predicted", "probability_case", "probability_control"]
    assert table.set_index("sample")["predicted"].to_dict() == panel.predict(X).to_dict()
    labelled = "--samples", tmp_path / "sheet.csv", "--label", "status", "--out", tmp_path / "out"
    result = run("predict", path, matrix, *labelled, "--prevalence", "0.1")
    assert printed(result)["label"].tolist() == y
    assert "sensitivity at specificity 0.95" in result.stderr
    assert json.loads((tmp_path / "out/summary.json").read_text())["by_class"]["case"][
        "prevalence"
    ] == pytest.approx(0.1)
    assert "already holds a result" in run("predict", path, matrix, *labelled).stderr
    write(X.drop(columns=panel.features[2]))
    refused = run("predict", path, matrix)
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert repr(panel.features[2]) in refused.stderr
    assert len(printed(run("predict", path, matrix, "--fill-missing"))) == len(X)


def test_a_panel_from_two_prostate_cohorts_is_validated_on_a_third(public_data, tmp_path):
    yu, lapointe, tomlins = (public_data / f"sets/prostate4_{name}" for name in ("yu", "lapointe", "tomlins"))
    sheets = "--samples", yu / "samples.csv", "--samples", lapointe / "samples.csv", "--label", "label"
    made = run("run", yu / "matrix.csv.gz", lapointe / "matrix.csv.gz", *sheets, "--out", tmp_path / "study")
    assert made.exit_code == 0, made.output
    words = "predict", tmp_path / "study", tomlins / "matrix.csv.gz", "--samples", tomlins / "samples.csv"
    refused = run(*words, "--label", "label")
    assert refused.exit_code == 2
    assert "--standardize" in refused.stderr
    assert len(printed(run(*words, "--label", "label", "--standardize", "--out", tmp_path / "out"))) == 76
    metrics = json.loads((tmp_path / "out/summary.json").read_text())["metrics"]
    assert metrics["balanced_accuracy"]["low"] > 1 / 3
