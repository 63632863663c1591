"""Held-out balanced accuracy by panel size, for gpusel's default and its peers on the same splits."""

import argparse
import logging

import numpy as np
import pandas as pd
import polars as pl
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import l1_min_c

import gpusel
from quality_data import data_sets

SIZES = [1, 2, 5, 10, 20, 50]
STRENGTHS = 0.1, 1.0
EVERYTHING = "All features"


def logistic(C=1.0, **options):
    return LogisticRegression(alpha=1 / C, class_weight="balanced", max_iter=2000, **options)


def k_best(Z, y):
    return {k: SelectKBest(k=k).fit(Z, y).get_support(True) for k in SIZES}


def rfe(Z, y):
    """Halves the features down to 100, and then drops about a fifth a step."""
    halves = Z.shape[1] // 2 ** np.arange(1, int(np.log2(Z.shape[1] / 100)) + 1)
    kept, panels = np.arange(Z.shape[1]), {}
    for k in *halves, 80, 64, 50, 40, 32, 25, 20, 16, 13, *range(10, 0, -1):
        step = RFE(logistic(), n_features_to_select=k, step=len(kept)).fit(Z[:, kept], y)
        panels[k] = kept = kept[step.support_]
    return panels


def l1_logistic(Z, y):
    """For each size, the largest weights at the strongest penalty that leaves enough of them."""
    panels = {}
    for C in l1_min_c(Z, y, loss="log") * np.geomspace(1.5, 1000, 14):
        model = OneVsRestClassifier(logistic(C, l1_ratio=1, solver="liblinear", random_state=0)).fit(Z, y)
        weights = sum(one.coef_[0] ** 2 for one in model.estimators_)
        order = np.argsort(-weights, kind="stable")
        panels = {k: order[:k] for k in SIZES if k <= np.count_nonzero(weights)} | panels
        if len(panels) == len(SIZES):
            break
    return {k: order[:k] for k in SIZES} | panels


def mrmr(Z, y):
    import mrmrs

    picks = mrmrs.mrmr(pl.DataFrame(Z), pl.Series("y", y), SIZES[-1], "classification")
    return {k: [int(pick.name.removeprefix("column_")) for pick in picks[:k]] for k in SIZES}


PEERS = {"SelectKBest": k_best, "RFE": rfe, "L1 logistic regression": l1_logistic, "mRMR": mrmr}


def peers(X, y, splits):
    predicted = {}
    for train, test in splits:
        scaling = make_pipeline(SimpleImputer(), StandardScaler()).fit(X[train])
        Z = scaling.transform(X)
        Z = Z[:, Z[train].std(axis=0) > 0.5]
        chosen = {name: select(Z[train], y[train]) for name, select in PEERS.items()}
        panels = {(name, k): found[k] for name, found in chosen.items() for k in SIZES}
        for key, columns in (panels | {(EVERYTHING, 0): slice(None)}).items():
            for C in STRENGTHS:
                model = logistic(C).fit(Z[train][:, columns], y[train])
                predicted.setdefault((*key, C), []).extend(model.predict(Z[test][:, columns]))
    truth = np.concatenate([y[test] for _, test in splits])
    return {key: balanced_accuracy_score(truth, labels) for key, labels in predicted.items()}


def compare(X, y, groups, repeats):
    logging.disable()
    units = np.arange(len(y)) if groups is None else groups
    folds = (StratifiedGroupKFold(5, shuffle=True, random_state=seed) for seed in range(repeats))
    splits = [split for one in folds for split in one.split(X, y, units)]
    shared = {"cv": splits, "groups": groups, "merge_copies": False, "device": "cpu"}
    curve = gpusel.ifs(X, y, sizes=SIZES, **shared)["balanced_accuracy"]
    rules = {}
    for rule in "1se", "best":
        summary = gpusel.discover(X, y, size_rule=rule, **shared).summary
        rules[rule, "balanced accuracy"] = summary["nested"]["balanced_accuracy"]["value"]
        rules[rule, "size"] = np.mean(summary["fold_sizes"])
    return {("gpusel", k, 0.1): value for k, value in curve.items()} | peers(X, y, splits), rules


def with_best_strength(scores):
    """Each peer gets the C that is best for it at each size, on average over the sets."""
    return scores.loc[scores.mean(axis=1).groupby(level=[0, 1], sort=False).idxmax()].droplevel(2)


def draw(means, path):
    axes = Figure((6.4, 4), layout="constrained").subplots()
    for name in "gpusel", *PEERS:
        axes.plot(means[name], marker="o", label=name, linewidth=3 if name == "gpusel" else 1)
    axes.axhline(means[EVERYTHING, 0], color="grey", linestyle="--", label=EVERYTHING)
    axes.set(xscale="log", xlabel="Panel size", ylabel="Held-out balanced accuracy")
    axes.set_xticks(SIZES, map(str, SIZES))
    axes.legend(frameon=False)
    axes.figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", help="of sets, each with matrix.csv.gz and samples.csv")
    parser.add_argument("--repeats", type=int, default=4, help="of 5-fold cross-validation")
    parser.add_argument("--plot", help="where to draw the mean curves")
    args = parser.parse_args()
    sets = dict(data_sets(args.folders))
    results = Parallel(-1)(delayed(compare)(*one, args.repeats) for one in sets.values())
    scores, rules = (pd.DataFrame(dict(zip(sets, part, strict=True))) for part in zip(*results, strict=True))
    scores = with_best_strength(scores)
    at_20 = scores[scores.index.get_level_values(1).isin([0, 20])].droplevel(1).T
    for title, table in {
        "At 20 features": pd.concat([at_20, at_20.mean().to_frame("mean").T]),
        "Mean by size": scores.mean(axis=1).unstack(),
        "Size rules": rules.mean(axis=1).unstack(),
    }.items():
        print(f"{title}\n{table.round(3).to_string()}\n")
    if args.plot:
        draw(scores.mean(axis=1), args.plot)
