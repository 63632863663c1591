import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gpusel
from gpusel.core.inputs import as_table
from gpusel.core.outcome import as_outcome
from gpusel.core.sets import TrainingSets
from gpusel.selectors import MRMR, Anova
from gpusel.selectors.mrmr import greedy_order
from samples import classes, standardized


def f_values(X, y):
    """F against class indicators or a straight line, on each column's observed rows."""
    design = np.column_stack([np.ones(len(y)), y]) if y.dtype.kind == "f" else np.eye(y.max() + 1)[y]
    found = []
    for x in X.T:
        seen, df = ~np.isnan(x), design.shape[1] - 1
        error = np.linalg.lstsq(design[seen], x[seen])[1][0]
        found.append((seen.sum() * x[seen].var() - error) / df / (error / (seen.sum() - df - 1)))
    return np.array(found)


def plain_mrmr(X, y, k):
    Z, relevance = standardized(X), f_values(X, y)
    picks, quotients = [relevance.argmax()], [relevance.max()]
    while len(picks) < k:
        found = relevance / np.abs(Z.T @ Z[:, picks] / len(X)).clip(0.001).mean(axis=1)
        found[picks] = -1
        picks.append(found.argmax())
        quotients.append(found.max())
    return picks, quotients


@pytest.mark.parametrize("outcome", [2, 4, "continuous"])
def test_picks_equal_a_plain_search(outcome, device):
    X, y = classes(45, 3000, 2 if outcome == "continuous" else outcome, missing=0.03)
    y = y + np.linspace(0, 1, 45) if outcome == "continuous" else y
    selector, (picks, quotients) = MRMR(k=30, device=device).fit(X, y), plain_mrmr(X, y, 30)
    assert selector.order_.tolist() == picks
    np.testing.assert_allclose(selector.quotients_, quotients, rtol=1e-8)


@given(
    seed=st.integers(0, 10**6),
    k=st.integers(1, 14),
    growth=st.integers(1, 30),
    effect=st.sampled_from([0.0, 2.0]),
    own_columns=st.booleans(),
)
def test_a_small_working_set_loses_nothing_in_any_set(seed, k, growth, effect, own_columns):
    X, y = classes(37, 200, seed=seed, effect=effect, missing=0.02)
    train = np.arange(37) % 7 > np.arange(3)[:, None]
    sets = TrainingSets.of(as_table(X).open("cpu"), as_outcome(y, y), train)
    columns = np.arange(150) + 20 * np.arange(3)[:, None] if own_columns else np.tile(np.arange(200), (3, 1))
    sets = sets.keeping(columns) if own_columns else sets
    orders, _ = greedy_order(sets, Anova().statistics(sets).strength, k, growth)
    for order, rows, own in zip(orders, train, columns, strict=True):
        assert order.tolist() == plain_mrmr(X[rows][:, own], y[rows], k)[0]


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_picks_equal_those_of_mrmrs(task):
    mrmrs, pl = pytest.importorskip("mrmrs"), pytest.importorskip("polars")
    pytest.importorskip("pyarrow")
    X, y = classes(60, 4000, 3)
    y = y + np.linspace(0, 1, 60) if task == "regression" else y
    expected = mrmrs.mrmr(pl.DataFrame(X, schema=list(map(str, range(4000)))), pl.Series(y), 25, task)
    assert MRMR(k=25).fit(X, y).order_.tolist() == [int(feature.name) for feature in expected]


def test_of_two_copies_the_earlier_is_picked_first(device):
    X, y = classes(40, 1500)
    order = MRMR(k=20, device=device).fit(np.hstack([X, 3 * X + 1]), y).order_.tolist()
    assert all(column < 1500 or column - 1500 in order[:step] for step, column in enumerate(order))


def test_perfect_features_come_first_and_constant_ones_last(device):
    X, y = classes(30, 6)
    X[:, 0], X[:, 2], X[:, 4], X[:, 5] = 1, np.nan, y, -y
    table = gpusel.rank(X, y, "mrmr", device=device)
    assert table.index[:2].tolist() == [4, 5]
    assert table.index[4:].tolist() == [0, 2]
    assert table["score"].isna().tolist() == [False] * 4 + [True] * 2


def test_without_k_it_picks_a_hundred_and_the_rest_follow_by_f():
    X, y = classes(40, 300)
    picks, table = plain_mrmr(X, y, 100)[0], gpusel.rank(X, y, "mrmr")
    by_f = np.argsort(-stats.f_oneway(X[y == 0], X[y == 1]).statistic)
    assert MRMR().fit(X, y).order_.tolist() == picks
    assert table.index.tolist() == picks + [column for column in by_f if column not in picks]
    assert table["score"].is_monotonic_decreasing
