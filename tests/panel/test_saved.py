import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import gpusel
from gpusel.classifiers import CLASSIFIERS
from gpusel.classifiers.cuml import CumlEstimator
from gpusel.classifiers.final import built_in
from samples import classes

DATA = Path(__file__).parent / "data"
BUILT_IN = [name for name in CLASSIFIERS if not name.startswith("cuml")]


def frame(X):
    return pd.DataFrame(X).add_prefix("g").add_prefix("s", axis=0)


def reloaded(panel, folder):
    (folder / "panel.json").write_bytes(panel.to_json())
    return gpusel.load_panel(folder)


class Holdout:
    def get_n_splits(self, *_, **__):
        return 1

    def split(self, X, *_, **__):
        yield np.arange(45), np.arange(45, 60)


def assert_reproduces_a_fold(X, y, folder, atol=1e-6, **settings):
    """A study of a fold's training rows must predict the fold's test rows as the whole study did."""
    expected = gpusel.discover(X, y, cv=Holdout(), sizes=[4], **settings).predictions
    study = gpusel.discover(X[:45], y[:45], cv=2, sizes=[4], **settings)
    panel = reloaded(study.panel, folder)
    found, scores = panel.predict_table(X[45:]), expected.filter(like="score").columns
    assert panel == study.panel
    assert found["predicted"].tolist() == expected["predicted"].tolist()
    np.testing.assert_allclose(found[scores], expected[scores], atol=atol)
    pd.testing.assert_frame_equal(found, study.panel.predict_table(X[45:]), check_exact=False, atol=1e-12)


@pytest.mark.parametrize(("k", "standardize"), [(2, True), (3, True), (4, False)])
@pytest.mark.parametrize("classifier", BUILT_IN)
def test_a_saved_panel_reproduces_the_study(classifier, k, standardize, tmp_path, device):
    X, y = classes(60, 30, k, missing=0.02)
    settings = {"classifier": classifier, "standardize": standardize, "device": device}
    assert_reproduces_a_fold(frame(X), np.array(list("abcd"))[y], tmp_path, 1e-3, **settings)


@pytest.mark.parametrize(
    "steps",
    [
        "log2",
        "m-value,impute-mean",
        "log-cpm",
        "impute-mean,quantile",
        "log2,max-missing:0.5,zscore,impute-mean",
    ],
)
def test_fitted_preprocessing_travels(steps, tmp_path):
    X, y = classes(60, 30, missing=0.02)
    X = frame(X / 50)
    assert_reproduces_a_fold(X, y, tmp_path, preprocess=steps)
    panel, other = gpusel.load_panel(tmp_path), X.iloc[:, ::-1].assign(extra=0.5)
    pd.testing.assert_frame_equal(panel.predict_proba(other), panel.predict_proba(X))
    if "quantile" in steps:
        with pytest.raises(gpusel.InputError, match="whole matrix"):
            panel.predict(X[panel.features])


@pytest.mark.parametrize("classifier", ["lr", "svm", "lda", "nb", "mlp"])
def test_these_panels_hold_no_samples(classifier):
    sizes = []
    for n in (30, 300):
        X, y = classes(n, 20, 3, missing=0.02)
        study = gpusel.discover(X, y, classifier=classifier, preprocess="impute-knn", cv=2, sizes=[5])
        sizes.append(study.panel.to_json().count(b","))
    assert sizes[0] == sizes[1]


def test_a_later_change_to_the_matrix_changes_nothing():
    X, y = classes()
    changed = X.copy()
    studies = [gpusel.discover(one, y, preprocess="quantile", cv=2, sizes=[3]) for one in (X, changed)]
    changed[:] = 0
    assert studies[0].panel.to_json() == studies[1].panel.to_json()


def test_an_outside_estimator_leaves_only_features(tmp_path):
    X, y = classes()
    study = gpusel.discover(X, y, classifier=GaussianNB(), cv=2, sizes=[3])
    panel = reloaded(study.panel, tmp_path)
    assert panel.features == study.panel.features
    with pytest.raises(gpusel.InputError, match=r"GaussianNB\(\) is an outside estimator"):
        panel.predict(X)
    assert gpusel.discover(X, y, features=panel, cv=2).panel.predict(X).shape == y.shape


def test_cuml_models_are_kept_in_the_built_in_forms():
    svc = SimpleNamespace(C=2.0, class_weight=None, kernel="rbf", gamma=0.1)
    assert repr(built_in(CumlEstimator(svc))) == "SVM(C=2.0, class_weight=None, gamma=0.1, kernel='rbf')"
    logistic = SimpleNamespace(C=3.0, class_weight="balanced")
    assert repr(built_in(CumlEstimator(logistic))) == "LogisticRegression(C=3.0)"


@pytest.mark.parametrize(
    "path", sorted(DATA.glob("v*/*.json")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_every_format_version_predicts_as_it_did(path):
    """These files are never to be written again: users have others like them."""
    X = pd.read_csv(path.parent / "new.csv", index_col=0)
    expected = pd.read_csv(path.with_suffix(".tsv"), sep="\t", index_col=0)
    found = gpusel.load_panel(path).predict_table(X)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_exact=False, atol=1e-8)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "Upgrade gpusel"),
        ('"format": "gpusel-panel"', '"format": "other"', "not a panel"),
        ('"named"', "named", "not valid JSON"),
        ('"form": "linear"', '"form": "pickle"', "fit.model.form must be one of"),
        ('"centre": [', '"centre": [1, ', "fit.scaling.centre must be 3 finite"),
        ('"intercepts": [', '"intercepts": [NaN], "other": [', "intercepts must be"),
        ('"weights": [[', '"weights": [["1", 2, 3]], "other": [[', "weights must be"),
        ('"slope"', '"slant"', "fit.calibration.slope is missing"),
        ('"positive": 1', '"positive": 2', "positive must be"),
    ],
)
def test_a_damaged_file_is_refused(old, new, message, tmp_path):
    text = (DATA / "v1/lr.json").read_text()
    assert old in text
    assert json.loads(text)["format_version"] == 1
    (tmp_path / "panel.json").write_text(text.replace(old, new))
    with pytest.raises(gpusel.InputError, match=message):
        gpusel.load_panel(tmp_path / "panel.json")
