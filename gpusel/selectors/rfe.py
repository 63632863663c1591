from gpusel.classifiers.base import Folds
from gpusel.classifiers.svm import pair_costs
from gpusel.core.device import Device
from gpusel.core.errors import check_number, look_up
from gpusel.core.sets import TrainingSets
from gpusel.preprocess.scaling import Standardized
from gpusel.selectors.base import Ranking, Selector
from gpusel.selectors.elimination import Model, eliminate, elimination_bytes
from gpusel.selectors.rfe_models import LassoModel, LogisticModel, RidgeModel, SVMModel
from gpusel.selectors.rfe_naive_bayes import GaussianModel, MultinomialModel
from gpusel.selectors.working_sets import working_set_bytes


class RFE(Selector):
    """Recursive feature elimination: fit, drop the features with the smallest squared weights, repeat.

    `estimator` is "ridge", "lasso", "lr", "svm" or "nb". `step` is a number of features, a share of
    those remaining, or "auto": halve down to 2,000 features, then drop one at a time.

    `alpha` (ridge and lasso), `C` and `class_weight` (lr and svm) are as in scikit-learn. Without
    `alpha`, ridge takes 1, and the lasso `alpha_ratio` times the smallest that zeroes every weight of
    the starting features. Naive Bayes ranks by the divergence between the classes' Gaussians, in one
    round; `nb_rule="multinomial"` reproduces scikit-learn 0.19's rule, and is of no use for finding markers.
    """

    def __init__(
        self,
        estimator: str = "ridge",
        k: int | None = None,
        *,
        step: str | float = "auto",
        alpha: float | None = None,
        alpha_ratio: float = 0.05,
        C: float = 1.0,
        class_weight: str | None = None,
        nb_rule: str = "gaussian",
        standardize: bool = True,
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.estimator = estimator
        self.step = step
        self.alpha = alpha
        self.alpha_ratio = alpha_ratio
        self.C = C
        self.class_weight = class_weight
        self.nb_rule = nb_rule
        self.standardize = standardize

    def bytes_per_set(self, sets: TrainingSets) -> int:
        own = {
            "lasso": working_set_bytes(sets),
            "svm": 8 * sets.rows.shape[1] ** 2 + 8 * sets.n_classes**2 * sets.n_features,
            "nb": 24 * sets.n_classes * sets.n_features,
        }
        return elimination_bytes(sets, self.step) + own.get(str(self.estimator).strip().lower(), 0)

    def passes(self, n_samples: int) -> float:
        return 3 if self.estimator == "nb" else 6 + n_samples / 10

    def _ridge(self, z: Standardized) -> Model:
        device = z.sets.device
        alpha = 1.0 if self.alpha is None else check_number("alpha", self.alpha, 0, closed=False)
        return RidgeModel(device.asarray(z.sets.targets()), device.full((len(z.sets),), alpha))

    def _lasso(self, z: Standardized) -> Model:
        device, xp = z.sets.device, z.sets.device.xp
        targets = device.asarray(z.sets.targets())
        if self.alpha is not None:
            alpha = check_number("alpha", self.alpha, 0, closed=False)
            return LassoModel(targets, device.asarray(alpha * z.sets.n_rows))
        ratio = check_number("alpha_ratio", self.alpha_ratio, 0, 1, closed=False)
        largest = xp.max(z.products(targets, peak=True), axis=(1, 2))
        return LassoModel(targets, ratio * xp.clip(largest, min=1e-300))

    def _classified(self, sets: TrainingSets) -> tuple[Folds, float]:
        sets.outcome.require_classes(f"RFE({self.estimator!r})")
        return Folds(sets, ~sets.train, self.standardize), check_number("C", self.C, 0, closed=False)

    def _logistic(self, z: Standardized) -> Model:
        device, (folds, C) = z.sets.device, self._classified(z.sets)
        costs = C * folds.row_weights(self.class_weight)
        return LogisticModel(device.asarray(folds.labels), device.asarray(costs), C)

    def _svm(self, z: Standardized) -> Model:
        folds, C = self._classified(z.sets)
        return SVMModel(z.sets.device.asarray(pair_costs(folds, C, self.class_weight)[1]), C)

    def _naive_bayes(self, z: Standardized) -> Model:
        z.sets.outcome.require_classes("RFE('nb')")
        gaussian = look_up({"gaussian": True, "multinomial": False}, self.nb_rule, "nb_rule")
        return GaussianModel() if gaussian else MultinomialModel(z.sets)

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        models = {
            "ridge": self._ridge,
            "lasso": self._lasso,
            "lr": self._logistic,
            "svm": self._svm,
            "nb": self._naive_bayes,
        }
        model_for = look_up(models, self.estimator, "estimator")
        start = Standardized.fit(sets, self.standardize)
        return eliminate(model_for(start), start, k, self.step)
