import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from gpusel.core.outcome import as_outcome
from gpusel.evaluation.intervals import sample_sizes, wilson
from gpusel.evaluation.metrics import Predictions, measure
from gpusel.evaluation.size_rules import InnerCurve


def predictions(fold, truth, scores):
    return Predictions(fold, np.arange(len(fold)), truth, scores.argmax(axis=2), scores)


@given(st.integers(0, 10**6), st.integers(2, 4))
def test_metrics_equal_scikit_learn(seed, k):
    fold, truth = np.arange(48) // 12, np.arange(48) % 6 % k
    scores = np.random.default_rng(seed).integers(0, 5, (1, 48, k)) + np.eye(k)[truth]
    cases, predicted = [1] if k == 2 else range(k), scores[0].argmax(axis=1)

    def over_cases(metric, values, rows=slice(None)):
        return np.mean([metric((truth == c)[rows], values(c)[rows]) for c in cases])

    expected = {
        "accuracy": metrics.accuracy_score(truth, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
        "sensitivity": over_cases(metrics.recall_score, lambda c: predicted == c),
        "specificity": over_cases(lambda a, b: metrics.recall_score(~a, ~b), lambda c: predicted == c),
        "mcc": metrics.matthews_corrcoef(truth, predicted),
        "auc": np.mean(
            [over_cases(metrics.roc_auc_score, lambda c: scores[0, :, c], fold == f) for f in range(4)]
        ),
        "average_precision": over_cases(metrics.average_precision_score, lambda c: scores[0, :, c]),
    }
    found = measure(predictions(fold, truth, scores), np.zeros(4, int), 1 if k == 2 else None)
    assert {name: values[0] for name, values in found.items()} == pytest.approx(expected)


@given(st.permutations(range(8)))
def test_sensitivity_is_about_cases_in_any_row_order(rows):
    labels = np.array(["case"] * 4 + ["control"] * 4)[rows]
    outcome, called_control = as_outcome(labels, labels), np.array([0, 0, 0, 1, 1, 1, 1, 1])[rows]
    found = measure(
        predictions(np.zeros(8, int), outcome.codes, np.eye(2)[None, called_control]),
        np.zeros(1),
        outcome.positive,
    )
    assert (found["sensitivity"][0], found["specificity"][0]) == (0.75, 1)


def test_reversed_scores_have_auc_zero():
    truth = np.array([0, 0, 1, 1])
    assert (
        measure(predictions(np.zeros(4, int), truth, np.eye(2)[None, 1 - truth]), np.zeros(1), 1)["auc"] == 0
    )


def test_repeats_are_pooled_apart_and_then_averaged():
    truth, called = np.array([0, 0, 1, 1] * 2), np.array([0, 1, 1, 1, 0, 0, 0, 1])
    found = measure(predictions(np.arange(8) // 4, truth, np.eye(2)[None, called]), np.array([0, 1]), 1)
    assert found["mcc"][0] == pytest.approx(metrics.matthews_corrcoef(truth[:4], called[:4]))


@given(st.integers(0, 10**6))
def test_size_rules_follow_the_folds_mean_and_standard_error(seed):
    fold, truth = np.arange(55) // 11, np.arange(55) % 3 % 2
    scores = (
        np.random.default_rng(seed).random((12, 55, 2))
        + np.linspace(0, 0.4, 12)[:, None, None] * np.eye(2)[truth]
    )
    table = np.array(
        [
            [metrics.balanced_accuracy_score(truth[fold == f], s[fold == f].argmax(1)) for f in range(5)]
            for s in scores
        ]
    )
    means = table.mean(axis=1).round(12)
    within = means >= means.max() - stats.sem(table[means.argmax()]) - 1e-9
    assert InnerCurve.of(predictions(fold, truth, scores)).choose(0.0) == means.argmax()
    assert InnerCurve.of(predictions(fold, truth, scores)).choose(1.0) == within.argmax()


@given(st.integers(1, 200), st.floats(0, 1))
def test_wilson_equals_scipy(n, share):
    hits = round(share * n)
    assert wilson(hits / n, n) == pytest.approx(
        stats.binomtest(hits, n).proportion_ci(method="wilson"), abs=1e-6
    )


def test_replicates_do_not_narrow_an_interval():
    truth = np.arange(30) % 3 // 2
    assert sample_sizes(np.repeat(truth, 3), np.repeat(np.arange(30), 3), 1) == sample_sizes(
        truth, np.arange(30), 1
    )
