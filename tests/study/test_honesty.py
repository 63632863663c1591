"""A test fold influences nothing, and noise looks like noise."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpusel
from gpusel.selectors import Anova
from samples import UNPAIRED, classes

ROWS = np.arange(36)
SPLITS = [(ROWS[fold != ROWS % 3], ROWS[fold == ROWS % 3]) for fold in range(3)]


def fold_panels_before_and_after(method, seed, device, **options):
    rng = np.random.default_rng(seed)
    X, _ = classes(36, 80, seed=seed, missing=0.03)
    y, fold = ROWS // 3 % (2 + seed % 2), seed % 3
    changed_X, changed_y, test = X.copy(), y.copy(), SPLITS[fold][1]
    changed_y[test] = rng.permutation(y[test])
    changed_X[test] = rng.random((12, 80)) * 10.0 ** rng.integers(0, 12, 80) * (1 + changed_y[test, None])
    changed_X[test[0], ::2] = np.nan
    return [
        gpusel.discover(
            A, b, method, cv=SPLITS, inner_cv=3, max_size=8, device=device, **options
        ).fold_panels[fold]
        for A, b in ((X, y), (changed_X, changed_y))
    ]


@pytest.mark.parametrize("method", [*UNPAIRED, "variance:40,anova:20,sirrfe"])
@settings(max_examples=5)
@given(
    seed=st.integers(0, 10**6), classifier=st.sampled_from(["svm", "svm-rbf", "lr"]), grouped=st.booleans()
)
def test_changing_a_test_fold_leaves_its_panel_unchanged(method, device, seed, classifier, grouped):
    groups = ROWS % 18 if grouped else None
    before, after = fold_panels_before_and_after(method, seed, device, classifier=classifier, groups=groups)
    assert before == after


@pytest.mark.parametrize(
    "steps",
    [
        "quantile",
        "impute-mean",
        "impute-knn:2,zscore,quantile",
        "max-missing:0.05,log2",
        "min-iqr:2",
        "min-mean:25",
        "min-effect:0.3",
        "class-means-any-below:25",
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_preprocessing_learns_nothing_from_a_test_fold(steps, seed, device):
    before, after = fold_panels_before_and_after("anova", seed, device, preprocess=steps)
    assert before == after


@pytest.mark.parametrize("seed", range(3))
def test_the_choice_of_candidate_learns_nothing_from_a_test_fold(seed):
    before, after = fold_panels_before_and_after("anova|ridge", seed, "cpu", classifier="lr,svm(C=0.01|1)")
    assert before == after


def test_the_leak_test_catches_a_selector_that_peeks():
    class Peeking(Anova):
        def select(self, sets, k):
            return super().select(replace(sets, train=np.ones_like(sets.train)), k)

    before, after = fold_panels_before_and_after(Peeking(), 0, "cpu")
    assert before != after


def figures(studies, kind, metric="balanced_accuracy"):
    return np.array([study.summary[kind][metric]["value"] for study in studies])


@pytest.mark.parametrize("options", [{}, {"classifier": "svm", "sizes": [20]}], ids=["defaults", "top 20"])
def test_noise_scores_chance_when_nested_and_near_one_when_not(options):
    noise = [np.random.default_rng(seed).standard_normal((40, 5000)) for seed in range(30)]
    studies = [gpusel.discover(X, np.arange(40) % 2, **options) for X in noise]
    # One study's SD is about 0.12, so the mean of 30 has a standard error of 0.022.
    assert figures(studies, "nested").mean() == pytest.approx(0.5, abs=0.06)
    assert figures(studies, "apparent").mean() > 0.95


def test_near_copies_score_chance_only_when_grouped():
    subjects, studies = np.arange(60) // 3, {"grouped": [], "not": []}
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((20, 500))[subjects] + 0.1 * rng.standard_normal((60, 500))
        studies["grouped"].append(gpusel.discover(X, subjects % 2, groups=subjects, max_size=20))
        studies["not"].append(gpusel.discover(X, subjects % 2, max_size=20, merge_copies=False))
    assert figures(studies["grouped"], "nested").mean() == pytest.approx(0.5, abs=0.1)
    assert figures(studies["not"], "nested").mean() > 0.9


@pytest.mark.parametrize("classifier", ["svm", "svm-rbf", "lr"])
def test_a_rare_class_is_not_sacrificed(classifier):
    y = np.arange(120) < 18
    markers = [np.random.default_rng(seed).standard_normal((120, 1)) + y[:, None] for seed in range(10)]
    studies = [gpusel.discover(X, y, classifier=classifier) for X in markers]
    sensitivity, specificity = (figures(studies, "nested", m).mean() for m in ("sensitivity", "specificity"))
    assert min(sensitivity, specificity) > 0.6
    assert abs(sensitivity - specificity) < 0.12
