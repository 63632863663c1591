import numpy as np
from scipy.special import log_softmax

from gpusel.classifiers.base import Classifier, Decisions, Folds
from gpusel.core.device import Scratch
from gpusel.core.errors import check_count, check_number, look_up, warn_unconverged
from gpusel_kernels import perceptron
from gpusel_kernels.compiler import Array


class MLP(Classifier):
    """A network with one layer of `hidden` units, "tanh" or "relu", trained by Adam on whole training sets.

    The objective, the stopping rule and the starting weights for a given `random_state` are those of
    scikit-learn's `MLPClassifier`. The defaults differ, to suit a few hundred samples.
    """

    def __init__(
        self,
        hidden: int = 5,
        *,
        activation: str = "tanh",
        alpha: float = 1.0,
        learning_rate_init: float = 0.01,
        class_weight: str | None = "balanced",
        tol: float = 1e-4,
        max_iter: int = 2000,
        random_state: int | None = None,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.alpha = alpha
        self.learning_rate_init = learning_rate_init
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def _train(self, folds: Folds, sizes: np.ndarray, keep: bool = False) -> tuple[np.ndarray, Array]:
        """T × S × h × Q logits and, to `keep` it of a single network, the optimiser's state."""
        device, n_sets, n_classes = folds.sets.device, len(folds.sets), folds.sets.n_classes
        units, q = check_count("hidden", self.hidden), 1 if n_classes == 2 else n_classes
        n_weights = units * (int(sizes[-1]) + 1) + q * (units + 1)
        # The legacy generator is the one that scikit-learn draws from.
        generator = np.random.RandomState(check_count("random_state", self.random_state or 0, 0) % 2**32)
        features, n_rows = folds.features(), folds.sets.n_rows
        shape = perceptron.STATE_ROWS, n_weights
        state = device.empty((1, *shape)) if keep else Scratch(shape)
        logits = device.empty((n_sets, len(sizes), q, folds.test_rows.shape[1]))
        converged = device.empty((n_sets, len(sizes)), "bool")
        device.launch(
            perceptron.perceptron_curve,
            n_sets * len(sizes),
            features,
            device.asarray(folds.labels),
            device.asarray(folds.row_weights(self.class_weight) / n_rows[:, None]),
            device.asarray(check_number("alpha", self.alpha, 0) / n_rows),
            device.asarray(sizes),
            device.asarray(generator.uniform(-1, 1, n_weights)),
            look_up({"tanh": False, "relu": True}, self.activation, "activation"),
            check_number("learning_rate_init", self.learning_rate_init, 0, closed=False),
            check_number("tol", self.tol, 0),
            check_count("max_iter", self.max_iter),
            state,
            Scratch((2, units, features.shape[2])),
            Scratch((q, features.shape[2])),
            logits,
            converged,
        )
        solved = device.to_host(converged)
        warn_unconverged("The MLP", int((~solved).sum()), solved.size, "raise max_iter, or standardise")
        return device.to_host(logits).swapaxes(2, 3), state

    def decide(self, folds: Folds, sizes: np.ndarray) -> Decisions:
        margins, _ = self._train(folds, sizes)
        return Decisions.of_margins(margins if margins.shape[3] == 1 else log_softmax(margins, axis=3))

    def layers(self, folds: Folds) -> tuple[np.ndarray, np.ndarray]:
        """For one set on the CPU: the hidden and the output units, each as its weights and then its bias."""
        k = folds.sets.n_features
        _, state = self._train(folds, np.array([k]), keep=True)
        hidden, output = np.split(state[0, perceptron.WEIGHTS], [self.hidden * (k + 1)])
        return hidden.reshape(self.hidden, -1), output.reshape(-1, self.hidden + 1)
