"""EnRank and BackFS against plain versions built from scikit-learn."""

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.feature_selection import chi2, f_classif
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpusel
from gpusel.classifiers import KNN, SVM
from gpusel.core.device import Device
from gpusel.selectors import Anova, BackFS, EnRank, Ridge
from samples import classes, standardized

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def plain_lists(X, y, top):
    Z = standardized(X)
    alpha = 0.05 * np.abs(Z.T @ (y - y.mean())).max() / len(y)
    lasso = linear_model.Lasso(alpha, tol=1e-12, max_iter=10**6)
    scores = [f_classif(X, y)[0], chi2(X - X.min(axis=0).clip(max=0), y)[0]]
    scores += [np.abs(model.fit(Z, y).coef_) for model in (linear_model.Ridge(), lasso)]
    return [[f for f in np.argsort(-score)[:top] if score[f] > 0] for score in scores]


@pytest.mark.parametrize(("scoring", "shift"), [("flat", 0), ("printed", 0), ("flat", -20)])
def test_enrank_equals_a_plain_version(scoring, shift, device):
    X, y = classes(40, 120, effect=0.7)
    X, top = X + shift, 45
    ours = ["nb", KNN(class_weight=None)]
    found = EnRank(classifiers=ours, top=top, cv=3, scoring=scoring, device=device).fit(X, y)

    lists = plain_lists(X, y, top)
    assert len(lists[3]) < top
    models = [make_pipeline(StandardScaler(), m) for m in (GaussianNB(), KNeighborsClassifier())]

    def auc(model, X, y):
        joint = getattr(model[-1], "predict_joint_log_proba", model[-1].predict_proba)(model[0].transform(X))
        gaps = np.diff(joint)[y == 1] - np.diff(joint)[y == 0].T
        return np.mean(np.sign(gaps.round(9))) / 2 + 0.5

    aucs = np.array(
        [[cross_val_score(m, X[:, f], y, cv=FOLDS, scoring=auc).mean() for m in models] for f in lists]
    )
    weights = aucs.mean(axis=1) / aucs.std(axis=1).clip(0.01)
    weights *= min(1, 16 / weights.max())
    costs = np.empty((4, 120))
    for cost, listed, weight in zip(costs, lists, weights, strict=True):
        cost[:] = 100 * top if scoring == "flat" else weight * 10 * top
        cost[listed] = weight * np.arange(1, len(listed) + 1)

    assert [row[row >= 0].tolist() for row in found.lists_] == lists
    np.testing.assert_allclose(found.aucs_, aucs)
    np.testing.assert_allclose(found.weights_, weights)
    np.testing.assert_allclose(found.scores_, -costs.mean(axis=0))
    assert found.overlaps_.tolist() == [[len({*a} & {*b}) for b in lists] for a in lists]
    assert sorted(found.order_) == sorted(set().union(*lists))
    assert (np.diff(costs.mean(axis=0)[found.order_]) > -1e-6).all()


def test_enrank_takes_chains_and_ranks_the_unlisted_by_anova(device):
    X, y = classes(40, 60, 3)
    rankers = ["welch:4", [Anova(k=20), Ridge()]]
    found = EnRank(k=60, rankers=rankers, classifiers="lda,svm", top=6, device=device).fit(X, y)
    for listed, ranker in zip(found.lists_, rankers, strict=True):
        assert listed[listed >= 0].tolist() == gpusel.rank(X, y, ranker).index[:6].tolist()
    rest = [f for f in Anova().fit(X, y).order_ if f not in found.lists_]
    assert found.order_[-len(rest) :].tolist() == rest


def plain_backfs(X, y, model):
    def figures(columns):
        margins = cross_val_predict(model, X[:, columns], y, cv=FOLDS, method="decision_function")
        leads = np.arctan(2 * margins * (2 * y - 1))
        return round(balanced_accuracy_score(y, margins > 0), 9), leads[y == 0].mean() + leads[y == 1].mean()

    left, gone, curve = list(range(X.shape[1])), [], []
    curve.append(figures(left)[0])
    while len(left) > 1:
        (accuracy, _), feature = max((figures([g for g in left if g != f]), f) for f in left)
        left.remove(feature)
        gone.append(feature)
        curve.append(accuracy)
    return left + gone[::-1], curve[::-1]


