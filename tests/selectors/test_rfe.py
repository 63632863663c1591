"""Recursive elimination against scikit-learn's."""

from itertools import combinations

import numpy as np
import pytest
from sklearn import feature_selection, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import SVC

import gpusel
from gpusel.core.inputs import as_table
from gpusel.core.outcome import as_outcome
from gpusel.core.sets import TrainingSets
from gpusel.selectors import RFE
from samples import classes, standardized

pytestmark = pytest.mark.filterwarnings("error:.* did not converge in")

ESTIMATORS = ["ridge", "lasso", "lr", "svm", "nb"]


def reference(name, alpha=1.0, **options):
    if name == "ridge":
        return linear_model.Ridge(alpha)
    if name == "lasso":
        return linear_model.Lasso(alpha, tol=1e-12, max_iter=10**6)
    if name == "lr":
        return linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-11, **options)
    return SVC(kernel="linear", tol=1e-8, **options)


def targets(name, y):
    return np.eye(y.max() + 1)[y] if name in ("ridge", "lasso") and y.dtype.kind == "i" and y.max() > 1 else y


def scikit_learns_order(model, Z, y, **options):
    ranking = feature_selection.RFE(model, n_features_to_select=1, **options).fit(Z, y).ranking_
    return np.argsort(ranking).tolist()


def plain_order(importance, n_features, survivors):
    active, removed = np.arange(n_features), []
    while len(active) > 1:
        ranked, keep = active[np.argsort(-importance(active), kind="stable")], survivors(len(active))
        active, removed = np.sort(ranked[:keep]), [*ranked[keep:], *removed]
    return [*active, *removed]


@pytest.mark.parametrize(("n", "p", "k"), [(30, 70, 2), (33, 45, 3), (60, 14, 4), (150, 30, 2)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ridge", {"alpha": 2.0}),
        ("lr", {}),
        ("lr", {"C": 0.2, "class_weight": "balanced"}),
        ("svm", {}),
        ("svm", {"C": 0.05, "class_weight": "balanced"}),
    ],
)
def test_the_order_is_scikit_learns(name, options, n, p, k, device):
    X, y = classes(n, p, k, missing=0.02)
    expected = scikit_learns_order(reference(name, **options), standardized(X), targets(name, y))
    assert RFE(name, step=1, device=device, **options).fit(X, y).order_.tolist() == expected


@pytest.mark.parametrize("name", ["ridge", "lr", "svm"])
def test_the_order_is_scikit_learns_without_standardising(name):
    X, y = classes(30, 40)
    expected = scikit_learns_order(reference(name), X - X.mean(axis=0), y)
    assert RFE(name, standardize=False).fit(X, y).order_.tolist() == expected


@pytest.mark.parametrize("name", ["ridge", "lasso"])
def test_a_continuous_outcome(name, device):
    X, y = classes(50, 12)
    y = y + np.random.default_rng(1).random(50)
    expected = scikit_learns_order(reference(name, 1e-3), standardized(X), y)
    assert RFE(name, alpha=1e-3, device=device).fit(X, y).order_.tolist() == expected


