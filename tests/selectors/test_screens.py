"""A float32 screen never changes a result: its bounds hold, and what it cannot settle is ranked exactly."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import gpusel
from gpu.fake_cupy import truncate_to_tf32
from gpusel.core.device import CPU, Device
from gpusel.core.inputs import as_table
from gpusel.core.leaders import LeaderBuffers, merge_leaders
from gpusel.core.outcome import as_outcome
from gpusel.core.screening import CenteredBlock
from gpusel.core.sets import TrainingSets
from gpusel.selectors import Anova, ElasticNet, ForwardRidge, Lasso, Ridge
from gpusel.selectors.base import ScreenedRanking
from gpusel.selectors.f_screen import FScreen
from gpusel.selectors.product_screen import ProductScreen
from gpusel.selectors.steps import method_steps
from samples import classes

SET_COUNT = 9


class TensorCores(Device):
    """The GPU's dense products, with the worst rounding that TensorFloat-32 allows."""

    prefers_dense_products = True
    product_input_error = 2.0**-10

    def multiply_approximately(self, left, right):
        with np.errstate(all="ignore"):
            return truncate_to_tf32(left) @ truncate_to_tf32(right)


def add_gaps(X, rng):
    X[rng.random(X.shape) < rng.choice([0.02, 0.3, 0.9], X.shape[1], p=[0.8, 0.15, 0.05])] = np.nan
    return X


def add_outliers(X, rng):
    X[rng.integers(len(X), size=3)] *= 10.0 ** rng.integers(0, 25, X.shape[1])
    return X


DISTORTIONS = {
    "noise": lambda X, rng: X,
    "far from zero": lambda X, rng: X + 10_000,
    "tight": lambda X, rng: 0.95 + 0.002 * X,
    "any scale": lambda X, rng: X * 10.0 ** rng.integers(-30, 30, X.shape[1]),
    "genotypes": lambda X, rng: np.clip(X.round(), -1, 1),
    "sparse": lambda X, rng: X * (rng.random(X.shape) < 0.03),
    "copies": lambda X, rng: X[:, rng.integers(12, size=X.shape[1])],
    "constant": lambda X, rng: X * (np.arange(X.shape[1]) < 3),
    "gaps": add_gaps,
    "outliers": add_outliers,
}
cases = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 10**6),
        "class_count": st.sampled_from([2, 3, 5]),
        "dtype": st.sampled_from(["float32", "float64"]),
    }
)
on_both_forms = pytest.mark.parametrize("form", [CPU, TensorCores()], ids=["sparse", "tf32"])


def make_sets(distortion, device, seed, class_count, dtype, feature_count=600):
    rng = np.random.default_rng(seed)
    y = np.arange(45) % class_count
    X = rng.standard_normal((45, feature_count))
    X[:, :5] += y[:, None] * [0.5, 1, 2, 20, 1e6]
    X = DISTORTIONS[distortion](X, rng).astype(dtype)
    train = np.arange(45) // 5 != np.arange(SET_COUNT)[:, None]
    return X, TrainingSets.of(as_table(X).open(device), as_outcome(y, y), train)


def compute_bounds(screen):
    matrix = screen.sets.matrix
    block = CenteredBlock.from_block(matrix.device, matrix.block(0, matrix.n_features))
    with np.errstate(over="ignore", invalid="ignore"):
        return screen.create_bounder()(block)[:, : matrix.n_features]


@on_both_forms
@pytest.mark.parametrize("distortion", DISTORTIONS)
@settings(max_examples=6)
@given(case=cases, standardize=st.booleans(), takes_maximum=st.booleans())
def test_no_score_exceeds_its_bound(distortion, form, case, standardize, takes_maximum):
    _, sets = make_sets(distortion, form, **case)
    # Vectors need not be centred, nor of any particular size.
    vectors = (sets.targets() + 0.1 * (sets.rows >= 0)[:, None]) * 1e-40
    for screen in FScreen(sets, 5), ProductScreen(sets, 5, vectors, standardize, takes_maximum):
        bounds = compute_bounds(screen).astype(float)
        if isinstance(screen, ProductScreen):
            bounds = screen.bound_merits(bounds)
        assert np.all(screen.rank_exactly(sets).scores <= bounds)


