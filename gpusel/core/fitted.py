"""The features that a scikit-learn style estimator was fitted on.

scikit-learn's own check refuses repeated or missing names, which gene symbols often have, and ignores
numeric ones, such as Entrez ids.
"""

from typing import Any

import numpy as np

from gpusel.core.errors import InputError
from gpusel.core.inputs import Table, as_table


def table_to_fit(estimator: Any, X: Any) -> Table:
    table = as_table(X)
    estimator.n_features_in_, estimator._feature_ids = table.shape[1], table.feature_ids
    vars(estimator).pop("feature_names_in_", None)
    if table.feature_ids is not None and table.feature_ids.inferred_type == "string":
        estimator.feature_names_in_ = np.asarray(table.feature_ids, object)
    return table


def table_as_fitted(estimator: Any, X: Any) -> Table:
    table, fitted, name = as_table(X), estimator._feature_ids, type(estimator).__name__
    if table.shape[1] != estimator.n_features_in_:
        raise InputError(
            f"X has {table.shape[1]} features, but {name} is expecting {estimator.n_features_in_} features "
            "as input."
        )
    if not (fitted is None or table.feature_ids is None or table.feature_ids.equals(fitted)):
        raise InputError(
            f"The feature names of X must be those that {name} was fitted on, in the same order."
        )
    return table
