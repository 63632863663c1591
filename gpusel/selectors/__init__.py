"""Feature selectors. Each is a scikit-learn transformer, and also ranks a batch of training sets at once."""

from collections.abc import Callable
from functools import partial

from gpusel.selectors.anova import Anova
from gpusel.selectors.backfs import BackFS
from gpusel.selectors.base import Selector
from gpusel.selectors.chi2 import Chi2
from gpusel.selectors.drpt import DRPT
from gpusel.selectors.elastic_net import ElasticNet
from gpusel.selectors.enrank import EnRank
from gpusel.selectors.extra_trees import ExtraTrees
from gpusel.selectors.forward_ridge import ForwardRidge
from gpusel.selectors.group_lasso import GroupLasso
from gpusel.selectors.l1_svm import L1SVM
from gpusel.selectors.lasso import Lasso
from gpusel.selectors.mcfs import MCFS
from gpusel.selectors.moderated import Moderated
from gpusel.selectors.mrmr import MRMR
from gpusel.selectors.mutual_information import MutualInformation
from gpusel.selectors.paired_t import PairedT
from gpusel.selectors.pearson import Pearson
from gpusel.selectors.rfe import RFE
from gpusel.selectors.ridge import Ridge
from gpusel.selectors.sir import SIR
from gpusel.selectors.sirrfe import SIRRFE
from gpusel.selectors.stability import Stability
from gpusel.selectors.subsampled import Subsampled
from gpusel.selectors.ttest import TTest
from gpusel.selectors.variance import Variance
from gpusel.selectors.welch import Welch
from gpusel.selectors.wilcoxon import Wilcoxon

METHODS: dict[str, Callable[..., Selector]] = {
    "ttest": TTest,
    "welch": Welch,
    "paired-t": PairedT,
    "moderated": Moderated,
    "anova": Anova,
    "chi2": Chi2,
    "pearson": Pearson,
    "wilcoxon": Wilcoxon,
    "mi": MutualInformation,
    "variance": Variance,
    "ridge": Ridge,
    "forward-ridge": ForwardRidge,
    "lasso": Lasso,
    "elastic-net": ElasticNet,
    "l1-svm": L1SVM,
    "group-lasso": GroupLasso,
    "extra-trees": ExtraTrees,
    "sirrfe": SIRRFE,
    **{f"rfe-{model}": partial(RFE, model) for model in ("ridge", "lasso", "lr", "svm", "nb")},
    "backfs": BackFS,
    "enrank": EnRank,
    "mcfs": MCFS,
    "drpt": DRPT,
    "mrmr": MRMR,
    "stability": Stability,
}

__all__ = [
    "DRPT",
    "L1SVM",
    "MCFS",
    "METHODS",
    "MRMR",
    "RFE",
    "SIR",
    "SIRRFE",
    "Anova",
    "BackFS",
    "Chi2",
    "ElasticNet",
    "EnRank",
    "ExtraTrees",
    "ForwardRidge",
    "GroupLasso",
    "Lasso",
    "Moderated",
    "MutualInformation",
    "PairedT",
    "Pearson",
    "Ridge",
    "Selector",
    "Stability",
    "Subsampled",
    "TTest",
    "Variance",
    "Welch",
    "Wilcoxon",
]
