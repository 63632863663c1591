"""The selectors that grow trees: MCFS and extra trees."""

import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import ExtraTreesClassifier

import gpusel
from gpusel.classifiers.growing import key_of
from gpusel.core.inputs import as_table
from gpusel.core.outcome import as_outcome
from gpusel.core.sets import TrainingSets
from gpusel.evaluation.permutations import shuffled_codes
from gpusel.selectors import MCFS, ExtraTrees, tree_pools
from gpusel.selectors.projections import stratified
from gpusel_kernels.draws import deal, draw, uniform
from plain_c45 import PlainC45
from samples import classes


def plain_mcfs(X, y, groups, n_projections, size, n_splits, u, v):
    """Importances, the graph and the number of subtrees raised, from the draws that the kernel makes."""
    p, n_classes, raised = X.shape[1], y.max() + 1, 0
    credit, offered, graph = np.zeros(p), np.zeros(p), np.zeros((p, p))
    units, strata = stratified(y, groups, n_classes)
    for projection in range(n_projections):
        key, deck = draw(key_of(0), projection), np.arange(p)
        for split in range(n_splits):
            deal(deck, 0, size, size if split else p, draw(key, 2 * split))
            columns, cast, start, trained, tested = deck[:size], np.arange(units.max() + 1), 0, [], []
            for count, used, n_trained in strata.tolist():
                deal(cast, start, start + used, start + count, draw(key, 2 * split + 1))
                trained += list(cast[start : start + n_trained])
                tested += list(cast[start + n_trained : start + used])
                start += count
            train, test = np.isin(units, trained), np.isin(units, tested)
            tree = PlainC45(X[train][:, columns], y[train], n_classes)
            hits = [tree.predict(x) for x in X[test][:, columns]] == y[test]
            recall = np.mean([hits[y[test] == c].mean() for c in np.unique(y[test])])
            offered[columns] += 1
            raised += tree.raised
            for node, ancestors in tree.splits():
                feature = columns[node.feature]
                credit[feature] += recall**u * node.ratio * (node.grown_on / train.sum()) ** v
                for above in ancestors[:5]:
                    graph[columns[above.feature], feature] += node.ratio * node.grown_on / above.grown_on
    np.fill_diagonal(graph, 0)
    return credit / offered.clip(1), graph, raised


