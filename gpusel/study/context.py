from dataclasses import dataclass

from gpusel.classifiers import Classifier
from gpusel.io.dataset import Dataset
from gpusel.selectors.chain import Chain
from gpusel.study.cohort import Cohort
from gpusel.study.settings import Settings


@dataclass(frozen=True)
class Context:
    """How a study was made. It refers to the user's matrix, and holds no copy."""

    cohort: Cohort
    settings: Settings
    chain: Chain
    classifier: Classifier
    """With `chain`, the candidate that gave the final panel."""
    data: Dataset | None
    """The sheet and the annotation, if the user passed them. They never enter the estimate."""
