import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_sample_weight

import gpusel
from gpusel.selectors import MCFS, ExtraTrees
from inputs import narrow, simulated, wide
from timing import Race, row


@row("IFS, 147 sizes × 10 folds, adaboost", 10, "adaboost", AdaBoostClassifier(random_state=0), 49)
@row("IFS, 147 sizes × 10 folds, forest", 10, "forest", RandomForestClassifier(random_state=0), 49)
@row("IFS, 147 sizes × 10 folds, tree", 20, "tree", DecisionTreeClassifier(random_state=0), 1)
def ifs(name, estimator, stride):
    X, y = narrow()
    folds, sizes = StratifiedKFold(10, shuffle=True, random_state=0), range(1 + stride // 2, 148, stride)
    splits = [(a, b, compute_sample_weight("balanced", y[a])) for a, b in folds.split(X, y)]

    def hits(columns, train, test, weights):
        return np.sum(
            clone(estimator).fit(columns[train], y[train], weights).predict(columns[test]) == y[test]
        )

    def accuracies():
        counts = Parallel(-1)(delayed(hits)(X[:, :size], *split) for size in sizes for split in splits)
        return np.reshape(counts, (len(sizes), -1)).sum(axis=1) / len(y)

    return Race(
        lambda: gpusel.ifs(X, y, order=range(147), classifier=name, cv=folds, device="cpu"),
        {"scikit-learn": accuracies},
        # scikit-learn breaks ties between features at random, and draws other bootstrap samples.
        lambda curve, theirs: abs(np.mean(curve["accuracy"][sizes] - theirs)) <= 0.02,
        scale=stride,
    )


def projections_by_scikit_learn(X, y, subsets, seed):
    """Each feature's summed importance over five entropy trees a subset, weighted by their test recall."""
    rng, credit = np.random.default_rng(seed), np.zeros(X.shape[1])
    by_class = [np.flatnonzero(y == c) for c in np.unique(y)]
    for subset in subsets:
        columns = X[:, subset]
        for _ in range(5):
            train = np.zeros(len(y), bool)
            for rows in by_class:
                train[rng.permutation(rows)[: len(rows) * 66 // 100]] = True
            tree = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, random_state=0)
            predicted = tree.fit(columns[train], y[train]).predict(columns[~train])
            credit[subset] += balanced_accuracy_score(y[~train], predicted) * tree.feature_importances_
    return credit


@row("MCFS, 313 × 20,254, 106,975 trees", 25)
def mcfs(n_projections=21_395, sampled=85):
    X, y = simulated(313, 20_254)
    rng = np.random.default_rng(0)
    subsets = np.array([rng.choice(X.shape[1], 142, replace=False) for _ in range(sampled)])

    def peer():
        parts = enumerate(np.array_split(subsets, 10))
        return sum(Parallel(-1)(delayed(projections_by_scikit_learn)(X, y, part, i) for i, part in parts))

    return Race(
        lambda: MCFS(k=20, n_projections=n_projections, device="cpu").fit(X, y).order_,
        {"scikit-learn entropy trees": peer},
        # The peer's trees are unpruned and see only some of the 20 markers; those must stand out there too.
        lambda ours, theirs: np.mean(theirs[ours[np.isin(ours, subsets)]] > np.quantile(theirs, 0.99)) >= 0.8,
        scale=n_projections / sampled,
    )


@row("Extra-trees importance, 500 trees, W", 2)
def extra_trees():
    X, y = wide()
    peer = ExtraTreesClassifier(500, class_weight="balanced", random_state=0, n_jobs=-1)
    markers = gpusel.rank(X, y, device="cpu").index[:1000]
    return Race(
        lambda: ExtraTrees(k=1000, device="cpu").fit(X, y).scores_,
        {"scikit-learn": lambda: peer.fit(X, y).feature_importances_},
        # The draws differ, so compare the share of the importance that goes to the best features.
        lambda ours, theirs: abs(np.nansum(ours[markers]) - theirs[markers].sum()) < 0.03,
    )
