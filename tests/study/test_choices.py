"""Studies with several candidates, permutation tests and the further figures."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.feature_selection import SelectKBest, chi2, f_classif
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import gpusel
from gpusel.classifiers import SVM
from gpusel.evaluation.permutations import shuffled_codes
from gpusel.selectors import Anova, Ridge
from samples import classes

OUTER, INNER = StratifiedKFold(4), StratifiedKFold(3)


def test_the_winner_is_picked_inside_the_nested_loop(device):
    X, y = classes(60, 200, effect=0.7)
    pipeline = make_pipeline(SelectKBest(), StandardScaler(), SVC(kernel="linear", class_weight="balanced"))
    grid = [
        {"selectkbest__score_func": [score], "svc__C": [C], "selectkbest__k": [3, 10]}
        for score in (f_classif, chi2)
        for C in (0.1, 10)
    ]
    search = GridSearchCV(pipeline, grid, cv=INNER, scoring="balanced_accuracy")
    settings = {"cv": OUTER, "inner_cv": INNER, "sizes": [3, 10], "size_rule": "best", "device": device}
    study = gpusel.discover(X, y, "anova|chi2", classifier="svm(C=0.1|10)", **settings)
    assert study.predictions["predicted"].tolist() == cross_val_predict(search, X, y, cv=OUTER).tolist()
    assert (study.comparison["folds_won"] > 0).sum() > 1


@pytest.mark.parametrize("p", [20, 200])
def test_the_comparison_has_each_candidate_alone_and_the_baseline(p, device):
    X, y = classes(48, p, effect=0.7)
    methods, settings = {"F": Anova(), "filtered": [Anova(k=15), Ridge()]}, {"cv": OUTER, "max_size": 6}
    study = gpusel.discover(X, y, methods, classifier=["lr", SVM()], device=device, **settings)
    alone = [
        gpusel.discover(X, y, m, classifier=c, **settings) for m in methods.values() for c in ("lr", SVM())
    ]
    everything = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", tol=1e-8))
    called = [*(one.predictions["predicted"] for one in alone), cross_val_predict(everything, X, y, cv=OUTER)]
    assert study.comparison.index[[0, 3, 4]].tolist() == [
        ("F", "lr"),
        ("filtered", "SVM()"),
        ("all features", "lr"),
    ]
    np.testing.assert_allclose(study.comparison["mcc"], [metrics.matthews_corrcoef(y, one) for one in called])
    by_fold = [
        [metrics.balanced_accuracy_score(y[rows], one[rows]) for _, rows in OUTER.split(X, y)]
        for one in called
    ]
    assert study.summary["friedman"]["p_value"] == pytest.approx(
        stats.friedmanchisquare(*np.round(by_fold, 12)).pvalue
    )


def test_classifiers_share_each_ranking():
    class Counted(Anova):
        def select(self, sets, k):
            ranked.append(len(sets))
            return super().select(sets, k)

    ranked = []
    gpusel.discover(*classes(), Counted(), classifier="lr,svm,svm-rbf", cv=4, inner_cv=3, max_size=3)
    assert sum(ranked) == (4 + 1) * (3 + 1)


def test_overwriting_removes_an_earlier_comparison(tmp_path):
    study = gpusel.discover(*classes(), "anova|ridge", cv=3, max_size=2)
    study.save(tmp_path)
    assert len(pd.read_csv(tmp_path / "comparison.tsv", sep="\t")) == 3
    replace(study, comparison=None).save(tmp_path, overwrite=True)
    assert not (tmp_path / "comparison.tsv").exists()


@pytest.mark.parametrize("groups", [None, np.arange(36) % 18], ids=["rows", "groups"])
@pytest.mark.parametrize("method", ["anova", "pearson"])
def test_each_permutation_is_the_whole_study_on_shuffled_labels(groups, method, device):
    X, y = classes(36, 80)[0], np.arange(36) % 3
    settings = {"cv": 3, "inner_cv": 2, "max_size": 5, "groups": groups, "seed": 7, "preprocess": "quantile"}
    summary = gpusel.discover(X, y, method, permutations=4, device=device, **settings).summary
    reruns = [gpusel.discover(X, shuffled_codes(y, groups, 7, job), method, **settings) for job in range(4)]
    null = np.array([rerun.summary["nested"]["balanced_accuracy"]["value"] for rerun in reruns])
    assert summary["permutation"]["null"] == pytest.approx(null)
    assert (
        summary["permutation"]["p_value"]
        == (1 + (null >= summary["nested"]["balanced_accuracy"]["value"]).sum()) / 5
    )


def test_a_real_signal_beats_every_permutation():
    study = gpusel.discover(*classes(effect=3), cv=3, inner_cv=2, max_size=4, permutations=39)
    assert study.summary["permutation"]["p_value"] == 1 / 40
    assert "p = 0.025" in str(study)


def test_confusion_recall_and_selection_frequency():
    X, y = classes(60, 80, 3)
    study = gpusel.discover(X, y, cv=5, max_size=8)
    called = study.predictions["predicted"]
    assert [list(row.values()) for row in study.summary["confusion"].values()] == metrics.confusion_matrix(
        y, called
    ).tolist()
    assert list(study.summary["recall"].values()) == pytest.approx(
        metrics.recall_score(y, called, average=None)
    )
    counts = pd.Series([feature for panel in study.fold_panels for feature in panel.features]).value_counts()
    assert study.stability["frequency"][counts.index].tolist() == (counts / 5).tolist()
    assert set(study.stability.query("in_panel").index) == set(study.panel.features)


def test_a_curve_that_is_still_rising_is_pointed_out():
    y = np.arange(200) % 2
    X = np.random.default_rng(0).standard_normal((200, 60))
    diffuse, single = X + 0.6 * y[:, None], X + 4 * np.outer(y, np.arange(60) == 0)
    assert "still rising" in str(gpusel.discover(diffuse, y, cv=2, max_size=10))
    assert not gpusel.discover(single, y, cv=2, max_size=10).summary["still_rising"]


def test_shuffles_that_empty_a_filter_or_a_cohorts_class_do_not_end_the_study():
    X, y = classes(effect=3)
    assert (
        gpusel.discover(X, y, preprocess="min-effect:4", cv=3, max_size=2, permutations=4).summary[
            "permutation"
        ]["null"]
        == [0.5] * 4
    )
    rare, cohorts = np.arange(40) % 10 == 0, np.arange(40) // 10
    study = gpusel.discover(X, rare, cv="cohort", cohorts=cohorts, max_size=2, permutations=30)
    assert study.summary["permutation"]["n"] == 30


def test_scores_of_different_classifiers_are_pooled_on_one_scale():
    class Shifted(LogisticRegression):
        def __init__(self, shift):
            super().__init__()
            self.shift = shift

        def decision_function(self, X):
            return super().decision_function(X) + self.shift

        def predict(self, X):
            return (super().decision_function(X) > 0).astype(int)

    X, y = classes(60, 40, effect=0.7)
    near, far = (gpusel.discover(X, y, classifier=["knn", Shifted(shift)], max_size=3) for shift in (1, 99))
    assert (near.comparison["folds_won"][:2] > 0).all()
    assert near.summary["nested"] == far.summary["nested"]
    assert near.predictions["score"].between(0, 1).all()
