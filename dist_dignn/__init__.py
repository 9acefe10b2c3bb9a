"""Train implicit graph neural networks exactly on graphs split across a Ray cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dist_dignn.errors import ConvergenceWarning, DistDignnError
from dist_dignn.platforms import unsupported

if TYPE_CHECKING:
    from dist_dignn.api import Model, Scorer, import_graph, load, train, tune

__version__ = "0.1.0"
__all__ = ["ConvergenceWarning", "DistDignnError", "Model", "Scorer", "import_graph", "load", "train", "tune"]


def __getattr__(name: str) -> Any:
    # On demand, so that `dist_dignn.nn` and `--help` do not pay for the whole trainer.
    if name in __all__:
        if reason := unsupported():
            raise DistDignnError(reason)
        return getattr(import_module("dist_dignn.api"), name)
    raise AttributeError(f"module 'dist_dignn' has no attribute {name!r}")
