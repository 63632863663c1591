import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import gpusel
from gpusel.cli import app
from samples import UNPAIRED, classes

SMALL = {"cv": 3, "inner_cv": 2, "max_size": 4}


def confounded(seed, n=80, effect=0.0):
    """The batch agrees 80% with the label, and shifts every feature. Age moves the first."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    batch = np.where(np.arange(n) % 10 < 2, 1 - y, y)
    sheet = pd.DataFrame({"age": rng.normal(60, 9, n), "batch": np.array(["x", "y"])[batch], "label": y})
    X = rng.standard_normal((n, 300)) + np.outer(batch, np.random.default_rng(0).normal(0, 2, 300))
    X[:, :3] += effect * y[:, None] + sheet[["age"]].to_numpy() / 5
    sheet.index = [f"s{i}" for i in range(n)]
    return pd.DataFrame(X, sheet.index).add_prefix("f"), sheet


@pytest.mark.parametrize(
    ("method", "option"),
    [("anova", "covariates"), ("ridge", "covariates"), (None, "covariates"), (None, "batch")],
)
def test_a_pure_batch_effect_scores_chance(method, option):
    plain, adjusted = [], []
    for X, sheet in map(confounded, range(12)):
        for found, given in (plain, {}), (adjusted, {option: sheet["batch"]}):
            study = gpusel.discover(X, sheet["label"], method, max_size=10, **given)
            found.append(study.summary["nested"]["balanced_accuracy"]["value"])
    assert np.mean(plain) > 0.6
    assert np.mean(adjusted) == pytest.approx(0.5, abs=0.06)


def test_the_covariates_alone_are_reported():
    X, sheet = confounded(0, effect=3)
    study = gpusel.discover(X, sheet["label"], covariates=sheet[["age", "batch"]])
    assert study.summary["covariates_alone"]["balanced_accuracy"]["value"] == pytest.approx(0.8, abs=0.03)
    assert set(study.panel.features[:1]) < {"f0", "f1", "f2"}
    assert "covariates alone" in str(study)


def test_the_panel_equals_residuals_and_a_pipeline(tmp_path):
    (X, sheet), (new, new_sheet) = confounded(0, effect=1), confounded(1, effect=1)
    options = {"covariates": sheet[["age", "batch"]], "sizes": [5], "classifier": "lr(C=1, tol=1e-9)"}
    gpusel.discover(X, sheet["label"], **options).save(tmp_path)
    panel = gpusel.load_panel(tmp_path)
    known, new_known = (pd.get_dummies(s[["age", "batch"]], drop_first=True) for s in (sheet, new_sheet))
    effects = LinearRegression().fit(known, X[panel.features])
    model = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10, max_iter=1000))
    model.fit(X[panel.features] - effects.predict(known), sheet["label"])
    expected = model.decision_function(new[panel.features] - effects.predict(new_known))
    found = panel.predict_table(new, covariates=new_sheet[["batch", "age"]])["score"]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    with pytest.raises(gpusel.InputError, match="lack 'age', 'batch'"):
        panel.predict(new)


@pytest.mark.parametrize("option", [("--covariates", "Age,batch"), ("--batch", "batch")], ids=lambda o: o[0])
def test_the_commands_take_them_from_the_sheet(option, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, (X, sheet) in ("old", confounded(0, effect=4)), ("new", confounded(1, effect=4)):
        X.T.to_csv(f"{name}.csv")
        sheet[::-1].to_csv(f"{name}_sheet.csv")

    def command(text, *more):
        return CliRunner().invoke(app, [*text.split(), *more], catch_exceptions=False)

    command("run old.csv --samples old_sheet.csv --label label --out out --force f9", *option)
    assert json.loads((tmp_path / "out/summary.json").read_text())["panel"][0] == "f9"
    page = (tmp_path / "out/report.html").read_text()
    assert ("covariates alone" if option[0] == "--covariates" else "ComBat took") in page
    assert "batch" in command("predict out new.csv").stderr
    predicted = pd.read_csv(
        io.StringIO(command("predict out new.csv --samples new_sheet.csv").stdout), sep="\t"
    )
    assert np.mean(predicted["predicted"] == sheet["label"][predicted["sample"]].to_numpy()) > 0.7


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (lambda y: {"ward": np.array(["a", "b"])[y]}, "fully confounded with 'ward'"),
        (lambda y: {"plate": [f"p{i % 4}" for i in range(len(y))]}, "fully confounded"),
        (lambda y: {"a": np.sin(np.arange(80)), "b": np.sin(np.arange(80)) + y}, "'a', 'b' together"),
        (lambda y: {"age": np.where(np.arange(80) == 3, np.nan, 1.0)}, "missing for samples 's3'"),
        (lambda y: {"id": [f"s{i}" for i in range(80)]}, "too many for categories"),
        (lambda y: "age", "values for each sample"),
    ],
)
def test_bad_covariates_are_named(covariates, message):
    X, sheet = confounded(0)
    with pytest.raises(gpusel.InputError, match=message):
        gpusel.discover(X, sheet["label"], covariates=covariates(sheet["label"].to_numpy()))


@pytest.mark.parametrize("method", UNPAIRED)
def test_a_test_fold_teaches_no_adjustment(method):
    (X, _), rows = classes(36, 60, missing=0.02), np.arange(36)
    y, age, test = rows // 3 % 2, np.sin(rows), rows % 3 == 0
    splits = [(rows[rows % 3 != fold], rows[rows % 3 == fold]) for fold in range(3)]
    options = {**SMALL, "cv": splits, "batch": rows // 18}
    before = gpusel.discover(X, y, method, covariates=age, **options)
    after = gpusel.discover(X + 9 * (test * y)[:, None], y, method, covariates=age + 5 * test, **options)
    assert before.fold_panels[0] == after.fold_panels[0]


def test_shuffles_keep_the_link_with_the_batch():
    X, sheet = confounded(0)
    null = gpusel.discover(
        X, sheet["label"], covariates=sheet["batch"], permutations=1, **SMALL
    ).context.cohort
    (shuffled,) = null.shuffle_codes(0, [5])
    assert (shuffled != sheet["label"]).any()
    assert np.mean(shuffled == (sheet["batch"] == "y")) == 0.8


def test_forced_features_lead_every_panel():
    X, sheet = confounded(0, effect=3)
    study = gpusel.discover(X, sheet["label"], force=["f200", "f1"], **SMALL)
    for panel in study.panel, *study.fold_panels:
        assert panel.features[:2] == ["f200", "f1"]
        assert len(set(panel.features)) == len(panel)
    assert study.ranking.index[:2].tolist() == ["f200", "f1"]
    with pytest.raises(gpusel.InputError, match="Raise max_size"):
        gpusel.discover(X, sheet["label"], force=["f1", "f2"], max_size=1)


def test_a_quantity_in_another_unit_is_refused(tmp_path, caplog):
    X, y = classes(40, 30)
    age = np.linspace(30, 79, 40)
    study = gpusel.discover(X, y, covariates={"age": age}, **SMALL)
    study.save(tmp_path)
    panel, expected = gpusel.load_panel(tmp_path), study.panel.predict(X, covariates={"age": age + 15})
    for factor in 12, 365, 1 / 12:
        with pytest.raises(gpusel.InputError, match="'age' ran from 30 to 79"):
            panel.predict(X, covariates={"age": factor * age})
    assert len(panel.predict(X, covariates={"age": 12 * age}, check_scale=False)) == 40
    panel.predict(X, covariates={"age": np.append(age[1:], 999)})
    assert "samples '39' lie far outside" in caplog.text
    content = json.loads((tmp_path / "panel.json").read_text())
    del content["fit"]["adjustment"]["ranges"]
    (tmp_path / "panel.json").write_text(json.dumps(content))
    assert gpusel.load_panel(tmp_path).predict(X, covariates={"age": age + 15}).tolist() == expected.tolist()


def test_a_word_among_ages_is_named():
    X, y = classes(20, 5)
    with pytest.raises(gpusel.InputError, match="'age' holds numbers, but also '>89'"):
        gpusel.rank(X, y, covariates={"age": [*map(str, range(30, 49)), ">89"]})


def test_the_commands_take_them_from_a_single_table_and_keep_the_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = classes(40, 6)
    age = 50.5 + 10 * y + np.arange(40) % 7
    table = pd.DataFrame(X).add_prefix("g").add_prefix("s", axis=0).assign(status=y, age=age)
    table.rename_axis("sample").to_csv("m.csv")

    def run(words):
        return CliRunner().invoke(app, words.split())

    ranked = pd.read_csv(
        io.StringIO(run("rank m.csv --label status --covariates age:number").stdout), sep="\t"
    )
    np.testing.assert_allclose(ranked["p_value"], gpusel.rank(X, y, covariates=age)["p_value"])
    assert run("run m.csv --label status --covariates age --cv 3 --max-size 3 --out study").exit_code == 0
    assert len(run("predict study m.csv").stdout.splitlines()) == 41
    summary = (tmp_path / "study/summary.json").read_bytes()
    assert "holds a study" in run("predict study m.csv --out study --overwrite").stderr
    assert (tmp_path / "study/summary.json").read_bytes() == summary
