"""The general path: any object with `fit` and `predict`, fitted once for each training set and panel size."""

import pickle
import time
import warnings
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone

from gpusel.classifiers.base import Classifier, Decisions, Folds
from gpusel.core.device import as_numpy
from gpusel.core.threads import free_threads, spread
from gpusel_kernels.compiler import Array

TRIAL_SECONDS = 0.2
"""Fits run one after another for this long, to learn what the rest will take."""

PROCESS_SECONDS = 5.0
"""Work that will take longer than this repays the start of worker processes."""

CHUNKS_PER_PROCESS = 2

Job = tuple[int, int]
"""A training set, and an index into the panel sizes."""

Answer = tuple[np.ndarray, np.ndarray]
"""The test rows' predicted class codes, and their scores for each class."""


def _class_scores(model: Any, X: Array, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    margins = as_numpy(model.decision_function(X)) if hasattr(model, "decision_function") else None
    if margins is not None and n_classes == 2:
        return margins if margins.shape[1:] == (2,) else np.column_stack([-margins, margins])
    # Some versions of cuML's SVC have the method even when it is switched off.
    if hasattr(model, "predict_proba") and getattr(model, "probability", True):
        return as_numpy(model.predict_proba(X))
    return margins if margins is not None and margins.shape[1] == n_classes else np.eye(n_classes)[predicted]


@dataclass(frozen=True)
class Fits:
    """All that the fits of a batch need. `features` and `labels` are NumPy or CuPy arrays."""

    template: Any
    features: Array
    """T × k × rows: the padded training rows, then the test rows."""
    labels: Array
    """T × m of `classes`."""
    classes: np.ndarray
    n_train: np.ndarray
    n_test: np.ndarray
    sizes: np.ndarray

    def __call__(self, job: Job) -> Answer:
        t, s = job
        m, n_train, panel = self.labels.shape[1], int(self.n_train[t]), self.features[t, : int(self.sizes[s])]
        train, test = panel[:, :n_train].T.copy(), panel[:, m : m + int(self.n_test[t])].T.copy()
        model = clone(self.template, safe=False)
        model.fit(train, self.labels[t, :n_train].copy())
        codes = np.searchsorted(self.classes, as_numpy(model.predict(test)).ravel())
        return codes, _class_scores(model, test, codes, len(self.classes))


def _chunk(fits: Fits, jobs: list[Job]) -> tuple[list[Answer], list[tuple[str, type[Warning]]]]:
    """Runs in a worker, which hands its warnings back for the caller's filters to judge."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        answers = [fits(job) for job in jobs]
    return answers, list(dict.fromkeys((str(one.message), one.category) for one in caught))


def _in_processes(fits: Fits, jobs: list[Job]) -> list[Answer]:
    count = min(CHUNKS_PER_PROCESS * free_threads(), len(jobs))
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        chunks = joblib.Parallel(free_threads())(
            joblib.delayed(_chunk)(fits, jobs[first::count]) for first in range(count)
        )
    for message, category in dict.fromkeys(one for _, caught in chunks for one in caught):
        warnings.warn(message, category, stacklevel=2)
    return [chunks[i % count][0][i // count] for i in range(len(jobs))]


class Estimator(Classifier):
    """Gives `estimator` imputed, scaled features and the user's own labels, and leaves its settings alone.

    Only a `random_state` that is None is replaced, by `seed`. An object without `get_params` is copied
    for each fit. Small fits hold the GIL, so long jobs go to worker processes.
    """

    def __init__(self, estimator: Any, seed: int = 0) -> None:
        self.estimator = estimator
        self.seed = seed

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        # The default repr holds an address, which would differ from run to run.
        plain = type(self.estimator).__repr__ is object.__repr__
        return f"{type(self.estimator).__name__}()" if plain else " ".join(repr(self.estimator).split())

    def _template(self) -> Any:
        template = clone(self.estimator, safe=False)
        if hasattr(template, "get_params") and hasattr(template, "set_params"):
            unseeded = [
                k for k, v in template.get_params().items() if k.endswith("random_state") and v is None
            ]
            template.set_params(**dict.fromkeys(unseeded, self.seed))
        elif getattr(template, "random_state", self.seed) is None:
            template.random_state = self.seed
        return template

    def place(self, folds: Folds, features: Array) -> tuple[Array, Array, np.ndarray]:
        """The features, the labels and the sorted classes, where and as the estimator wants them."""
        classes, _ = folds.sets.outcome.require_classes("a classifier")
        return folds.sets.device.to_host(features), classes[folds.labels], classes

    def run(self, fits: Fits, jobs: list[Job]) -> list[Answer]:
        # The first fit also pays for imports, so it is not timed.
        answers, start = [fits(jobs[0])], time.perf_counter()
        while len(answers) < len(jobs) and time.perf_counter() - start < TRIAL_SECONDS:
            answers.append(fits(jobs[len(answers)]))
        rest = jobs[len(answers) :]
        expected = (time.perf_counter() - start) / max(len(answers) - 1, 1) * len(rest)
        if expected > PROCESS_SECONDS and min(free_threads(), len(rest)) > 1:
            try:
                return answers + _in_processes(fits, rest)
            except pickle.PicklingError:
                pass  # The estimator cannot leave this process.
        return answers + spread(fits, rest)

    def decide(self, folds: Folds, sizes: np.ndarray) -> Decisions:
        sets, features = folds.sets, folds.features()
        if not folds.standardize:
            features = features + folds.scaling.centre[:, :, None]
        n_test = folds.test.sum(axis=1)
        fits = Fits(self._template(), *self.place(folds, features), sets.n_rows, n_test, sizes)
        # Shuffled, so that any run of jobs is a fair sample of the sizes.
        shuffled = np.random.default_rng(0).permutation(len(sets) * len(sizes)).tolist()
        jobs = [divmod(job, len(sizes)) for job in shuffled]
        predicted = np.zeros((len(sets), len(sizes), folds.test_rows.shape[1]), int)
        scores = np.zeros((*predicted.shape, sets.n_classes))
        for (t, s), answer in zip(jobs, self.run(fits, jobs), strict=True):
            predicted[t, s, : n_test[t]], scores[t, s, : n_test[t]] = answer
        return Decisions(predicted, scores)