@on_both_forms
def test_bounds_on_ordinary_data_are_tight(form):
    X, sets = make_sets("tight", form, 0, 2, "float32")
    rows, y = sets.train[0], sets.codes[0]
    expected = stats.f_oneway(*(X[rows & (y == code)].astype(float) for code in (0, 1))).statistic
    is_leader = (expected > 3) & (expected < 50)
    ratios = compute_bounds(FScreen(sets, 5))[0, is_leader] / expected[is_leader]
    assert 1 < ratios.min() <= np.median(ratios) < 1.02


def test_the_bounds_need_their_allowance_for_rounding():
    class Overconfident(TensorCores):
        product_input_error = 0.0

    _, sets = make_sets("noise", Overconfident(), 0, 2, "float32")
    screen = FScreen(sets, 5)
    assert np.any(screen.rank_exactly(sets).scores > compute_bounds(screen))


@on_both_forms
@pytest.mark.parametrize("distortion", DISTORTIONS)
@pytest.mark.parametrize("selector", [Anova(), ForwardRidge(candidates=15), Ridge()], ids=str)
@settings(max_examples=3)
@given(case=cases, k=st.sampled_from([1, 7, 20]))
def test_a_screened_batch_equals_single_fits(selector, distortion, form, case, k):
    _, sets = make_sets(distortion, form, **case)
    ranking = selector.select(sets, k)
    assert isinstance(ranking, ScreenedRanking)
    for index in range(SET_COUNT):
        expected = selector.select(sets.take(np.array([index])), k)
        expected_scores = expected.get_ordered_scores(form)[0]
        is_testable = expected_scores > -np.inf
        np.testing.assert_array_equal(ranking.order[index, is_testable], expected.order[0, is_testable])
        np.testing.assert_allclose(ranking.get_ordered_scores(form)[index], expected_scores, rtol=1e-7)


def test_the_screen_gives_scipys_order(device):
    X, sets = make_sets("tight", device, 1, 3, "float32", 5000)
    order = sets.device.to_host(Anova().select(sets, 100).order)
    for rows, y, actual in zip(sets.train, sets.codes, order, strict=True):
        expected = stats.f_oneway(*(X[rows & (y == code)].astype(float) for code in range(3))).statistic
        np.testing.assert_array_equal(actual, np.argsort(-expected)[:100])


@on_both_forms
@pytest.mark.parametrize("distortion", ["noise", "tight", "far from zero", "gaps"])
def test_ordinary_data_need_no_exact_pass(distortion, form, monkeypatch):
    rank_exactly = FScreen.rank_exactly
    widths = []
    monkeypatch.setattr(
        FScreen, "rank_exactly", lambda self, sets: widths.append(sets.n_features) or rank_exactly(self, sets)
    )
    Anova().select(make_sets(distortion, form, 2, 2, "float32", 20_000)[1], 100)
    assert max(widths) < 1000


