import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpusel
from gpusel.core.inputs import as_table
from gpusel.core.outcome import as_outcome
from gpusel.core.sets import TrainingSets
from gpusel.selectors import SIRRFE, Anova, Lasso, Ridge, TTest
from gpusel.selectors.chain import Chain
from samples import UNPAIRED, classes


@parametrize_with_checks([make(k=2) for make in UNPAIRED.values()])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_a_pipeline_keeps_feature_names():
    X, y = classes(effect=3)
    X = pd.DataFrame(X).add_prefix("g")
    pipeline = make_pipeline(TTest(k=3), SVC()).set_output(transform="pandas").fit(X, y)
    kept = X.columns[np.sort(pipeline[0].order_)]
    pd.testing.assert_frame_equal(pipeline[0].transform(X), X[kept])
    assert pipeline.score(X, y) > 0.9


@pytest.mark.parametrize("method", [*UNPAIRED, *(f"variance:60,{name}" for name in UNPAIRED), "lasso,sirrfe"])
def test_a_batch_gives_each_set_what_it_would_get_alone(method, device):
    X, y = classes(36, 150, 3, missing=0.03)
    train = np.arange(36) % 7 > np.arange(3)[:, None]
    matrix = as_table(X).open(device)
    orders = Chain.of(method).rank(TrainingSets.of(matrix, as_outcome(y, y), train), 12).columns
    for order, rows in zip(matrix.device.to_host(orders), train, strict=True):
        assert order.tolist() == gpusel.rank(X[rows], y[rows], method, device="cpu").index[:12].tolist()


def test_a_chain_equals_its_steps_run_by_hand():
    X, y = classes(30, 300)
    columns = np.arange(300)
    for step in Anova(k=100), Lasso():
        columns = columns[step.fit(X[:, columns], y).get_support()]
    expected = columns[SIRRFE().fit(X[:, columns], y).order_]
    assert gpusel.rank(X, y, [Anova(k=100), "lasso", SIRRFE()]).index.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("anvoa", "Did you mean 'anova'"),
        ("anova:ten", "whole number"),
        (Anova(k=0), "k must be"),
        (Ridge(alpha=-1), "alpha must be"),
        (Lasso(alpha_ratio=2), "at most 1"),
        (SIRRFE(step="half"), "step must be"),
        (SVC(), "method must be"),
    ],
)
def test_bad_settings_are_explained(method, message):
    with pytest.raises(gpusel.InputError, match=message):
        gpusel.rank(*classes(), method)
