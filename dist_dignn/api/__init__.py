"""What ``dist_dignn`` exports. The commands are thin shells around these."""

from dist_dignn.api.imports import import_graph
from dist_dignn.api.online import Scorer
from dist_dignn.api.prediction import Model, load
from dist_dignn.api.sweeps import tune
from dist_dignn.api.training import train

__all__ = ["Model", "Scorer", "import_graph", "load", "train", "tune"]
