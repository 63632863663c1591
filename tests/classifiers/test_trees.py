"""The classifiers that grow trees, against scikit-learn."""

import numpy as np
import pytest
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_sample_weight

import gpusel
from gpusel.classifiers import AdaBoost, Forest, Tree
from gpusel.core.inputs import as_table
from gpusel.core.outcome import as_outcome
from gpusel.core.sets import TrainingSets
from gpusel.evaluation.curve import predict_sizes
from samples import classes, standardized


def predictions(classifier, X, y, train, sizes, device="cpu"):
    """`train` is sets × rows, and each set predicts its other rows."""
    matrix = as_table(X).open(device)
    columns = matrix.device.asarray(np.tile(np.arange(X.shape[1]), (len(train), 1)))
    sets = TrainingSets.of(matrix, as_outcome(y, y), train).keeping(columns)
    return predict_sizes(classifier, sets, ~train, np.array(sizes), True)


def thirds(n, count=1):
    return np.arange(n) % 3 != np.arange(count)[:, None]


def has_tied_cuts(X, masses):
    """Whether two cuts share the best Gini impurity. `masses` is rows × classes."""
    merits = []
    for x in X.T:
        left = (x <= np.unique(x)[:-1, None]) @ masses
        merits += list(sum((side**2).sum(axis=1) / side.sum(axis=1) for side in (left, masses.sum(0) - left)))
    return np.sum(np.array(merits) > max(merits) - 1e-9) > 1


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("class_weight", ["balanced", None])
@pytest.mark.parametrize("depth", [3, None])
def test_tree_equals_scikit_learn_where_no_cuts_tie(k, class_weight, depth, device):
    X, y = classes(300, 6, k, missing=0.03)
    train, settings = thirds(300)[0], {"max_depth": depth, "class_weight": class_weight}
    Z, masses = standardized(X, X[train]), np.eye(k)[y[train]]
    masses *= compute_sample_weight(class_weight, y[train])[:, None]
    found, compared = predictions(Tree(**settings), X, y, train[None], [1, 2, 6], device), 0
    for scores, size in zip(found.scores, [1, 2, 6], strict=True):
        seen, unseen = Z[train, :size], Z[~train, :size]
        model = DecisionTreeClassifier(**settings, random_state=0).fit(seen, y[train])
        nodes = zip(model.decision_path(seen).toarray().T > 0, model.tree_.feature >= 0, strict=True)
        tied = [is_split and has_tied_cuts(seen[rows], masses[rows]) for rows, is_split in nodes]
        untied = model.decision_path(unseen) @ np.array(tied, int) == 0
        np.testing.assert_allclose(scores[untied], model.predict_proba(unseen)[untied], atol=1e-9)
        compared += untied.sum()
    assert compared > 100


@pytest.mark.parametrize("classifier", [Tree(), AdaBoost(10), Forest(10)], ids=str)
def test_a_batch_gives_each_set_and_size_what_it_would_get_alone(classifier, device):
    X, y = classes(50, 20, 3)
    X, train = X.round(), np.arange(50) % 7 > np.arange(3)[:, None]
    together = predictions(classifier, X, y, train, range(1, 21), device)
    for fold, size in np.ndindex(3, 20):
        alone = predictions(classifier, X, y, train[fold : fold + 1], [size + 1])
        np.testing.assert_allclose(together.scores[size, together.fold == fold], alone.scores[0], atol=1e-9)


def test_a_tree_cuts_without_gain_to_learn_exclusive_or(device):
    X = np.tile([[0.0, 0], [0, 1], [1, 0], [1, 1]], (3, 1))
    found = predictions(Tree(), X, (X[:, 0] != X[:, 1]).astype(int), np.arange(12)[None] < 8, [2], device)
    assert found.predicted[0].tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(("k", "rate"), [(2, 1.0), (3, 1.0), (4, 0.5)])
def test_adaboost_equals_scikit_learn(k, rate, device):
    X, y = classes(180, 10, k, effect=0.6)
    train = thirds(180)[0]
    found = predictions(AdaBoost(25, learning_rate=rate), X, y, train[None], [2, 10], device)
    for shares, predicted, size in zip(found.scores, found.predicted, [2, 10], strict=True):
        model = AdaBoostClassifier(n_estimators=25, learning_rate=rate, random_state=0)
        model.fit(X[train, :size], y[train], compute_sample_weight("balanced", y[train]))
        margins = 2 * (shares[:, 1] - shares[:, 0]) if k == 2 else (k * shares - 1) / (k - 1)
        np.testing.assert_allclose(margins, model.decision_function(X[~train, :size]), atol=1e-8)
        assert predicted.tolist() == model.predict(X[~train, :size]).tolist()


@pytest.mark.parametrize("classifier", [Tree(), AdaBoost(), Forest()], ids=str)
def test_a_constant_feature_and_then_a_perfect_one(classifier, device):
    y = np.arange(30) % 2
    found = predictions(classifier, np.column_stack([np.ones(30), y]), y, thirds(30), [1, 2], device)
    assert np.ptp(found.scores[0], axis=0).max() == 0
    assert found.predicted[1].tolist() == found.truth.tolist()


@pytest.mark.parametrize("k", [2, 3])
def test_forest_has_scikit_learns_class_shares(k, device):
    X, y = classes(120, 16, k)
    train = thirds(120)[0]
    found = predictions(Forest(2000, class_weight=None), X, y, train[None], [16], device).scores[0]
    expected = RandomForestClassifier(400, random_state=0).fit(X[train], y[train]).predict_proba(X[~train])
    # The mean of 400 votes has a standard error of up to 0.025.
    assert np.sqrt(np.mean((found - expected) ** 2)) < 0.03


def test_the_seed_decides_a_forest():
    X, y = classes()
    first, again, other = (gpusel.ifs(X, y, order=range(9), classifier="forest", seed=s) for s in (0, 0, 1))
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize(
    ("classifier", "message"),
    [
        (Tree(max_depth=0), "max_depth must be"),
        (Tree(class_weight="equal"), "class_weight must be"),
        (Forest(0), "n_estimators must be"),
        (Forest(max_features="half"), "Unknown max_features"),
        (AdaBoost(learning_rate=0), "learning_rate must be"),
    ],
)
def test_bad_settings_are_explained(classifier, message):
    with pytest.raises(gpusel.InputError, match=message):
        gpusel.ifs(*classes(), order=range(3), classifier=classifier)
