"""A batch of shuffles scores each as a whole study of those labels would."""

import numpy as np
import pytest

import gpusel
from gpusel.evaluation.permutations import shuffled_codes
from samples import classes

DESIGNS = {
    "default": {},
    "one size": {"sizes": [3]},
    "best size": {"size_rule": "best"},
    "repeats": {"cv": "3x2"},
    "few rows in a fold": {"cv": "monte-carlo:3", "inner_cv": "loo"},
    "candidates": {"method": "anova|ridge", "classifier": "lr,knn"},
    "groups": {"groups": np.arange(36) // 2},
}


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("design", DESIGNS)
def test_each_null_score_is_that_of_a_study_of_the_shuffled_labels(design, class_count, device):
    X, y = classes(36, 200, k=class_count)
    settings = {"cv": 4, "inner_cv": 3, "max_size": 6, "seed": 5, "device": device} | DESIGNS[design]
    actual = gpusel.discover(X, y, permutations=4, **settings).summary["permutation"]["null"]
    shuffles = [shuffled_codes(y, settings.get("groups"), 5, index) for index in range(4)]
    studies = [gpusel.discover(X, labels, **settings) for labels in shuffles]
    assert actual == pytest.approx(
        [study.summary["nested"]["balanced_accuracy"]["value"] for study in studies]
    )


def test_null_scores_do_not_depend_on_the_batch_size(monkeypatch):
    X, y = classes(36, 200)
    settings = {"cv": 3, "max_size": 4, "permutations": 7, "covariates": np.sin(np.arange(36.0))}
    expected = gpusel.discover(X, y, **settings).summary["permutation"]
    monkeypatch.setattr("gpusel.study.permutation.MAX_BATCH_LABELS", 1)
    assert gpusel.discover(X, y, **settings).summary["permutation"] == expected
