"""Neighbours, the Gaussian classifiers and the network against references fitted for each fold and size."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

import gpusel
from gpusel.classifiers import KNN, LDA, MLP, NaiveBayes
from gpusel.core.inputs import as_table
from gpusel.core.outcome import as_outcome
from gpusel.core.sets import TrainingSets
from gpusel.evaluation.curve import predict_sizes
from samples import classes, standardized

NAMES = ["knn", "nb", "lda", "mlp"]


def fits(classifier, k, sizes, device, standardize=True):
    """For each fold and size: our scores and predictions, the training rows and labels, and the test rows."""
    X, y = classes(53, sizes[-1], k)
    if standardize:
        X[::5, 2::3] = np.nan
    test = np.arange(53) % 3 == np.arange(3)[:, None]
    sets = TrainingSets.of(as_table(X).open(device), as_outcome(y, y), ~test)
    found = predict_sizes(classifier, sets, test, np.array(sizes), standardize)
    for fold, rows in enumerate(test):
        Z, own = standardized(X, by=X[~rows]) if standardize else X, found.fold == fold
        for s, size in enumerate(sizes):
            yield found.scores[s, own], found.predicted[s, own], Z[~rows, :size], y[~rows], Z[rows, :size]


def log_posteriors(scores):
    return log_softmax(scores / 2, axis=1) if scores.shape[1] == 2 else scores


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(("k", "neighbours"), [(2, 5), (2, 4), (4, 5), (3, 1)])
def test_unweighted_knn_equals_scikit_learn(k, neighbours, standardize, device):
    ours = KNN(neighbours, class_weight=None)
    for scores, predicted, train, y, test in fits(ours, k, [1, 2, 9, 70], device, standardize):
        model = KNeighborsClassifier(neighbours).fit(train, y)
        np.testing.assert_array_equal(scores, model.predict_proba(test))
        np.testing.assert_array_equal(predicted, model.predict(test))


def test_balanced_knn_divides_votes_by_class_size(device):
    for scores, _, train, y, test in fits(KNN(), 3, [2, 20], device):
        votes = KNeighborsClassifier().fit(train, y).predict_proba(test) / np.bincount(y)
        np.testing.assert_allclose(scores, votes / votes.sum(axis=1, keepdims=True))


def test_knn_with_fewer_rows_than_neighbours_lets_all_vote(device):
    for scores, _, _, y, _ in fits(KNN(500, class_weight=None), 2, [3], device):
        np.testing.assert_allclose(scores[:, 1], y.mean())


@pytest.mark.parametrize("class_weight", ["balanced", None])
@pytest.mark.parametrize("k", [2, 4])
def test_naive_bayes_equals_scikit_learn(k, class_weight, device):
    for scores, predicted, train, y, test in fits(
        NaiveBayes(class_weight=class_weight), k, [1, 9, 70], device
    ):
        model = GaussianNB(priors=class_weight and np.full(k, 1 / k)).fit(train, y)
        np.testing.assert_allclose(log_posteriors(scores), model.predict_log_proba(test), atol=1e-9)
        np.testing.assert_array_equal(predicted, model.predict(test))


def plain_lda(train, y, test, shrinkage, class_weight):
    means = np.array([train[y == c].mean(axis=0) for c in np.unique(y)])
    pooled = (train - means[y]).T @ (train - means[y]) / (len(y) - len(means))
    weights = np.linalg.solve((1 - shrinkage) * pooled + shrinkage * np.diag(np.diag(pooled)), means.T)
    priors = 0 if class_weight else np.log(np.bincount(y))
    return log_softmax(test @ weights - 0.5 * np.sum(means * weights.T, axis=1) + priors, axis=1)


@pytest.mark.parametrize("sizes", [[1, 2, 9, 33, 34, 60], [1, 32, 33, 65, 200]], ids=["narrow", "wide"])
@pytest.mark.parametrize(("shrinkage", "class_weight"), [(0.5, "balanced"), (1, "balanced"), (1e-4, None)])
@pytest.mark.parametrize("k", [2, 4])
def test_lda_equals_the_direct_solution(k, shrinkage, class_weight, sizes, device):
    ours = LDA(shrinkage=shrinkage, class_weight=class_weight)
    for scores, _, train, y, test in fits(ours, k, sizes, device, standardize=k == 2):
        expected = plain_lda(train, y, test, shrinkage, class_weight)
        np.testing.assert_allclose(log_posteriors(scores), expected, rtol=1e-5, atol=1e-5)


def test_lda_without_shrinkage_predicts_as_scikit_learn(device):
    for _, predicted, train, y, test in fits(LDA(shrinkage=1e-8), 3, [2, 12], device):
        model = LinearDiscriminantAnalysis(priors=np.full(3, 1 / 3)).fit(train, y)
        np.testing.assert_array_equal(predicted, model.predict(test))


def test_the_default_lda_has_no_error_peak_where_features_match_samples():
    X, y = classes(60, 60, effect=1.5)
    default, bare = (
        gpusel.ifs(X, y, order=range(60), sizes=[52], classifier=c).loc[52, "auc"]
        for c in (LDA(), LDA(shrinkage=1e-4))
    )
    assert default > max(0.9, bare + 0.1)


@pytest.mark.parametrize(("k", "activation", "seed"), [(2, "tanh", 0), (2, "relu", 1), (3, "tanh", 2)])
def test_the_network_equals_scikit_learn_from_the_same_seed(k, activation, seed, device):
    settings = {"activation": activation, "alpha": 1.0, "learning_rate_init": 0.01, "tol": 1e-3}
    ours = MLP(4, class_weight=None, random_state=seed, **settings)
    for scores, _, train, y, test in fits(ours, k, [2, 17], device):
        model = MLPClassifier((4,), max_iter=2000, random_state=seed, **settings).fit(train, y)
        np.testing.assert_allclose(np.exp(log_posteriors(scores)), model.predict_proba(test), atol=1e-6)


def test_the_network_learns_what_no_line_can(device):
    X = np.random.default_rng(0).standard_normal((200, 2))
    curves = [
        gpusel.ifs(X, X[:, 0] * X[:, 1] > 0, order=[0, 1], cv=3, classifier=c, device=device)
        for c in (MLP(8, alpha=0.01), "lr")
    ]
    assert curves[0].loc[2, "accuracy"] > 0.85 > 0.7 > curves[1].loc[2, "accuracy"]


def test_a_network_that_stops_early_says_so():
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        gpusel.ifs(*classes(), classifier=MLP(max_iter=3), sizes=[5])


@pytest.mark.parametrize("name", NAMES)
def test_a_rare_class_is_not_sacrificed(name):
    y = np.arange(120) < 18
    markers = [np.random.default_rng(seed).standard_normal((120, 1)) + y[:, None] for seed in range(10)]
    means = sum(gpusel.ifs(X, y, order=[0], cv=5, classifier=name).loc[1] for X in markers) / len(markers)
    assert min(means["sensitivity"], means["specificity"]) > 0.5
    assert abs(means["sensitivity"] - means["specificity"]) < 0.15


@pytest.mark.parametrize("name", NAMES)
def test_constant_features_and_copies_of_the_label_do_no_harm(name, device):
    X, y = classes(effect=3)
    X = np.column_stack([np.ones(40), np.full(40, np.nan), y, *[X[:, :4]] * 20])
    curve = gpusel.ifs(X, y, order=range(83), sizes=[2, 3, 83], classifier=name, cv=4, device=device)
    assert curve.loc[2, "auc"] == 0.5
    assert curve.loc[3, "accuracy"] == 1
    assert curve.loc[83, "auc"] > 0.95


@pytest.mark.parametrize("name", ["knn", "nb", "lda"])
def test_all_features_of_a_wide_matrix_take_no_square_memory(name):
    y = np.arange(24) % 2
    X = np.random.default_rng(0).standard_normal((24, 30_000)) + 0.4 * y[:, None]
    gpusel.ifs(X[:, :3], y, order=range(3), cv=2, classifier=name)
    tracemalloc.start()
    try:
        curve = gpusel.ifs(X, y, order=range(30_000), sizes=[30_000], cv=2, classifier=name, device="cpu")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert curve.loc[30_000, "accuracy"] > 0.9
    assert peak < 30 * X.nbytes


@pytest.mark.parametrize(
    "classifier",
    [
        KNN(0),
        KNN(class_weight="equal"),
        NaiveBayes(var_smoothing=0),
        LDA(shrinkage=0),
        MLP(activation="sine"),
    ],
    ids=repr,
)
def test_bad_settings_are_refused(classifier):
    with pytest.raises(gpusel.InputError):
        gpusel.ifs(*classes(), classifier=classifier)
