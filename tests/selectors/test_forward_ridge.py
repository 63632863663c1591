import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.utils.class_weight import compute_sample_weight

import gpusel
from gpusel.core.device import Device
from gpusel.core.inputs import as_table
from gpusel.core.outcome import as_outcome
from gpusel.core.sets import TrainingSets
from gpusel.selectors import Anova, ForwardRidge
from samples import classes, standardized


def refitting(Z, targets, weights, alpha, k):
    """Try every remaining column at every step."""

    def loss(columns):
        model = Ridge(alpha).fit(Z[:, columns], targets, sample_weight=weights)
        errors = (targets - model.predict(Z[:, columns])).T ** 2
        return np.sum(errors * weights) + alpha * np.sum(model.coef_**2)

    picks = []
    for _ in range(k):
        picks.append(min((j for j in range(Z.shape[1]) if j not in picks), key=lambda j: loss([*picks, j])))
    return picks


@pytest.mark.parametrize(
    ("n", "n_classes", "alpha", "missing"),
    [(40, 2, None, 0), (45, 4, 3.0, 0.05), (12, 2, 0.5, 0), (300, 3, None, 0.02)],
)
def test_picks_equal_those_of_refitting_scikit_learns_ridge(n, n_classes, alpha, missing, device):
    X, y = classes(n, 60, n_classes, missing=missing)
    pool, weights = Anova(k=18).fit(X, y).get_support(indices=True), compute_sample_weight("balanced", y)
    expected = refitting(standardized(X[:, pool]), np.eye(n_classes)[y], weights, alpha or 50 * n**0.5, 14)
    found = ForwardRidge(14, alpha=alpha, candidates=18, device=device).fit(X, y)
    assert found.order_.tolist() == pool[expected].tolist()


def test_a_continuous_outcome_is_regressed_on(device):
    X, _ = classes(50, 15)
    y = standardized(X)[:, :4] @ [1, -2, 0.5, 1] + np.random.default_rng(1).standard_normal(50)
    found = ForwardRidge(8, alpha=2.0, device=device).fit(X, y)
    assert found.order_.tolist() == refitting(standardized(X), y, np.ones(50), 2.0, 8)


@given(st.integers(0, 999), st.integers(2, 4))
def test_units_and_the_order_of_rows_and_columns_do_not_matter(seed, n_classes):
    X, y = classes(30, 50, n_classes, seed)
    rng = np.random.default_rng(seed)
    rows, columns = rng.permutation(30), rng.permutation(50)
    changed = (X * 10.0 ** rng.integers(-4, 5, 50) * rng.choice([-1, 1], 50))[np.ix_(rows, columns)]
    selector = ForwardRidge(10, candidates=30)
    assert columns[selector.fit(changed, y[rows]).order_].tolist() == selector.fit(X, y).order_.tolist()


def test_the_picks_are_followed_by_the_other_features_in_order_of_f_and_then_by_the_untestable():
    X, y = classes(30, 150)
    X[:, 3], X[:, 7] = 5.0, np.nan
    picks, table = ForwardRidge().fit(X, y).order_.tolist(), gpusel.rank(X, y, "forward-ridge")
    assert len(picks) == 100
    assert table.index.tolist() == picks + [j for j in gpusel.rank(X, y, "anova").index if j not in picks]
    assert table.index[-2:].tolist() == [3, 7]
    assert table["score"][:-2].is_monotonic_decreasing
    assert table["score"][-2:].isna().all()


def test_an_untestable_feature_is_not_picked_when_the_others_run_out():
    X, y = classes(20, 5)
    X[:, 0] = 1.0
    found = ForwardRidge(5).fit(X, y)
    assert found.order_[-1] == 0
    assert np.isnan(found.scores_).tolist() == [True, False, False, False, False]


def test_copies_go_by_column_and_give_way_to_a_marker_of_another_class():
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    X = rng.standard_normal((90, 40))
    X[:, 10:20] = (X[:, 10] + 4 * (y == 0))[:, None]
    X[:, 30] += 3 * (y == 1)
    assert Anova(k=3).fit(X, y).order_.tolist() == [10, 11, 12]
    assert ForwardRidge(3).fit(X, y).order_.tolist() == [10, 30, 11]


def test_sets_rank_alike_when_memory_allows_only_one_at_a_time():
    class Cramped(Device):
        batch_bytes = 20_000

    X, y = classes(36, 150, 3, missing=0.03)
    train = np.arange(36) % 7 > np.arange(3)[:, None]
    roomy, cramped = (
        ForwardRidge(candidates=80).select(TrainingSets.of(as_table(X).open(on), as_outcome(y, y), train), 12)
        for on in ("cpu", Cramped())
    )
    np.testing.assert_array_equal(roomy.order, cramped.order)


def test_it_finds_planted_markers():
    data = gpusel.simulate(158, 20_000, n_markers=10)
    assert set(gpusel.rank(data.X, data.y, "forward-ridge:10").index) == set(data.markers)


@pytest.mark.parametrize("setting", [{"alpha": 0}, {"candidates": 0}, {"candidates": 2.5}])
def test_bad_settings_are_explained(setting):
    with pytest.raises(gpusel.InputError, match=f"{next(iter(setting))} must be"):
        ForwardRidge(**setting).fit(*classes())
