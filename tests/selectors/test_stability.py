import numpy as np
import pytest
from sklearn.feature_selection import f_classif

import gpusel
from gpusel.core.inputs import as_table
from gpusel.core.outcome import as_outcome
from gpusel.core.sets import TrainingSets
from gpusel.selectors import Anova, Lasso, MutualInformation, Stability
from gpusel.selectors.stability import complementary_halves, false_selection_bounds
from samples import classes


def halves(X, y, n_pairs, groups=None):
    sets = TrainingSets.of(as_table(X).open("cpu"), as_outcome(y, y), groups=groups)
    return complementary_halves(sets, n_pairs, 0)[0]


def planted(seed, n=60, p=400, markers=5):
    X, y = np.random.default_rng(seed).standard_normal((n, p)), np.arange(n) % 2
    X[:, :markers] += 1.5 * y[:, None]
    return X, y


def test_halves_are_complementary_stratified_and_keep_groups_whole():
    y, groups = np.r_[[0] * 20, [1] * 10, [0, 1] * 10], np.arange(50) // 2
    masks = halves(np.eye(50), y, 20, groups)
    assert (masks[::2] != masks[1::2]).all()
    assert (masks[:, ::2] == masks[:, 1::2]).all()
    assert (abs(np.add.reduceat(masks, [0, 20, 30], axis=1) - [10, 5, 10]) <= 1).all()
    assert len(np.unique(masks, axis=0)) == 40


def test_the_bounds_are_the_published_ones():
    general, unimodal = (false_selection_bounds(100, 20_000, 50, one) for one in (False, True))
    assert general[[50, 60, 75, 100]] == pytest.approx([np.inf, 2.5, 1, 0.5])
    factors = [1 / (2 * (2 * 0.6 - 1 - 0.01)), 1 / (2 * (2 * 0.75 - 1 - 0.01)), 4 * (1 - 0.9 + 0.01) / 1.02]
    assert unimodal[[60, 75, 90]] == pytest.approx(0.5 * np.array(factors))
    assert (unimodal <= general).all()
    assert (unimodal[1:] <= unimodal[:-1]).all()


def test_frequencies_and_threshold_equal_a_plain_loop(device):
    X, y = classes(40, 200, effect=1.5)
    chosen = [np.argsort(-f_classif(X[rows], y[rows])[0])[:10] for rows in halves(X, y, 10)]
    expected = np.bincount(np.concatenate(chosen), minlength=200) / 20
    selector = Stability(n_pairs=10, device=device).fit(X, y)
    assert selector.frequencies_.tolist() == expected.tolist()
    assert selector.threshold_ == 0.75
    assert expected[selector.order_].tolist() == sorted(expected[expected >= 0.75], reverse=True) != []
    assert selector.expected_false_[selector.order_] == pytest.approx(
        0.5 / (2 * expected[selector.order_] - 1)
    )


@pytest.mark.parametrize("unimodal", [False, True])
@pytest.mark.parametrize("inner", ["anova", Lasso(), "anova:100,ridge"], ids=str)
def test_false_selections_stay_within_the_bound(inner, unimodal):
    kept = [Stability(inner, n_pairs=10, unimodal=unimodal).fit(*planted(seed)).order_ for seed in range(12)]
    assert np.mean([(order >= 5).sum() for order in kept]) <= 1
    assert np.mean([(order < 5).sum() for order in kept]) >= 2


def test_correlated_features_stay_within_the_bound():
    y, false = np.arange(60) % 2, []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((60, 40)).repeat(10, axis=1) + rng.standard_normal((60, 400))
        false.append(len(Stability(n_pairs=10).fit(X, y).order_))
    assert np.mean(false) <= 1


def test_repeated_measures_stay_within_the_bound_only_when_grouped():
    subjects, found = np.arange(120) // 6, []
    for seed in range(8):
        X = np.random.default_rng(seed).standard_normal((20, 400))[subjects]
        fits = (Stability(n_pairs=10).fit(X, subjects % 2, groups) for groups in (subjects, None))
        found.append([len(fit.order_) for fit in fits])
    grouped, ungrouped = np.mean(found, axis=0)
    assert grouped <= 1 < ungrouped


def test_constant_features_do_not_lower_the_bound():
    X, y = planted(0)
    plain, padded = (Stability(n_pairs=5).fit(A, y) for A in (X, np.hstack([X, np.ones((60, 3000))])))
    assert padded.expected_false_[:400].tolist() == plain.expected_false_.tolist()


def test_features_that_score_zero_are_never_chosen():
    X, y = planted(0, p=20, markers=0)
    assert Stability(MutualInformation(k=20), n_pairs=5).fit(X, y).frequencies_.mean() < 0.7


def test_a_selector_that_keeps_too_many_leaves_nothing_stable(caplog):
    selector = Stability(Anova(k=100), n_pairs=5).fit(*planted(0))
    assert (selector.threshold_, len(selector.order_)) == (np.inf, 0)
    assert selector.expected_false_.min() == 100**2 / 400
    assert "Lower its selector's k" in caplog.text


def test_a_ranking_has_bounds_unless_an_earlier_selector_saw_the_labels():
    X, y = planted(0)
    table = gpusel.rank(X, y, "variance:300,stability(selector=welch, n_pairs=10)")
    assert len(table) == 300
    assert table["expected_false"].is_monotonic_increasing
    assert table["frequency"].is_monotonic_decreasing
    assert list(gpusel.rank(X, y, "anova:50,stability")) == ["rank", "score", "frequency"]


@pytest.mark.parametrize(
    ("selector", "groups", "message"),
    [
        (Stability(max_false=0), None, "max_false must be"),
        (Stability(n_pairs=0), None, "n_pairs must be"),
        (Stability("variance:50,anova"), None, "Run it before Stability"),
        (Stability("anvoa"), None, "Did you mean"),
        (Stability(), np.arange(60) * (np.arange(60) % 2), "class '0' has too few"),
    ],
)
def test_bad_settings_are_explained(selector, groups, message):
    with pytest.raises(gpusel.InputError, match=message):
        selector.fit(*planted(0), groups)