@pytest.mark.parametrize("distortion", ["noise", "gaps", "sparse"])
@pytest.mark.parametrize("selector", [Lasso(), ElasticNet(l1_ratio=0.005)], ids=["lasso", "dense"])
@pytest.mark.parametrize(("class_count", "k"), [(2, None), (3, 150)])
def test_a_screened_elastic_net_equals_the_unscreened(
    selector, distortion, class_count, k, device, monkeypatch
):
    monkeypatch.setattr("gpusel.selectors.screened_lasso.MIN_FEATURE_COUNT", 1)
    _, sets = make_sets(distortion, device, 3, class_count, "float32", 9000)
    to_host = sets.device.to_host
    ranking = selector.select(sets, k)
    assert isinstance(ranking, ScreenedRanking)
    expected = selector._rank_all(sets, k)
    is_real = to_host(expected.order) >= 0
    actual_scores, expected_scores = (
        to_host(one.get_ordered_scores(sets.device)) for one in (ranking, expected)
    )
    np.testing.assert_allclose(actual_scores[is_real], expected_scores[is_real], atol=1e-6)
    order = to_host(ranking.order)
    true_scores = np.take_along_axis(to_host(expected.scores), order, axis=1)
    np.testing.assert_allclose(actual_scores[is_real], true_scores[is_real], atol=1e-6)
    # Weights within the solver's tolerance of each other may swap, but the features without one may not.
    is_inactive = expected_scores == 0.0
    np.testing.assert_array_equal(order[is_inactive], to_host(expected.order)[is_inactive])


@pytest.mark.parametrize("method", ["forward-ridge(candidates=30)", "anova", "ridge"])
@settings(max_examples=5)
@given(seed=st.integers(0, 10**6), exponent=st.integers(0, 30))
def test_held_out_values_change_nothing_behind_a_screen(method, device, seed, exponent):
    X, sets = make_sets("gaps", device, seed, 2, "float32")
    changed = X.copy()
    changed[~sets.train[0]] = np.random.default_rng(seed).random((5, X.shape[1])) * 10.0**exponent
    (selector,) = method_steps(method)
    rankings = [selector.select(replace(sets, whole=as_table(A).open(device)), 10) for A in (X, changed)]
    assert all(isinstance(ranking, ScreenedRanking) for ranking in rankings)
    np.testing.assert_array_equal(*(sets.device.to_host(ranking.order)[0] for ranking in rankings))


def test_large_panels_shrink_the_batches_of_a_screen(monkeypatch):
    device = Device()
    device.batch_bytes = 4 << 20
    rank_candidates = FScreen.rank_candidates
    sizes = []
    monkeypatch.setattr(
        FScreen,
        "rank_candidates",
        lambda self, columns: sizes.append(columns.size) or rank_candidates(self, columns),
    )
    X, y = classes(100, 6000)
    gpusel.ifs(X, y, "forward-ridge(candidates=10)", sizes=[400], cv="10x4", classifier="nb", device=device)
    assert 0 < max(sizes) * X.itemsize * len(X) <= device.batch_bytes


def test_an_infinite_value_is_named_behind_a_screen(device):
    X, sets = make_sets("noise", "cpu", 0, 2, "float32")
    X[7, 333] = np.inf
    with pytest.raises(gpusel.InputError, match="infinite or absurdly large value in column 333"):
        Anova().select(replace(sets, whole=as_table(X).open(device)), 5)


@given(
    seed=st.integers(0, 10**6),
    keep_count=st.integers(1, 700),
    level_count=st.sampled_from([5, 300, 10**6]),
    is_ascending=st.booleans(),
)
def test_leaders_are_all_the_scores_above_the_cutoff(seed, keep_count, level_count, is_ascending):
    scores = np.random.default_rng(seed).integers(level_count, size=(1, 40_000)).astype(np.float32)
    if is_ascending:
        scores.sort()
    buffers = LeaderBuffers(CPU, 1, keep_count, 40_000)
    for start in range(0, 40_000, 7000):
        block = np.ascontiguousarray(scores[:, start : start + 7000])
        buffers.offer_scores(block, start, block.shape[1])
    leaders = merge_leaders(CPU, [buffers.get_leaders()], keep_count)
    kept_columns = leaders.columns[leaders.scores > 0]
    assert len(set(kept_columns)) == len(kept_columns)
    assert set(kept_columns) >= set(np.flatnonzero(scores[0] > leaders.cutoffs[0]))
    np.testing.assert_array_equal(scores[0, kept_columns], leaders.scores[leaders.scores > 0])
    assert leaders.cutoffs[0] <= np.sort(scores[0])[-keep_count - 1] * 1.001
