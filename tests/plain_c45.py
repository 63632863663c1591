"""A slow, recursive C4.5 for numeric features, to hold the kernel to."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, ndtri


@dataclass
class Node:
    rows: np.ndarray
    feature: int = -1
    threshold: float = 0.0
    ratio: float = 0.0
    grown_on: int = 0
    children: tuple = ()


def entropy(counts):
    counts = np.asarray(counts)
    return entr(counts / counts.sum(axis=-1, keepdims=True)).sum(axis=-1) / np.log(2)


class PlainC45:
    def __init__(self, X, y, n_classes):
        self.X, self.classes, self.raised = X, np.eye(n_classes)[y], 0
        self.root = self.prune(self.collapse(self.grow(np.arange(len(y)))))

    def counts(self, rows):
        return self.classes[rows].sum(axis=0)

    def best_cut(self, feature, rows):
        """The penalised gain, the gain ratio and the threshold; None for a feature without a useful cut."""
        x, n, totals = self.X[rows, feature], len(rows), self.counts(rows)
        levels = np.unique(x)
        left = (x <= levels[:-1, None]) @ self.classes[rows]
        sizes = left.sum(axis=1)
        allowed = np.minimum(sizes, n - sizes) >= np.clip(n / (10 * len(totals)), 2, 25)
        if not allowed.any():
            return None
        gains = entropy(totals) - (sizes * entropy(left) + (n - sizes) * entropy(totals - left)) / n
        best = np.argmax(allowed & (gains >= gains[allowed].max() - 1e-12))
        gain = gains[best] - np.log2(allowed.sum()) / n
        column = self.X[:, feature]
        threshold = column[column <= levels[best : best + 2].mean() + 1e-9].max()
        return (gain, gain / entropy([sizes[best], n - sizes[best]]), threshold) if gain > 1e-12 else None

    def divide(self, node, rows):
        left = self.X[rows, node.feature] <= node.threshold
        return rows[left], rows[~left]

    def grow(self, rows):
        if len(rows) < 4 or self.errors(rows) == 0:
            return Node(rows)
        cuts = {f: cut for f in range(self.X.shape[1]) if (cut := self.best_cut(f, rows))}
        if not cuts:
            return Node(rows)
        mean = np.mean([cut[0] for cut in cuts.values()])
        feature = max((f for f in cuts if cuts[f][0] >= mean - 1e-3), key=lambda f: round(cuts[f][1], 11))
        node = Node(rows, feature, cuts[feature][2], cuts[feature][1], len(rows))
        node.children = tuple(map(self.grow, self.divide(node, rows)))
        return node

    def errors(self, rows):
        return len(rows) - self.counts(rows).max()

    def pessimistic(self, rows):
        n, errors, z = len(rows), self.errors(rows), ndtri(0.75)
        if errors == 0:
            return n * (1 - 0.25 ** (1 / n))
        f = (errors + 0.5) / n
        return n * (f + z**2 / (2 * n) + z * np.sqrt(f * (1 - f) / n + z**2 / (4 * n**2))) / (1 + z**2 / n)

    def over_leaves(self, cost, node, rows):
        if not node.children:
            return cost(rows)
        parts = zip(node.children, self.divide(node, rows), strict=True)
        return sum(self.over_leaves(cost, child, part) for child, part in parts)

    def collapse(self, node):
        if self.over_leaves(self.errors, node, node.rows) >= self.errors(node.rows) - 1e-3:
            return Node(node.rows)
        node.children = tuple(map(self.collapse, node.children))
        return node

    def prune(self, node):
        if not node.children:
            return node
        for child, rows in zip(node.children, self.divide(node, node.rows), strict=True):
            child.rows = rows
        node.children = tuple(map(self.prune, node.children))
        larger = max(reversed(node.children), key=lambda child: len(child.rows))
        as_tree, as_larger = (self.over_leaves(self.pessimistic, top, node.rows) for top in (node, larger))
        if self.pessimistic(node.rows) <= min(as_tree, as_larger) + 0.1:
            return Node(node.rows)
        if as_larger <= as_tree + 0.1:
            self.raised += 1
            larger.rows = node.rows
            return self.prune(larger)
        return node

    def predict(self, x):
        node = self.root
        while node.children:
            node = node.children[int(x[node.feature] > node.threshold)]
        return self.counts(node.rows).argmax()

    def splits(self, node=None, ancestors=()):
        """Each split, with those above it, nearest first."""
        node = node or self.root
        if node.children:
            yield node, ancestors
            for child in node.children:
                yield from self.splits(child, (node, *ancestors))
