import numpy as np
from scipy.special import log_softmax

from gpusel.classifiers.base import Classifier, Decisions, Folds
from gpusel.core.device import Scratch, ceil_divide
from gpusel.core.errors import check_count, check_number, warn_unconverged
from gpusel_kernels import logistic
from gpusel_kernels.compiler import Array

MAX_ROWS_FOR_ONE_WARP = 256


class LogisticRegression(Classifier):
    """L2 logistic regression with scikit-learn's objective; multinomial for more than two classes.

    `tol` bounds the norm of the gradient, and with it the error in the weights.
    """

    def __init__(
        self, *, C: float = 1.0, class_weight: str | None = "balanced", tol: float = 1e-4, max_iter: int = 200
    ) -> None:
        self.C = C
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter

    def _compute_logits(self, folds: Folds, sizes: np.ndarray) -> Array:
        """T × S × Q × h, on the device. Q is 1 for two classes."""
        device, n_classes = folds.sets.device, folds.sets.n_classes
        strength = check_number("C", self.C, 0, closed=False)
        features = folds.features()
        (n_sets, m), n, q = folds.labels.shape, features.shape[2], 1 if n_classes == 2 else n_classes
        logits = device.empty((n_sets, len(sizes), q, folds.test_rows.shape[1]))
        converged = device.empty((n_sets, len(sizes)), "bool")
        run_length = device.choose_run_length(len(sizes))
        device.launch(
            logistic.logistic_curve,
            n_sets * ceil_divide(len(sizes), run_length),
            features,
            device.asarray(folds.labels),
            device.asarray(strength * folds.row_weights(self.class_weight)),
            device.asarray(sizes),
            run_length,
            check_number("tol", self.tol, 0, closed=False) * min(strength, 1.0),
            check_count("max_iter", self.max_iter),
            Scratch((m if 2 * sizes[-1] > m else 1, n)),
            Scratch((logistic.VECTORS, 3, q, n)),
            Scratch((2, q, m)),
            Scratch((2, m)),
            logits,
            converged,
            lanes=32 if n <= MAX_ROWS_FOR_ONE_WARP else None,
        )
        solved = device.to_host(converged)
        warn_unconverged("Logistic regression", int((~solved).sum()), solved.size, "lower C, or standardise")
        return logits

    def decide(self, folds: Folds, sizes: np.ndarray) -> Decisions:
        margins = folds.sets.device.to_host(self._compute_logits(folds, sizes)).swapaxes(2, 3)
        return Decisions.of_margins(margins if margins.shape[3] == 1 else log_softmax(margins, axis=3))

    def predict_classes(self, folds: Folds, sizes: np.ndarray) -> np.ndarray:
        device, logits = folds.sets.device, self._compute_logits(folds, sizes)
        if logits.shape[2] == 1:
            return device.to_host(logits[:, :, 0, :] > 0.0).view(np.int8)
        return device.to_host(device.xp.argmax(logits, axis=2))
