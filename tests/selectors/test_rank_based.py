"""Mutual information, the rank tests and the paired t test, against scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import digamma
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

import gpusel
from gpusel.core.inputs import as_table
from gpusel.core.outcome import as_outcome
from gpusel.core.sets import TrainingSets
from gpusel.selectors import MutualInformation, PairedT, Wilcoxon
from samples import HALVES, B, classes


def by_column(X, y, method, **options):
    return gpusel.rank(X, y, method, **options).sort_index()


@pytest.mark.parametrize(("n", "k", "neighbours"), [(41, 2, 3), (64, 3, 1), (65, 4, 5), (16, 3, 7)])
def test_information_equals_scikit_learn_without_ties(n, k, neighbours, device):
    X, y = classes(n, 140, k)
    columns = [0, 1, 2, 3, 4, 5, 6, 7, 127, 128, 139]
    found = MutualInformation(n_neighbors=neighbours, device=device).fit(X, y).scores_
    np.testing.assert_allclose(found[columns], plain_information(X[:, columns], y, neighbours), atol=1e-12)
    if np.bincount(y).min() > 2 * neighbours + 1:
        # On smaller classes scikit-learn rounds its distances, and then miscounts.
        expected = mutual_info_classif(X[:, columns], y, n_neighbors=neighbours, random_state=0)
        np.testing.assert_allclose(found[columns], expected, atol=1e-12)


def plain_information(X, y, neighbours=3):
    def of_column(x, y):
        terms = []
        for i in range(len(x)):
            distances, alike = np.delete(np.abs(x - x[i]), i), np.delete(y == y[i], i)
            inside = distances <= np.sort(distances[alike])[:neighbours][-1]
            k, m = np.sum(inside & alike), inside.sum()
            excess = max(k - neighbours, 0)
            terms.append(
                digamma(k) - digamma(m) - digamma(alike.sum() + 1) + excess / (excess + 1) * (1 / k - 1 / m)
            )
        return max(digamma(len(x)) + np.mean(terms), 0)

    return [of_column(x[~np.isnan(x)], y[~np.isnan(x)]) for x in X.T]


def test_information_with_ties_and_gaps_equals_the_plain_version(device):
    X, y = classes(50, 12, 3, effect=2, missing=0.1)
    found = MutualInformation(device=device).fit(X.round(), y).scores_
    np.testing.assert_allclose(found, plain_information(X.round(), y), atol=1e-12)


@pytest.mark.parametrize("steps_per_sd", [1, 5, 10, 30])
def test_rounding_neither_makes_nor_loses_information(steps_per_sd):
    y = np.arange(158) % 2
    X = np.random.default_rng(0).standard_normal((158, 600)) + 1.5 * y[:, None] * (np.arange(600) < 300)
    exact, rounded = (
        MutualInformation().fit(A, y).scores_.reshape(2, -1).mean(axis=1)
        for A in (X, (X * steps_per_sd).round())
    )
    np.testing.assert_allclose(rounded, exact, atol=0.02)


def test_information_with_a_continuous_outcome_equals_scikit_learn(device):
    X, _ = classes(50, 130, missing=0.03)
    X[:, 9] = 0.9
    y = np.nansum(np.sin(X[:, :2]), axis=1) + np.linspace(0, 0.5, 50) ** 3
    found = MutualInformation(device=device).fit(X, y).scores_
    assert found[9] == 0
    for j in [*range(9), 128, 129]:
        seen = ~np.isnan(X[:, j])
        assert found[j] == pytest.approx(mutual_info_regression(X[seen, j, None], y[seen], random_state=0)[0])


def test_a_constant_has_no_information_and_ranks_last(device):
    X = np.column_stack([np.full(8, 0.9), np.tile([1, 2], 4), HALVES]).astype(np.float32)
    selector = MutualInformation(device=device).fit(X, HALVES)
    assert selector.order_.tolist() == [2, 1, 0]
    assert selector.scores_[0] == 0


def test_rank_sum_equals_scipy(device):
    X, y = classes(45, 135, missing=0.05)
    X[:, ::2] = X[:, ::2].round()
    table = by_column(X, y, "wilcoxon", device=device)
    expected = stats.mannwhitneyu(X[y == 1], X[y == 0], method="asymptotic", nan_policy="omit")
    np.testing.assert_allclose(table["p_value"], expected.pvalue)
    np.testing.assert_allclose(table["q_value"], stats.false_discovery_control(expected.pvalue))
    middle = np.isfinite(X[y == 1]).sum(axis=0) * np.isfinite(X[y == 0]).sum(axis=0) / 2
    z = stats.norm.isf(expected.pvalue / 2) * np.sign(expected.statistic - middle)
    np.testing.assert_allclose(table["statistic"], z, atol=1e-9)


def test_kruskal_wallis_equals_scipy(device):
    X, y = classes(33, 20, 4, missing=0.05)
    X = X.round().astype(np.float32)
    expected = stats.kruskal(*(X[y == c].astype(float) for c in range(4)), nan_policy="omit")
    selector = Wilcoxon(device=device).fit(X, y)
    np.testing.assert_allclose(selector.scores_, expected.statistic)
    np.testing.assert_allclose(selector.pvalues_, expected.pvalue)


def pairs(n_pairs=15, p=20, missing=0.05):
    """The values before and after, then both as shuffled rows with their classes and subjects."""
    rng = np.random.default_rng(0)
    both = (2 * rng.standard_normal((2, n_pairs, p)) + 5 * rng.standard_normal((n_pairs, p))).round()
    both[1, :, :4] += [3, 3, -3, -3]
    both[rng.random(both.shape) < missing] = np.nan
    rows = rng.permutation(2 * n_pairs)
    return *both, both.reshape(-1, p)[rows], rows // n_pairs, rows % n_pairs


def test_signed_rank_equals_scipy(device):
    before, after, X, y, subjects = pairs()
    table = by_column(X, y, "wilcoxon", groups=subjects, device=device)
    expected = stats.wilcoxon(after, before, method="asymptotic", nan_policy="omit")
    np.testing.assert_allclose(table["p_value"], expected.pvalue)
    assert np.sign(table["statistic"][:4]).tolist() == [1, 1, -1, -1]


def test_a_partly_paired_rank_test_keeps_its_level_and_all_its_subjects():
    rng, subjects = np.random.default_rng(0), np.r_[np.arange(20) // 2, np.arange(10, 50)]
    y = np.arange(60) % 2
    X = rng.standard_normal((60, 3000)) + rng.standard_normal((50, 3000))[subjects]
    X[20:, 0] += 3 * y[20:]
    p = by_column(X, y, "wilcoxon", groups=subjects)["p_value"]
    assert p[0] < 0.002
    assert np.mean(p < 0.05) == pytest.approx(0.05, abs=0.015)


def test_paired_t_equals_scipy_and_averages_replicates(device):
    before, after, X, y, subjects = pairs()
    expected = stats.ttest_rel(after, before, nan_policy="omit")
    # Seven rows become two replicates each, and two unpaired subjects join.
    X = np.vstack([X[:7] - 1, X[:7] + 1, X[7:], X[:2]])
    y, subjects = np.r_[y[:7], y, 0, 1], np.r_[subjects[:7], subjects, 98, 99]
    table = by_column(X, y, "paired-t", groups=subjects, device=device)
    np.testing.assert_allclose(table["statistic"], expected.statistic, atol=1e-12)
    np.testing.assert_allclose(table["p_value"], expected.pvalue)


def test_paired_t_of_four_pairs():
    X = np.array([[10.0, 11, 20, 22, 30, 31, 40, 42], [0.9] * 8]).T
    table = gpusel.rank(X, np.arange(8) % 2, "paired-t", groups=np.arange(8) // 2)
    assert (table["statistic"][0], table["p_value"][0]) == pytest.approx((5.196, 0.013847), rel=1e-4)
    assert table.loc[1].drop("rank").isna().all()


@pytest.mark.parametrize("selector", [PairedT(), Wilcoxon(), MutualInformation()], ids=str)
def test_each_set_has_its_own_rows_and_labels(selector, device):
    _, _, X, y, subjects = pairs(p=300)
    train, codes = subjects % 5 != np.arange(3)[:, None], y ^ (subjects < 3 * np.arange(3)[:, None])
    matrix = as_table(X).open(device)
    found = selector.select(TrainingSets(matrix, train, codes, None, as_outcome(y, y), subjects), 5)
    for order, rows, labels in zip(matrix.device.to_host(found.order), train, codes, strict=True):
        groups = subjects[rows] if isinstance(selector, PairedT) else None
        assert order.tolist() == selector.fit(X[rows], labels[rows], groups).order_[:5].tolist()


def test_a_paired_study_finds_what_subjects_hide(device):
    rng, y, subjects = np.random.default_rng(0), np.arange(40) % 2, np.arange(40) // 2
    X = rng.standard_normal((40, 200)) + 10 * rng.standard_normal((20, 200))[subjects]
    X[:, 50:52] += np.outer(y, [4, -4])
    study = gpusel.discover(X, y, "paired-t", groups=subjects, sizes=[2], merge_copies=False, device=device)
    assert all(sorted(panel.features) == [50, 51] for panel in study.fold_panels)


@pytest.mark.parametrize("method", ["mi", "wilcoxon"])
def test_planted_markers_are_found_either_way(method):
    y = np.arange(80) % 2
    X = np.random.default_rng(0).standard_normal((80, 1000))
    X[:, 500:510] += np.outer(y, [2.5, -2.5] * 5)
    for labels in y, 1 - y:
        assert sorted(gpusel.rank(X, labels, method).index[:10]) == list(range(500, 510))


@pytest.mark.parametrize(
    ("method", "x", "y", "groups", "message"),
    [
        ("paired-t", B, HALVES, None, "needs to know the pairs"),
        ("paired-t", B, HALVES, np.arange(8) // 2, "at least two pairs"),
        ("paired-t", np.r_[B[:7], np.inf], HALVES, np.arange(8) % 4, "infinite"),
        ("mi", np.r_[B[:7], -np.inf], HALVES, None, "infinite"),
        ("wilcoxon", B, np.linspace(0, 1, 8), None, "continuous"),
        ("wilcoxon", B, np.arange(8) % 3, np.arange(8) // 3, "only if there are two classes"),
        (MutualInformation(n_neighbors=0), B, HALVES, None, "n_neighbors must be"),
    ],
)
def test_what_cannot_be_done_is_explained(method, x, y, groups, message):
    with pytest.raises(gpusel.InputError, match=message):
        gpusel.rank(x[:, None], y, method, groups=groups)
