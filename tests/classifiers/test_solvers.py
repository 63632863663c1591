"""The batched classifiers against scikit-learn, fitted afresh for each fold and size."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import gpusel
from gpusel.classifiers import SVM, LogisticRegression
from gpusel.core.inputs import as_table
from gpusel.core.outcome import as_outcome
from gpusel.core.sets import TrainingSets
from gpusel.evaluation.curve import predict_sizes
from samples import classes, standardized

EXACT = {"tol": 1e-9, "max_iter": 10**7}
TWINS = {
    "svm": (SVM(), SVC(kernel="linear", class_weight="balanced", **EXACT)),
    "svm, unweighted": (SVM(C=0.1, class_weight=None), SVC(kernel="linear", C=0.1, **EXACT)),
    "rbf": (SVM("rbf"), SVC(class_weight="balanced", **EXACT)),
    "rbf, auto": (SVM("rbf", C=5, gamma="auto"), SVC(C=5, gamma="auto", class_weight="balanced", **EXACT)),
    "rbf, fixed": (SVM("rbf", gamma=0.02), SVC(gamma=0.02, class_weight="balanced", **EXACT)),
    "lr": (
        LogisticRegression(),
        linear_model.LogisticRegression(class_weight="balanced", solver="newton-cg", **EXACT),
    ),
    "lr, weak penalty": (
        LogisticRegression(C=100, class_weight=None),
        linear_model.LogisticRegression(C=100, solver="newton-cg", **EXACT),
    ),
}


def intercepts_are_unique(model):
    """With no support vector strictly inside its bounds, any intercept in an interval is optimal."""
    if not isinstance(model, SVC):
        return True
    owner = np.repeat(np.arange(len(model.classes_)), model.n_support_)
    shares = np.abs(model.dual_coef_) / (model.C * model.class_weight_[owner])
    free = (shares > 1e-6) & (shares < 1 - 1e-6)
    pairs = combinations(range(len(model.classes_)), 2)
    return all(free[b - 1, owner == a].any() or free[a, owner == b].any() for a, b in pairs)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("name", TWINS)
def test_decisions_equal_scikit_learn(name, k, standardize, device):
    ours, reference = TWINS[name]
    X, y = classes(53, 140, k, missing=0.03 * standardize)
    X -= 24
    test, sizes = np.arange(53) % 3 == np.arange(3)[:, None], np.arange(1, 141)
    sets = TrainingSets.of(as_table(X).open(device), as_outcome(y, y), ~test)
    found = predict_sizes(ours, sets, test, sizes, standardize)
    compared = 0
    for fold, rows in enumerate(test):
        Z = standardized(X, by=X[~rows]) if standardize else X
        for size in 3, 4, 17, 40, 128, 129, 140:
            model = reference.fit(Z[~rows, :size], y[~rows])
            if not intercepts_are_unique(model):
                continue
            compared += 1
            scores = found.scores[size - 1, found.fold == fold]
            if k > 2 and name.startswith("lr"):
                scores, expected = np.exp(scores), model.predict_proba(Z[rows, :size])
            else:
                scores, expected = scores[:, 1] if k == 2 else scores, model.decision_function(Z[rows, :size])
            np.testing.assert_allclose(scores, expected, atol=2e-3)
            assert (found.predicted[size - 1, found.fold == fold] == model.predict(Z[rows, :size])).all()
    assert compared >= 6


@pytest.mark.parametrize("k", [2, 3])
def test_the_general_path_gives_the_same_curve(k, device):
    X, y = classes(45, 30, k)
    labels = np.array(["b", "c", "a"])[y]
    curves = [
        gpusel.ifs(X, labels, classifier=c, sizes=[2, 9, 30], cv=3, device=device) for c in TWINS["rbf"]
    ]
    pd.testing.assert_frame_equal(*curves)


def test_an_unseeded_estimator_follows_the_seed_and_is_not_changed():
    X, y = classes(effect=0)
    tree = DecisionTreeClassifier(max_features=1)
    first, second = (gpusel.ifs(X, y, classifier=tree, sizes=[10], cv=3) for _ in range(2))
    pd.testing.assert_frame_equal(first, second)
    assert tree.random_state is None


@pytest.mark.parametrize("classifier", ["svm", "svm-rbf", "lr"])
def test_constant_and_repeated_features_do_no_harm(classifier, device):
    X, y = classes(effect=3)
    X = np.column_stack([np.ones(40), *[X[:, :4]] * 12])
    curve = gpusel.ifs(X, y, order=range(49), classifier=classifier, cv=4, device=device)
    assert curve.loc[1, "auc"] == 0.5
    assert curve.loc[49, "auc"] > 0.95


def test_column_scales_do_not_slow_the_svm(device):
    X, y = classes(60, 20)
    hurried = SVM(max_iter=5000)
    scaled, plain = (
        gpusel.ifs(A, y, order=range(20), classifier=hurried, sizes=[20], device=device)
        for A in (X * np.geomspace(1e-3, 1e3, 20), X)
    )
    pd.testing.assert_frame_equal(scaled, plain)


@pytest.mark.parametrize("classifier", [SVM(max_iter=2), LogisticRegression(max_iter=1)], ids=repr)
def test_a_solver_that_stops_early_says_so(classifier):
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        gpusel.ifs(*classes(), classifier=classifier, sizes=[5])


@pytest.mark.parametrize("classifier", ["boost", linear_model.Ridge(), SVC, SVM(C=0), SVM("cubic")], ids=repr)
def test_unusable_classifiers_are_refused(classifier):
    with pytest.raises(gpusel.InputError):
        gpusel.ifs(*classes(), classifier=classifier)


@pytest.mark.parametrize(("n", "p", "seed"), [(600, 12, 0), (600, 12, 1), (1300, 30, 2)])
def test_the_linear_svm_is_right_with_far_more_samples_than_features(n, p, seed, device):
    (X, y), train = classes(n, p, seed=seed, effect=0.3), np.arange(n) >= 40
    X[:, 3] = X[:, 2]
    sets = TrainingSets.of(as_table(X).open(device), as_outcome(y, y), train[None])
    found = predict_sizes(SVM(tol=1e-6), sets, ~train[None], np.arange(1, p + 1), True).scores[:, :, 1]
    Z = standardized(X, X[train])
    for size in 1, 4, p:
        model = SVC(kernel="linear", class_weight="balanced", tol=1e-6).fit(Z[train, :size], y[train])
        np.testing.assert_allclose(found[size - 1], model.decision_function(Z[~train, :size]), atol=2e-3)
