import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import gpusel
from gpusel.cli import app
from gpusel.io.manifest import MANIFEST
from gpusel.io.results import as_tsv, remove_checkpoints, write_result
from gpusel.report import list_study_files

SUMMARY = {"format_version": 1, "n_samples": 3}


def test_text_never_becomes_a_formula():
    ids = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "-1", "ER-", "a\tb"]
    lines = as_tsv(pd.DataFrame({"=x": -1.5}, index=pd.Index(ids, name="id"))).decode().splitlines()
    assert lines[0] == "id\t'=x"
    assert [line.removesuffix("\t-1.5") for line in lines[1:]] == [
        "'=1+1", "'@SUM(A1)", "'-2+3", "'+cmd", "-1", "ER-", '"a\tb"',
    ]  # fmt: skip


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def invoke_command(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


@pytest.fixture
def study_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = gpusel.simulate(24, 30)
    data.X.T.to_csv("m.csv")
    data.samples.to_csv("s.csv")
    return "--samples s.csv --label label --method ttest --cv 3 --inner-cv 2 --max-size 2"


def test_overwriting_keeps_the_user_s_files_and_the_input(study_inputs, tmp_path):
    (output_directory := tmp_path / "out").mkdir()
    pd.read_csv("m.csv").to_excel(output_directory / "tables.xlsx", index=False, engine="xlsxwriter")
    for name in ("hubs.tsv", "figure-roc.png", "enrichment.tsv", "roc.tsv"):
        (output_directory / name).write_text("user data")
    expected = read_directory(output_directory)
    for options in ("", "--overwrite"):
        assert invoke_command(f"run out/tables.xlsx {study_inputs} --out out {options}").exit_code == 0
        actual = read_directory(output_directory)
        assert actual.items() >= expected.items()
    written_names = actual.keys() - expected.keys()
    assert set(json.loads(actual[MANIFEST])["sha256"]) == written_names - {MANIFEST}
    assert written_names - set(list_study_files()) == {MANIFEST, "summary.json"}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("run absent.csv --label y --xlsx", "tables.xlsx"),
        ("run absent.csv --label y --figures", "figure-roc.png"),
        ("run absent.csv --label y --network absent.tsv", "hubs.tsv"),
        ("run absent.csv --label y", "summary.json"),
        ("run absent.csv --label y", MANIFEST),
        ("demo", "ranking.tsv"),
        ("predict absent.json absent.csv", "predictions.tsv"),
        ("predict absent.json absent.csv --label y", "roc.tsv"),
    ],
)
def test_a_conflict_is_refused_before_any_input_is_read(command, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text("{}")
    result = invoke_command(f"{command} --out . --overwrite")
    assert result.exit_code == 2
    assert f"already has '{name}'" in result.stderr
    assert read_directory(tmp_path) == {name: b"{}"}


def test_a_modified_file_is_no_longer_owned(tmp_path):
    write_result(tmp_path, SUMMARY, {"a.tsv": b"a", "b.tsv": b"b", "c.tsv": b"c"}, False)
    (tmp_path / "b.tsv").write_bytes(b"edited")
    with pytest.raises(gpusel.InputError, match=r"already has 'b\.tsv'"):
        write_result(tmp_path, SUMMARY, {"b.tsv": b"new"}, True)
    write_result(tmp_path, SUMMARY, {"a.tsv": b"new"}, True)
    actual = read_directory(tmp_path)
    assert actual.keys() == {"a.tsv", "b.tsv", "summary.json", MANIFEST}
    assert (actual["a.tsv"], actual["b.tsv"]) == (b"new", b"edited")


def test_a_manifest_owns_nothing_outside_its_directory(tmp_path):
    write_result(output_directory := tmp_path / "out", SUMMARY, {"a.tsv": b"a"}, False)
    (output_directory / "a.tsv").rename(tmp_path / "a.tsv")
    manifest = output_directory / MANIFEST
    manifest.write_text(manifest.read_text().replace("a.tsv", "../a.tsv"))
    write_result(output_directory, SUMMARY, {}, True)
    assert (tmp_path / "a.tsv").read_bytes() == b"a"


def test_a_result_without_a_manifest_is_recognised_by_its_content(tmp_path):
    user_files = {"hubs.tsv": b"gene\tdegree\n", "tables.xlsx": b"PK", "figure-roc.png": b"PNG"}
    result_files = {
        "summary.json": json.dumps(SUMMARY | {"nested": {}}).encode(),
        "ranking.tsv": b"feature\trank\tscore\ng1\t1\t2.5\n",
        "confounding.tsv": b"column\tlabel_strength\tlabel_p\tlabel_q\tscore_strength\tscore_p\tscore_q\n",
    }
    for name, content in (user_files | result_files).items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(gpusel.InputError, match="already holds a result"):
        write_result(tmp_path, SUMMARY, {}, False)
    with pytest.raises(gpusel.InputError, match=r"already has 'tables\.xlsx'"):
        write_result(tmp_path, SUMMARY, {"tables.xlsx": b"new"}, True)
    write_result(tmp_path, SUMMARY, {"ranking.tsv": b"new"}, True)
    actual = read_directory(tmp_path)
    assert actual.items() >= (user_files | {"ranking.tsv": b"new"}).items()
    assert "confounding.tsv" not in actual


def test_only_checkpoints_are_removed_from_their_directory(tmp_path):
    for name in (f"{'a1' * 16}.folds.0.npz", "my.own.data.npz"):
        (tmp_path / name).touch()
    remove_checkpoints(tmp_path)
    assert list(read_directory(tmp_path)) == ["my.own.data.npz"]
