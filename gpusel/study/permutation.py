"""The permutation test: the whole nested study, rerun on shuffled labels.

Many shuffles are split, ranked, fitted and scored as one batch. Only counts of correct predictions are kept.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from gpusel.core.device import ceil_divide
from gpusel.core.errors import InputError
from gpusel.core.matrix import Matrix
from gpusel.core.progress import Advance
from gpusel.evaluation.curve import count_hits
from gpusel.evaluation.metrics import compute_balanced_accuracy
from gpusel.evaluation.size_rules import choose_sizes
from gpusel.evaluation.splits import Splits
from gpusel.study.cohort import Cohort
from gpusel.study.jobs import Jobs, Record
from gpusel.study.nested import Design, NestedSets
from gpusel.study.procedure import Procedure

MAX_ATTEMPTS = 50
MAX_BATCH_LABELS = 1 << 19
"""Training sets × samples of one batch. More would not fill a GPU better, and would slow the host."""


@dataclass(frozen=True)
class Shuffles:
    """The outer folds of B shuffles, and all their training sets."""

    outer: Splits
    shuffle_indices: np.ndarray
    """The shuffle of each outer fold, ascending."""
    sets: NestedSets

    @classmethod
    def from_codes(cls, procedure: Procedure, cohort: Cohort, codes: np.ndarray) -> "Shuffles":
        """Split B × n class `codes`. Folds are stratified anew, as they would have been for these labels."""
        outer, shuffle_indices = cohort.split_in_batch(procedure.settings.cv, procedure.settings.seed, codes)
        return cls(
            outer, shuffle_indices, NestedSets.from_parents(procedure, cohort, outer, codes[shuffle_indices])
        )


def _draw_shuffles(procedure: Procedure, cohort: Cohort, indices: list[int]) -> Shuffles:
    settings = procedure.settings
    try:
        return Shuffles.from_codes(procedure, cohort, cohort.shuffle_codes(settings.seed, indices))
    except InputError:
        # Fixed folds, such as cohorts, can leave a shuffled rare class nothing to train on.
        codes = np.vstack([_draw_splittable_codes(procedure, cohort, index) for index in indices])
        return Shuffles.from_codes(procedure, cohort, codes)


def _draw_splittable_codes(procedure: Procedure, cohort: Cohort, index: int) -> np.ndarray:
    settings = procedure.settings
    for attempt in range(MAX_ATTEMPTS):
        codes = cohort.shuffle_codes(settings.seed, [index + attempt * settings.permutations])
        try:
            Shuffles.from_codes(procedure, cohort, codes)
        except InputError as error:
            cause = str(error)
        else:
            return codes
    raise InputError(f"Shuffled labels cannot be split as the real ones were. {cause}")


def _score_shuffles(
    procedure: Procedure, cohort: Cohort, shuffles: Shuffles, matrix: Matrix, advance: Advance
) -> np.ndarray:
    """The nested balanced accuracy of each shuffle. `advance` is called with shares of all of them."""
    candidates, nested, sizes = procedure.candidates, shuffles.sets, procedure.sizes
    sets = nested.open_sets(cohort, matrix)
    test = nested.splits.test
    # Ranking and fitting count for half each.
    ranking_share = 0.5 / len(sets) / len(candidates.methods)
    fitting_share = 0.5 / len(sets) / len(candidates.names)
    hit_counts = []
    for chain in candidates.methods.values():
        ranked = chain.rank(sets, int(sizes[-1]), lambda done: advance(ranking_share * done))
        panels = replace(sets, whole=ranked.values)
        hit_counts += [
            count_hits(
                classifier,
                panels,
                test,
                sizes,
                procedure.settings.standardize,
                lambda done: advance(fitting_share * done),
            )
            for classifier in candidates.classifiers.values()
        ]
    all_hit_counts = np.stack(hit_counts)
    class_counts = np.stack(
        [np.count_nonzero(test & (nested.codes == c), axis=1) for c in range(sets.n_classes)], 1
    )
    outer_sets = nested.get_starts()[:-1]
    is_inner = np.ones(len(sets), bool)
    is_inner[outer_sets] = False
    winners = size_indices = np.zeros(len(outer_sets), int)
    if procedure.tunes:
        winners, size_indices = choose_sizes(
            all_hit_counts[:, is_inner],
            class_counts[is_inner],
            nested.parent_indices[is_inner],
            procedure.standard_errors,
        )
    outer_hits = all_hit_counts[winners, outer_sets, :, size_indices]
    bounds = np.flatnonzero(np.diff(shuffles.shuffle_indices, prepend=-1, append=-1))
    outer = shuffles.outer
    repeats = [Splits(outer.train[a:b], outer.test[a:b]).repeats() for a, b in pairwise(bounds)]
    repeat_starts = np.flatnonzero(np.concatenate([np.diff(one, prepend=-1) for one in repeats]))
    scores = compute_balanced_accuracy(
        np.add.reduceat(outer_hits, repeat_starts), np.add.reduceat(class_counts[outer_sets], repeat_starts)
    )
    repeat_shuffles = shuffles.shuffle_indices[repeat_starts]
    return np.bincount(repeat_shuffles, scores) / np.bincount(repeat_shuffles)


def null_scores(procedure: Procedure, observed: Design, jobs: Jobs) -> np.ndarray:
    """The nested balanced accuracy under each shuffle."""
    cohort, matrix, count = observed.cohort, jobs.matrix, procedure.settings.permutations
    label_count = observed.n_sets * matrix.n_samples
    shuffle_bytes = 16 * label_count * int(procedure.sizes[-1]) * len(procedure.candidates.names)

    def score_batch(indices: list[int], advance: Advance) -> np.ndarray:
        shuffles = _draw_shuffles(procedure, cohort, indices)
        return _score_shuffles(
            procedure, cohort, shuffles, matrix, lambda share: advance(share * len(indices))
        )

    def score_job(indices: list[int], advance: Advance) -> list[Record]:
        # On a cluster, this is the worker's device.
        max_size = max(1, min(matrix.device.batch_bytes // shuffle_bytes, MAX_BATCH_LABELS // label_count))
        batches = np.array_split(indices, ceil_divide(len(indices), max_size))
        scores = np.concatenate([score_batch(batch.tolist(), advance) for batch in batches])
        return [{"score": score} for score in scores[:, None]]

    cost = procedure.passes(matrix.n_samples) * observed.n_sets
    records = jobs.finish("shuffles", count, score_job, f"Rerunning the study on {count:,} shuffles", cost)
    return np.concatenate([record["score"] for record in records])


def p_value(observed: float, null: np.ndarray) -> float:
    return (1 + int(np.sum(null >= observed - 1e-12))) / (1 + len(null))