@pytest.mark.parametrize("k", [2, 3])
def test_the_lasso_is_scikit_learns_but_for_ties_at_zero(k, device):
    X, y = classes(30, 60, k)
    Z, Y = standardized(X), targets("lasso", y)
    model = reference("lasso", 0.1 * np.abs(Z.T @ Y).max() / 30)
    weighted = np.count_nonzero(np.atleast_2d(model.fit(Z, Y).coef_).any(axis=0))
    found = RFE("lasso", alpha_ratio=0.1, device=device).fit(X, y).order_
    assert 5 < weighted < 60
    assert found[:weighted].tolist() == scikit_learns_order(model, Z, Y)[:weighted]


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("name", ["ridge", "lasso", "lr", "svm"])
@pytest.mark.parametrize(
    ("step", "survivors"),
    [(0.5, lambda size: (size + 1) // 2), ("auto", lambda size: {70: 35, 35: 20}.get(size, size - 1))],
    ids=["halves", "auto"],
)
def test_wide_rounds_equal_plain_refits(name, k, step, survivors, monkeypatch, device):
    monkeypatch.setattr("gpusel.selectors.elimination.NARROW", 20)
    X, y = classes(30, 70, k)
    Z, Y = standardized(X), targets(name, y)

    def importance(active):
        model = reference(name, 0.03).fit(Z[:, active], Y)
        squares = (np.atleast_2d(model.coef_) ** 2).sum(axis=0)
        if name != "lasso":
            return squares
        pull = np.abs(np.atleast_2d((Y - model.predict(Z[:, active])).T @ Z[:, active])).max(axis=0)
        return np.where(squares > 0, squares, pull - 100)

    found = RFE(name, step=step, alpha=0.03, device=device).fit(X, y).order_
    assert found.tolist() == plain_order(importance, 70, survivors)


@pytest.mark.parametrize("k", [2, 3])
def test_naive_bayes_ranks_by_symmetric_divergence(k, device):
    X, y = classes(40, 50, k, missing=0.05)
    moments = [(np.nanmean(X[y == c], axis=0), np.nanvar(X[y == c], axis=0)) for c in range(k)]
    divergence = sum(
        ((v + (a - b) ** 2) / w + (w + (a - b) ** 2) / v) / 2 - 1
        for (a, v), (b, w) in combinations(moments, 2)
    )
    assert RFE("nb", device=device).fit(X, y).order_.tolist() == np.argsort(-divergence).tolist()


@pytest.mark.parametrize("k", [2, 3])
def test_the_old_naive_bayes_rule(k, device):
    X, y = classes(30, 25, k)
    X = np.exp((X - X.mean(axis=0)) / 2)
    expected = scikit_learns_order(
        MultinomialNB(), X, y, importance_getter=lambda model: model.feature_log_prob_[int(k == 2) :]
    )
    assert RFE("nb", nb_rule="multinomial", device=device).fit(X, y).order_.tolist() == expected


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("labels", [["case", "control"], [1, 0], [0, 1]], ids=str)
def test_markers_are_found_in_both_directions(name, labels):
    y = np.arange(60) % 2
    X = np.random.default_rng(0).standard_normal((60, 2100))
    X[:, [5, 2050]] += 2.5 * y[:, None] * [1, -1]
    assert set(RFE(name, k=2).fit(X, np.array(labels)[y]).order_) == {5, 2050}


@pytest.mark.parametrize("inverse_values", [4_000_000, 100], ids=["whole", "too small"])
def test_the_svm_stays_exact_through_many_updates(inverse_values, monkeypatch, device):
    monkeypatch.setattr("gpusel.selectors.rfe_models.SVM_INVERSE_VALUES", inverse_values)
    X, y = classes(80, 300, effect=0.3)
    expected = scikit_learns_order(reference("svm"), standardized(X), y)
    assert RFE("svm", device=device).fit(X, y).order_.tolist() == expected


def test_an_svm_without_weights_keeps_the_column_order():
    X = np.random.default_rng(0).standard_normal((90, 4))
    X[:, 0] = 1
    y = np.arange(90) < 12
    assert np.abs(SVC(kernel="linear", tol=1e-5).fit(standardized(X[:, 1:]), y).coef_).max() < 1e-4
    assert RFE("svm").fit(X, y).order_.tolist() == [1, 2, 3, 0]


@pytest.mark.parametrize("absent", [0, 2])
def test_a_training_set_may_lack_a_class(absent):
    X, y = classes(36, 20, 3)
    sets = TrainingSets.of(as_table(X).open("cpu"), as_outcome(y, y), (y != absent)[None, :])
    alone = RFE("svm").fit(X[y != absent], y[y != absent])
    assert RFE("svm").select(sets, None).order[0].tolist() == alone.order_.tolist()


@pytest.mark.parametrize(
    ("name", "limit"),
    [("svm", "MOST_SMO_STEPS"), ("lr", "MOST_NEWTON_STEPS"), ("lasso", "MOST_LASSO_ROUNDS")],
)
def test_a_solver_that_stops_early_says_so(name, limit, monkeypatch):
    monkeypatch.setattr(f"gpusel.selectors.rfe_models.{limit}", 1)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        RFE(name).fit(*classes())


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (RFE("rigde"), "Did you mean 'ridge'"),
        (RFE("ridge", alpha=0), "alpha must be"),
        (RFE("svm", C=-1), "C must be"),
        (RFE("lr", class_weight="equal"), "class_weight must be"),
        (RFE("nb", nb_rule="bernoulli"), "Unknown nb_rule"),
        (RFE("nb", nb_rule="multinomial"), "non-negative"),
    ],
    ids=str,
)
def test_bad_settings_are_explained(selector, message):
    X, y = classes()
    with pytest.raises(gpusel.InputError, match=message):
        selector.fit(X - 25, y)


@pytest.mark.parametrize("name", ["lr", "svm", "nb"])
def test_classifiers_refuse_a_continuous_outcome(name):
    with pytest.raises(gpusel.InputError, match=r"continuous.*RFE.* needs classes"):
        RFE(name).fit(classes()[0], np.linspace(0, 1, 40))


def test_the_svm_is_right_where_many_support_vectors_depend_on_few_features():
    data = gpusel.simulate(700, 2000, seed=7, effect=0.1)
    X = data.X.to_numpy(float)[:, gpusel.rank(data.X.to_numpy(), data.y).index[:300]]
    order, Z = RFE("svm", step=1).fit(X, data.y).order_, standardized(X)
    for size in 5, 20, 60, 120:
        weights = SVC(kernel="linear", tol=1e-5).fit(Z[:, order[:size]], data.y).coef_
        assert np.abs(weights).argmin() == size - 1