def test_backfs_equals_a_plain_version(device):
    X, y = classes(36, 7, effect=1.5)
    twin = linear_model.LogisticRegression(class_weight="balanced", tol=1e-8)
    order, curve = plain_backfs(X, y, make_pipeline(StandardScaler(), twin))
    for classifier in "lr", twin:
        found = BackFS(classifier=classifier, cv=3, device=device).fit(X, y)
        assert found.order_.tolist() == order
        np.testing.assert_allclose(found.accuracies_, curve)


@pytest.mark.parametrize("classifier", ["lda", "knn", "tree", SVM("rbf")], ids=str)
def test_backfs_does_not_depend_on_the_batch_size(classifier):
    X, y = classes(30, 8, 3, missing=0.03)
    cramped = Device()
    cramped.batch_bytes = 100_000
    first, second = (BackFS(classifier=classifier, device=d).fit(X, y) for d in ("cpu", cramped))
    assert first.order_.tolist() == second.order_.tolist()


def test_backfs_reorders_only_its_pool(device):
    X, y = classes(40, 100)
    found, screen = BackFS(pool=10, device=device).fit(X, y), Anova().fit(X, y).order_.tolist()
    assert found.order_[10:].tolist() == screen[10:]
    assert found.order_[:10].tolist() != screen[:10]
    assert (np.diff(found.scores_[found.order_]) < 0).all()


def test_backfs_keeps_a_feature_that_helps_only_beside_another():
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    X = rng.standard_normal((80, 10))
    X[:, 3] = y + 2 * X[:, 7] + 0.1 * X[:, 3]
    assert sorted(BackFS(k=2).fit(X, y).order_) == [3, 7]


@pytest.mark.parametrize("labels", [[0, 1], [1, 0], ["case", "control"]], ids=str)
@pytest.mark.parametrize("method", ["enrank", "backfs"])
def test_markers_are_found_in_either_direction(method, labels):
    y, markers = np.arange(160) % 2, [17, 333]
    X = np.random.default_rng(0).standard_normal((160, 400))
    X[:, markers] += y[:, None] * np.array([1.5, -1.5])
    assert sorted(gpusel.rank(X, np.array(labels)[y], method).index[:2]) == markers


def test_backfs_by_margin_loses_fewer_markers_than_by_accuracy():
    y, found = np.arange(160) % 2, {"accuracy": 0, "margin": 0}
    for seed in range(10):
        X = np.random.default_rng(seed).standard_normal((160, 400))
        X[:, -4:] += y[:, None] * np.array([1.3, -1.3, 1.3, -1.3])
        for criterion in found:
            found[criterion] += np.sum(BackFS(k=4, criterion=criterion).fit(X, y).order_ >= 396)
    assert 32 <= found["accuracy"] < found["margin"]


@pytest.mark.parametrize("selector", [EnRank(), BackFS()], ids=str)
def test_a_class_too_small_for_three_levels_of_folds_is_explained(selector):
    with pytest.raises(gpusel.InputError, match=r"within each training set.*Class 'True'"):
        gpusel.discover(classes(20, 9)[0], np.arange(20) < 3, selector)


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (EnRank(rankers=["ttest", "chi2"]), "chi2 needs non-negative"),
        (EnRank(rankers=[]), "rankers must be"),
        (EnRank(classifiers=["boost"]), "Unknown classifier"),
        (EnRank(scoring="sum"), "Unknown scoring"),
        (EnRank(top=0), "top must be"),
        (EnRank(cv="loo", classifiers=["nb"], top=3), "needs an AUC"),
        (BackFS(pool=None), "at most 500"),
        (BackFS(pool=0), "pool must be"),
    ],
)
def test_bad_settings_are_explained(selector, message):
    X, y = classes(20, 501)
    with pytest.raises(gpusel.InputError, match=message):
        selector.fit(X - 25, y)
