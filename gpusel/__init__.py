"""Small biomarker panels from wide omics matrices, with an honest estimate of how well they predict."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from gpusel.api import (
        Dataset,
        InputError,
        Panel,
        Study,
        Validation,
        discover,
        ifs,
        load_panel,
        local_cluster,
        rank,
        read,
        simulate,
    )
    from gpusel.io.conversion import convert

__all__ = [
    "Dataset",
    "InputError",
    "Panel",
    "Study",
    "Validation",
    "convert",
    "discover",
    "ifs",
    "load_panel",
    "local_cluster",
    "rank",
    "read",
    "simulate",
]

_WITHOUT_SCIKIT_LEARN = {"convert": "gpusel.io.conversion", "read": "gpusel.io.reader"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `gpusel --help` does not wait for Numba and scikit-learn.
    if name in __all__:
        return getattr(import_module(_WITHOUT_SCIKIT_LEARN.get(name, "gpusel.api")), name)
    if name in ("selectors", "classifiers", "preprocess"):
        return import_module(f"gpusel.{name}")
    raise AttributeError(f"module 'gpusel' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "classifiers", "preprocess", "selectors"]
