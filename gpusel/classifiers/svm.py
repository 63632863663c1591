from itertools import combinations

import numpy as np

from gpusel.classifiers.base import MOST_SAMPLES, Classifier, Decisions, Folds
from gpusel.core.device import Scratch, ceil_divide
from gpusel.core.errors import InputError, check_count, check_number, look_up, warn_unconverged
from gpusel.core.sets import by_rows, padded_rows
from gpusel_kernels import svm, svm_curve, svm_newton
from gpusel_kernels.compiler import Array

LARGEST_NEWTON_STEP = 512


def vote(margins: np.ndarray, pairs: np.ndarray) -> Decisions:
    """One-against-one voting as in LIBSVM, with scikit-learn's scores; `margins` is T × S × h × pairs."""
    if len(pairs) == 1:
        return Decisions.of_margins(margins)
    first, second = (np.eye(pairs.max() + 1)[side] for side in pairs.T)
    votes = (margins > 0) @ second + (margins <= 0) @ first
    confidence = margins @ (second - first)
    return Decisions(votes.argmax(axis=3), votes + confidence / (3 * (np.abs(confidence) + 1)))


def pair_costs(folds: Folds, C: float, class_weight: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of classes, and T × pairs × m costs: C times a row's weight, signed by its class."""
    if folds.labels.shape[1] > MOST_SAMPLES:
        raise InputError(f"The SVM takes at most {MOST_SAMPLES:,} training samples; use 'lr' instead.")
    pairs = np.array(list(combinations(range(folds.sets.n_classes), 2)))
    labels = folds.labels[:, None, :]
    signs = (labels == pairs[:, 1:]).astype(float) - (labels == pairs[:, :1])
    weights = check_number("C", C, 0, closed=False) * folds.row_weights(class_weight)
    return pairs, signs * weights[:, None, :]


class SVM(Classifier):
    """A support vector machine with the objective of scikit-learn's `SVC`, one class against one.

    `kernel` is "linear" or "rbf". `gamma` is a number, "scale" or "auto", as in `SVC`; on standardised
    features both names mean one over the panel size.
    """

    def __init__(
        self,
        kernel: str = "linear",
        *,
        C: float = 1.0,
        gamma: str | float = "scale",
        class_weight: str | None = "balanced",
        tol: float = 1e-4,
        max_iter: int = 10_000_000,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter

    def _gammas(self, folds: Folds, sizes: Array) -> Array:
        device, xp = folds.sets.device, folds.sets.device.xp
        shape = (len(folds.sets), sizes.shape[0])
        if not isinstance(self.gamma, str):
            return device.full(shape, check_number("gamma", self.gamma, 0, closed=False))
        counts = xp.broadcast_to(xp.astype(sizes, xp.float64), shape)
        if not look_up({"scale": True, "auto": False}, self.gamma, "gamma"):
            return 1.0 / counts

        def panel_sums(values: Array) -> Array:
            return xp.take(xp.cumulative_sum(values, axis=1), sizes - 1, axis=1)

        spread = panel_sums(folds.scaling.variance)
        if not folds.standardize:
            means = folds.scaling.centre - folds.scaling.centre[:, :1]
            spread = spread + panel_sums(means * means) - panel_sums(means) ** 2 / counts
        return 1.0 / xp.where(spread > 0.0, spread, 1.0)

    def _solve(
        self, folds: Folds, costs: np.ndarray, sizes: np.ndarray, keep: bool = False
    ) -> tuple[np.ndarray, Array, Array]:
        """Problems × S × h margins, the gammas and, to `keep` it of a single problem, the solver's state."""
        device, n_sets = folds.sets.device, len(folds.sets)
        radial = look_up({"linear": False, "rbf": True}, self.kernel, "kernel")
        train = padded_rows(costs != 0)
        features = folds.features()
        test = np.arange(costs.shape[1], features.shape[2])
        rows = np.hstack([train.clip(0), np.broadcast_to(test, (len(train), len(test)))])
        (n_problems, m), n, h = train.shape, rows.shape[1], folds.test_rows.shape[1]
        on_device = device.asarray(sizes)
        gammas = self._gammas(folds, on_device) if radial else device.full((n_sets, len(sizes)), 0.0)
        state = device.empty((1, svm.STATE_ROWS, n)) if keep else Scratch((svm.STATE_ROWS, n))
        # SMO crawls where the Gram matrix has a low rank, which an RBF kernel's has not.
        side = 1 if radial else min(m, 2 * int(sizes[-1]) + 64, LARGEST_NEWTON_STEP)
        decisions = device.empty((n_problems, len(sizes), h))
        converged = device.empty((n_problems, len(sizes)), "bool")
        run_length = device.choose_run_length(len(sizes))
        device.launch(
            svm_curve.svm_curve,
            n_problems * ceil_divide(len(sizes), run_length),
            features,
            device.asarray(rows),
            device.asarray(by_rows(costs, train, 0.0)),
            on_device,
            run_length,
            device.contiguous(gammas),
            check_number("tol", self.tol, 0, closed=False),
            check_count("max_iter", self.max_iter),
            Scratch((features.shape[1], n)),
            Scratch((1 + radial, m, n)),
            state,
            Scratch((m,), "int64"),
            Scratch((side, side)),
            Scratch((side,), "int64"),
            Scratch((svm_newton.WORK_ROWS, m)),
            decisions,
            converged,
        )
        solved = device.to_host(converged)
        warn_unconverged("The SVM", int((~solved).sum()), solved.size, "lower C, or standardise")
        return device.to_host(decisions), gammas, state

    def decide(self, folds: Folds, sizes: np.ndarray) -> Decisions:
        pairs, costs = pair_costs(folds, self.C, self.class_weight)
        margins, _, _ = self._solve(folds, costs.reshape(-1, costs.shape[2]), sizes)
        return vote(margins.reshape(*costs.shape[:2], *margins.shape[1:]).transpose(0, 2, 3, 1), pairs)

    def solution(self, folds: Folds) -> tuple[float, np.ndarray, np.ndarray]:
        """For one set on the CPU: gamma (0 if linear), pairs × rows weights, and a test row's margins."""
        (costs,), sizes = pair_costs(folds, self.C, self.class_weight)[1], np.array([folds.sets.n_features])
        weights, margins = np.zeros((len(costs), folds.sets.n_rows[0])), np.empty(len(costs))
        for pair, own in enumerate(costs):
            found, gammas, state = self._solve(folds, own[None], sizes, keep=True)
            rows = np.flatnonzero(own)
            weights[pair, rows], margins[pair] = state[0, svm.BETA, : len(rows)], found[0, 0, 0]
        return float(gammas[0, 0]), weights, margins
