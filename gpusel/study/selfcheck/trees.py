from functools import partial

from gpusel.classifiers import AdaBoost, Forest, Tree
from gpusel.selectors import MCFS, ExtraTrees
from gpusel.study.selfcheck.jobs import Check, classifier_job, selector_job

CHECKS: dict[str, Check] = {
    "tree": partial(classifier_job, Tree(), 3),
    "forest": partial(classifier_job, Forest(2), 3),
    "adaboost": partial(classifier_job, AdaBoost(3), 2),
    "extra-trees": partial(selector_job, ExtraTrees(n_estimators=3, max_features=5)),
    "mcfs": partial(selector_job, MCFS(n_projections=3, projection_size=7, n_splits=2)),
}
