"""Cutting a study's folds or shuffles into jobs, which can run on a cluster and be kept when done."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from gpusel.core.errors import held_warnings, repeat_warnings
from gpusel.core.matrix import Matrix
from gpusel.core.progress import Advance, silenced, stage, unwatched
from gpusel.study.checkpoint import Checkpoint, Record

__all__ = ["Jobs", "Record"]

JOBS_PER_WORKER = 4
"""Enough to even out slow workers, and to lose little in an interruption."""
JOB_VALUES = 2e10
"""A kept job visits about this many values at most, some ten seconds' work on a CPU."""
LARGE_BATCH_GAIN = 25
"""A GPU is that much faster; and each job reads a stored matrix anew."""


@dataclass(frozen=True)
class Jobs:
    matrix: Matrix
    checkpoint: Checkpoint | None = None

    def _size(self, count: int, passes: float) -> float:
        """How many units a job takes. One large batch is fastest, so there must be a reason for more."""
        matrix, workers = self.matrix, self.matrix.n_workers()
        large = matrix.get_job_device_name() != "cpu" or matrix.root.streams
        if self.checkpoint is None and matrix.root.workers is None:
            return count
        even = math.ceil(count / (workers if large else workers * JOBS_PER_WORKER))
        values = JOB_VALUES * (LARGE_BATCH_GAIN if large else 1)
        return min(even, math.ceil(values / (max(passes, 1) * matrix.n_samples * matrix.n_features)))

    def finish(
        self,
        name: str,
        count: int,
        work: Callable[[list[int], Advance], list[Record]],
        description: str,
        passes: float,
    ) -> list[Record]:
        """The records of units 0 to `count`, each of which costs `passes` over the matrix.

        `work` makes those of some units, and advances by one for each.
        """
        records = {} if self.checkpoint is None else self.checkpoint.load(name, count)
        left, size = [i for i in range(count) if i not in records], int(self._size(count, passes))
        jobs = [left[start : start + size] for start in range(0, len(left), size)]
        remote = self.matrix.root.workers is not None

        def run(advance: Advance, job: list[int]) -> tuple[dict[int, Record], list[str]]:
            with silenced(), held_warnings() as warned:
                return dict(zip(job, work(job, advance), strict=True)), warned

        with stage(description, len(left)) as advance:
            for made, warned in self.matrix.spread(partial(run, unwatched if remote else advance), jobs):
                if self.checkpoint is not None:
                    self.checkpoint.save(name, made, warned)
                repeat_warnings(warned)
                records |= made
                advance(len(made) if remote else 0)
        return [records[i] for i in range(count)]
