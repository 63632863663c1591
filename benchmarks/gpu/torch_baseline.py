"""The GPU baseline: the same jobs as a competent user would write them in plain PyTorch, in float32.

It handles two classes, no missing values and no ties, so it is no reference for answers. Its splits are made
before the clock starts, and it neither chooses a size nor ranks all features.
"""

import numpy as np
import torch
from sklearn.model_selection import StratifiedKFold


def screen_features(centred, squared, train, labels, feature_count):
    """Return each training set's best columns by the two-class F statistic."""
    count, case_count = train.sum(1, keepdim=True), (train * labels).sum(1, keepdim=True)
    contrast = train * (labels - case_count / count)
    sums = train @ centred
    return (
        ((contrast @ centred).square_() / (train @ squared - sums * sums / count)).topk(feature_count).indices
    )


def select_forward(features, train, labels, pick_count):
    """Return the order of entry of T x k x n standardised features in forward ridge regression."""
    set_count, feature_count, _ = features.shape
    case_count, count = (train * labels).sum(1, keepdim=True), train.sum(1, keepdim=True)
    weights = train * (labels / case_count + (1 - labels) / (count - case_count)) / 2
    centred = features - features @ weights[:, :, None]
    cross = (centred @ (weights * (labels - 0.5))[:, :, None])[:, :, 0]
    pivots = (centred.square() @ weights[:, :, None])[:, :, 0] + 50 / count.sqrt()
    factor = features.new_zeros(set_count, pick_count, feature_count)
    sets, picks = torch.arange(set_count, device=features.device), []
    for step in range(pick_count):
        pick = (cross.square() / pivots).argmax(1)
        root = pivots[sets, pick].sqrt()[:, None]
        row = (centred @ (weights * centred[sets, pick])[:, :, None])[:, :, 0]
        row = (row - (factor[sets, :step, pick][:, None] @ factor[:, :step])[:, 0]) / root
        cross -= cross[sets, pick][:, None] / root * row
        pivots -= row.square()
        pivots[sets, pick], factor[:, step] = torch.inf, row
        picks.append(pick)
    return torch.stack(picks, 1)


def fit_logistic_curve(panel, train, labels):
    """Return T x sizes x n logits, by three warm-started Newton steps for each size."""
    design = torch.cat([torch.ones_like(panel[:, :1]), panel], 1)
    weights, logits = design.new_zeros(len(design), design.shape[1], 1), []
    penalty = torch.eye(design.shape[1], device=design.device) * 10
    penalty[0, 0] = 1e-6
    for size in range(2, design.shape[1] + 1):
        active = design[:, :size]
        for _ in range(3):
            probability = torch.sigmoid(weights[:, :size].mT @ active)
            gradient = (
                active @ (train[:, None] * (probability - labels[:, None])).mT
                + penalty[:size, :size] @ weights[:, :size]
            )
            hessian = (active * (train[:, None] * probability * (1 - probability))) @ active.mT + penalty[
                :size, :size
            ]
            weights[:, :size] -= torch.linalg.solve_ex(hessian, gradient).result
        logits.append(weights[:, :size].mT @ active)
    return torch.cat(logits, 1)


def run_nested(X, train, labels):
    """Screen, select and fit every size in T training sets; count the correct held-out predictions."""
    centred = X - X.mean(0)
    squared = centred.square()
    columns = torch.cat(
        [
            screen_features(centred, squared, *part, 1000)
            for part in zip(train.split(1024), labels.split(1024), strict=True)
        ]
    )
    features, mask = centred.T.contiguous()[columns], (train / train.sum(1, keepdim=True))[:, :, None]
    features -= features @ mask
    features /= (features.square() @ mask).sqrt()
    picks = select_forward(features, train, labels, 50)
    logits = fit_logistic_curve(
        features.gather(1, picks[:, :, None].expand(-1, -1, X.shape[0])), train, labels
    )
    return (((logits > 0) == labels[:, None]) * (1 - train[:, None])).sum(2).cpu()


def make_sets(y, shuffle_count):
    """Return the training masks and labels of 10 x (1 + 5) folds for each shuffle, the identity first."""
    masks = []
    for outer, _ in StratifiedKFold(10, shuffle=True, random_state=0).split(y, y):
        for rows in [outer] + [outer[inner] for inner, _ in StratifiedKFold(5).split(outer, y[outer])]:
            masks.append(np.isin(np.arange(len(y)), rows))
    generator = np.random.default_rng(0)
    orders = [np.arange(len(y))] + [generator.permutation(len(y)) for _ in range(shuffle_count - 1)]
    train = np.concatenate([np.array(masks)[:, order] for order in orders])
    labels = np.repeat([y[order] for order in orders], len(masks), axis=0)
    return tuple(torch.tensor(values, dtype=torch.float32, device="cuda") for values in (train, labels))


def fit_ridge(X, y):
    scaled = (X - X.mean(0)) / X.std(0, correction=0)
    duals = torch.linalg.solve(scaled @ scaled.T + torch.eye(len(X), device="cuda"), y - y.mean())
    return (duals @ scaled).abs().topk(1000).indices.cpu()


def rank_by_t(X, y):
    (variance_0, mean_0), (variance_1, mean_1) = (torch.var_mean(X[y == code], 0) for code in (0, 1))
    return ((mean_0 - mean_1).square() / (variance_0 + variance_1)).topk(1000).indices.cpu()
