"""The cohorts that a study's samples came from, each of which may have its own scale."""

import numpy as np
import pandas as pd

from gpusel.io.dataset import Dataset
from gpusel.study.cohort import Cohort


def source_cohorts(cohort: Cohort, data: Dataset | None) -> np.ndarray | None:
    """Codes of those that the user named, or else of the sheet's column, which merging matrices adds."""
    ids = cohort.table.sample_ids
    if cohort.cohorts is not None or data is None or ids is None or "cohort" not in data.samples:
        return cohort.cohorts
    column = data.samples["cohort"]
    named = column[~column.index.duplicated()].reindex(ids)
    return pd.factorize(named, use_na_sentinel=False)[0]
