"""Transforms fitted on training rows and applied block by block. Each is a scikit-learn transformer."""

from gpusel.preprocess.base import Transform
from gpusel.preprocess.combat import ComBat
from gpusel.preprocess.imputation import KNNImputer, MeanImputer
from gpusel.preprocess.per_sample import Log2, LogCPM, MValue, SampleZScore
from gpusel.preprocess.quantile import QuantileNormalizer
from gpusel.preprocess.sample_filter import CompleteSamples

__all__ = [
    "ComBat",
    "CompleteSamples",
    "KNNImputer",
    "Log2",
    "LogCPM",
    "MValue",
    "MeanImputer",
    "QuantileNormalizer",
    "SampleZScore",
    "Transform",
]
