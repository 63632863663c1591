import numpy as np
import pytest
from sklearn.feature_selection import f_classif
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import gpusel
from gpusel.core.device import Device
from gpusel.core.inputs import as_table
from gpusel.core.outcome import as_outcome
from gpusel.core.sets import TrainingSets
from gpusel.selectors import DRPT, Anova, Lasso, Subsampled, Variance
from gpusel.selectors.chain import Chain
from gpusel.selectors.subsampled import subsample_rows
from samples import classes


def one_set(X, y, groups=None):
    return TrainingSets.of(as_table(X).open("cpu"), as_outcome(y, y), groups=groups)


def plain_subsets(X, y, count, k):
    return [
        np.argsort(-f_classif(X[rows], y[rows])[0])[:k]
        for rows in subsample_rows(one_set(X, y), count, 0.7, 0)[0]
    ]


def test_subsamples_are_stratified_and_keep_groups_whole():
    y, groups = np.r_[[0] * 20, [1] * 10, [0, 1] * 10], np.arange(50) // 2
    masks = subsample_rows(one_set(np.eye(50), y, groups), 30, 0.7, 0)[0]
    assert (masks[:, ::2] == masks[:, 1::2]).all()
    assert (np.add.reduceat(masks, [0, 20, 30], axis=1) == [14, 6, 14]).all()
    assert len(np.unique(masks, axis=0)) == 30


def test_counts_equal_a_plain_loop(device):
    X, y = classes()
    expected = np.bincount(np.concatenate(plain_subsets(X, y, 20, 6)), minlength=60)
    selector = Subsampled(Anova(k=6), n_subsamples=20, min_count=5, device=device).fit(X, y)
    assert selector.counts_.tolist() == expected.tolist()
    assert expected[selector.order_].tolist() == sorted(expected[expected >= 5], reverse=True)


def test_a_chain_runs_within_each_subsample(device):
    X, y = classes()
    method, rows = "anova:20,ridge:5", subsample_rows(one_set(X, y), 6, 0.7, 0)[0]
    chosen = np.concatenate([gpusel.rank(X[one], y[one], method).index for one in rows])
    selector = Subsampled(method, n_subsamples=6, device=device).fit(X, y)
    assert selector.counts_.tolist() == np.bincount(chosen, minlength=60).tolist()


def test_the_best_subset_is_the_one_that_scikit_learn_scores_highest(device):
    X, y = classes(effect=0.4)
    model, folds = (
        make_pipeline(StandardScaler(), SVC(kernel="linear", class_weight="balanced")),
        StratifiedKFold(5, shuffle=True, random_state=0),
    )

    def quality(subset):
        return average_precision_score(
            y, cross_val_predict(model, X[:, subset], y, cv=folds, method="decision_function")
        )

    selector = Subsampled(Anova(k=4), n_subsamples=8, n_best=1, repeats=1, device=device).fit(X, y)
    assert selector.order_.tolist() == max(plain_subsets(X, y, 8, 4), key=quality).tolist()


@pytest.mark.parametrize("earlier", [[], [Variance(k=40)]], ids=["shared", "own columns"])
@pytest.mark.parametrize(
    "selector",
    [
        Subsampled(Lasso(alpha_ratio=0.4), n_subsamples=7, n_best=3, repeats=1, metric="auc"),
        Subsampled(DRPT(variant="published"), n_subsamples=4, min_count=2),
    ],
    ids=["best", "frequent"],
)
def test_a_batch_gives_each_set_what_it_would_get_alone(earlier, selector):
    X, y = classes(36, 80, missing=0.03)
    train, cramped = np.arange(36) % 7 > np.arange(3)[:, None], Device()
    cramped.batch_bytes = 400_000
    sets = TrainingSets.of(as_table(X).open(cramped), as_outcome(y, y), train)
    for order, rows in zip(Chain.of([*earlier, selector]).rank(sets, 10).columns, train, strict=True):
        assert (
            order[order >= 0].tolist()
            == gpusel.rank(X[rows], y[rows], [*earlier, selector]).index[:10].tolist()
        )


def test_frequent_drpt_genes_are_the_planted_ones(device):
    y = np.arange(54) % 2
    X = np.random.default_rng(0).standard_normal((54, 1000))
    X[:, :10] += np.outer(y, [2, -2] * 5)
    selector = Subsampled(DRPT(max_size=10), n_subsamples=20, min_count=7, device=device)
    assert sorted(selector.fit(X, y).order_) == list(range(10))


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (Subsampled(Anova(k=2), fraction=0), "fraction must be"),
        (Subsampled(Anova(k=2), n_best=3, min_count=4), "only 3 subsets"),
        (Subsampled(Anova(k=2), n_best=3, metric="f1"), "Unknown metric"),
    ],
)
def test_bad_settings_are_explained(selector, message):
    with pytest.raises(gpusel.InputError, match=message):
        selector.fit(*classes())