@pytest.mark.parametrize(
    ("k", "grouped", "u", "v"), [(2, False, 1, 1), (3, True, 2, 0.5), (4, False, 0, 0), (6, False, 1, 1)]
)
def test_mcfs_equals_plain_c45_trees(k, grouped, u, v, device):
    X, y = classes(240, 12, k, effect=0.7)
    X[:, ::2] = (X[:, ::2] / X[:, ::2].std(axis=0)).round()
    groups = np.arange(240) // 2 if grouped else None
    found = MCFS(n_projections=6, projection_size=8, n_splits=2, u=u, v=v, device=device).fit(X, y, groups)
    importance, graph, raised = plain_mcfs(X, y, np.arange(240) // (1 + grouped), 6, 8, 2, u, v)
    assert raised > 0
    np.testing.assert_allclose(found.scores_, importance, atol=1e-6)
    np.testing.assert_allclose(found.interdependencies_.toarray(), graph, atol=1e-6)


def test_splits_keep_groups_whole_and_even_out_rare_classes():
    units, strata = stratified(np.array([1, 1, 0, 0, 0, 1, 0, 0]), np.array([7, 7, 3, 3, 9, 9, 5, 4]), 2)
    assert units.tolist() == [3, 3, 0, 0, 4, 4, 1, 2]
    assert strata.tolist() == [[3, 3, 1], [1, 1, 1], [1, 1, 1]]
    # At 1 to 20 the larger class is cut to 10 · √20 rows; and no tree sees more than 500.
    for sizes, expected in (
        ((200, 10), [[200, 45, 29], [10, 10, 6]]),
        ((600, 400), [[600, 300, 198], [400, 200, 132]]),
    ):
        assert stratified(np.repeat([0, 1], sizes), np.arange(sum(sizes)), 2)[1][:2].tolist() == expected


def test_mcfs_on_the_artificial_data_of_draminski_and_koronacki(device):
    y = np.repeat([0, 1, 2], [40, 20, 10])
    markers = np.repeat(np.eye(3)[y], 2, axis=1)
    markers[40:42, 2:4] = markers[60:64, 4:] = 0
    X = np.hstack([np.random.default_rng(1).random((70, 500)), markers])
    found = MCFS(n_projections=600, permutations=5, cutoff="published", device=device).fit(X, y)
    assert found.order_.tolist() == list(range(500, 506))
    strongest = np.unravel_index(found.interdependencies_.argmax(), (506, 506))
    assert min(strongest) >= 500
    assert found.interdependencies_.max() > found.edge_cutoff_


@pytest.mark.parametrize("groups", [None, np.arange(40) // 2], ids=["rows", "groups"])
def test_cutoffs_come_from_runs_on_shuffled_labels(groups):
    X, y = classes(40, 30, effect=2)
    shuffles = [shuffled_codes(y, groups, key_of(0), job) for job in range(19)]
    maxima = np.array([MCFS(n_projections=30).fit(X, codes, groups).scores_.max() for codes in shuffles])
    found = MCFS(n_projections=30, permutations=19).fit(X, y, groups)
    p_values = (1 + (maxima[:, None] >= found.scores_).sum(axis=0)) / 20
    np.testing.assert_allclose(found.p_values_, p_values)
    assert sorted(found.order_) == np.flatnonzero(p_values <= 0.05).tolist() != []
    table = gpusel.rank(X, y, MCFS(n_projections=30, permutations=19), groups=groups)
    np.testing.assert_allclose(table["p_value"].sort_index(), p_values)
    published = MCFS(n_projections=30, permutations=19, cutoff="published").fit(X, y, groups)
    assert published.cutoff_ == pytest.approx(stats.t.interval(0.95, 18, maxima.mean(), stats.sem(maxima))[1])


def test_the_default_cutoff_seldom_keeps_noise():
    noise = np.random.default_rng(0).random((30, 24, 9))
    kept = [len(MCFS(n_projections=10, permutations=19).fit(X, np.arange(24) % 2).order_) for X in noise]
    assert np.count_nonzero(kept) <= 4


@pytest.mark.parametrize("k", [2, 3])
def test_extra_trees_has_scikit_learns_importances(k, device):
    X, y = classes(80, 16, k)
    peer = ExtraTreesClassifier(600, class_weight="balanced", random_state=0).fit(X, y)
    errors = np.std([tree.feature_importances_ for tree in peer.estimators_], axis=0) / np.sqrt(600)
    found = ExtraTrees(n_estimators=5000, device=device).fit(X, y).scores_
    assert np.all(np.abs(found - peer.feature_importances_) < 4 * errors)


@pytest.mark.parametrize("method", [MCFS, ExtraTrees])
@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("pooled", [False, True])
def test_planted_markers_are_found(method, flipped, pooled, device, monkeypatch):
    if pooled:
        monkeypatch.setattr(tree_pools, "POOL_VALUES", 5000)
    X, y = np.random.default_rng(0).standard_normal((50, 400)), np.arange(50) < 20
    X[:, [3, 150, 260, 399]] += y[:, None] * [2.5, -2.5, 2.5, -2.5]
    assert sorted(method(k=4, device=device).fit(X, y ^ flipped).order_) == [3, 150, 260, 399]


@pytest.mark.parametrize("selector", [MCFS(n_projections=150), ExtraTrees(n_estimators=150)], ids=str)
def test_pools_and_launches_do_not_depend_on_the_batch(selector, monkeypatch):
    monkeypatch.setattr(tree_pools, "POOL_VALUES", 2000)
    X, y = classes(42, 150, 3)
    X[np.arange(42) % 7 > 1, 20:60] = 1
    train, matrix = np.arange(42) % 7 > np.arange(3)[:, None], as_table(X).open("cpu")
    alone = [selector.fit(X[rows], y[rows]).scores_ for rows in train]
    monkeypatch.setattr(matrix.device, "batch_bytes", 10_000)
    together = selector.select(TrainingSets.of(matrix, as_outcome(y, y), train), None).scores
    np.testing.assert_allclose(np.where(np.isinf(together), np.nan, together), alone, atol=1e-12)


def test_draws_are_uniform_and_unrelated():
    numbers = np.array([[uniform(draw(0, job), i) for i in range(100)] for job in range(100)])
    assert stats.kstest(numbers.ravel(), "uniform").pvalue > 0.01
    for pairs in (numbers[1:], numbers[:-1]), (numbers[:, 1:], numbers[:, :-1]), (numbers, numbers.T):
        assert abs(np.corrcoef(*map(np.ravel, pairs))[0, 1]) < 0.05


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (MCFS(n_projections=0), "n_projections must be"),
        (MCFS(permutations=5), "at least 19 permutations"),
        (MCFS(cutoff="mean"), "Unknown cutoff"),
        (MCFS(u=-1), "u must be"),
        (ExtraTrees(n_estimators=1.5), "n_estimators must be"),
        (ExtraTrees(random_state=-1), "random_state must be"),
    ],
)
def test_bad_settings_are_explained(selector, message):
    with pytest.raises(gpusel.InputError, match=message):
        selector.fit(*classes())
