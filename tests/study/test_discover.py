import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import gpusel
from gpusel.core.device import Device
from samples import UNPAIRED, classes


@pytest.mark.parametrize("k", [2, 3])
def test_the_nested_loop_equals_a_grid_search_in_cross_validation(k, device):
    X, y = classes(60, 400, k)
    outer, inner, sizes = StratifiedKFold(4), StratifiedKFold(3), [2, 5, 10, 30]
    pipeline = make_pipeline(SelectKBest(), StandardScaler(), SVC(kernel="linear", class_weight="balanced"))
    search = GridSearchCV(pipeline, {"selectkbest__k": sizes}, cv=inner, scoring="balanced_accuracy")
    study = gpusel.discover(
        X,
        y,
        "anova",
        classifier="svm",
        cv=outer,
        inner_cv=inner,
        sizes=sizes,
        size_rule="best",
        device=device,
    )
    assert study.predictions["predicted"].tolist() == cross_val_predict(search, X, y, cv=outer).tolist()
    assert sorted(study.panel.columns) == search.fit(X, y).best_estimator_[0].get_support(True).tolist()
    assert study.summary["nested"]["accuracy"]["value"] == np.mean(study.predictions["predicted"] == y)


def test_the_curves_are_those_of_ifs():
    X, y = classes(50, 300)
    study = gpusel.discover(X, y, max_size=12)
    apparent = gpusel.ifs(X, y, order=study.ranking.index[:12])
    pd.testing.assert_frame_equal(study.curves.loc["apparent"], apparent)
    pd.testing.assert_frame_equal(study.curves.loc["nested"], gpusel.ifs(X, y, sizes=range(1, 13)))
    assert study.summary["apparent"]["balanced_accuracy"]["value"] == apparent["balanced_accuracy"].max()
    assert study.panel.features == study.ranking.index[: len(study.panel)].tolist()


def test_planted_markers_are_found(device):
    data = gpusel.simulate(120, 20_000, n_markers=6, effect=1.8, missing_rate=0.01)
    study = gpusel.discover(data.X, data.y, device=device)
    assert set(study.ranking.index[:6]) == set(data.markers)
    assert study.summary["positive"] == "case"
    assert study.summary["nested"]["balanced_accuracy"]["low"] > 0.75
    assert all(f["low"] <= f["value"] <= f["high"] for f in study.summary["nested"].values())


@pytest.mark.parametrize("method", [*UNPAIRED, "anova:50,sirrfe"])
def test_block_and_batch_sizes_change_nothing(method):
    class Cramped(Device):
        block_bytes, batch_bytes = 3000, 20_000

    X, y = classes(30, 200, missing=0.02)
    roomy, cramped = (
        gpusel.discover(np.asfortranarray(X), y, method, cv=3, max_size=6, device=d)
        for d in ("cpu", Cramped())
    )
    assert cramped.summary == roomy.summary
    pd.testing.assert_frame_equal(cramped.predictions, roomy.predictions)


def test_the_number_of_threads_changes_nothing():
    program = (
        "import gpusel; d = gpusel.simulate(40, 9000); print(gpusel.discover(d.X, d.y).predictions.to_csv())"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", program], env={**os.environ, "NUMBA_NUM_THREADS": threads}
        )
        for threads in "12"
    }
    assert len(outputs) == 1


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a"] * 7 + ["b"], "Class 'b' has only 1 sample"),
        (["a"] * 6 + ["b"] * 2, "at least 3"),
        (np.linspace(0.1, 0.8, 8), "outcome is continuous"),
        (np.arange(8.0), "outcome is continuous"),
    ],
)
def test_outcomes_that_cannot_be_studied(y, message):
    with pytest.raises(gpusel.InputError, match=message):
        gpusel.discover(np.eye(8), y)


def test_saving_keeps_everything_and_overwrites_nothing(tmp_path):
    X, y = classes()
    study = gpusel.discover(pd.DataFrame(X).add_prefix("g"), y, cv="loo", max_size=3)
    study.save(tmp_path / "out")
    assert json.loads((tmp_path / "out/summary.json").read_text()) == study.summary
    assert "auc" not in study.summary["nested"]
    for name, index in (("ranking", 0), ("predictions", 0), ("curves", [0, 1])):
        stored = pd.read_csv(tmp_path / f"out/{name}.tsv", sep="\t", index_col=index)
        pd.testing.assert_frame_equal(stored, getattr(study, name))
    with pytest.raises(gpusel.InputError, match="already holds a result"):
        study.save(tmp_path / "out")
    study.save(tmp_path / "out", overwrite=True)
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert {"summary.json", "panel.json", "stability.tsv"} <= written
    assert gpusel.load_panel(tmp_path / "out/panel.json") == study.panel
    assert not any(name.startswith(".") for name in written)
