"""Stages: what is fitted around the network, and then runs on any graph. ``Stage`` and ``View`` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dist_dignn.stages.stage import Stage, View

__all__ = ["Stage", "View"]


def __getattr__(name: str) -> Any:
    # On demand, so that the settings can be checked before PyTorch is loaded.
    if name in __all__:
        return getattr(import_module("dist_dignn.stages.stage"), name)
    raise AttributeError(f"module 'dist_dignn.stages' has no attribute {name!r}")
