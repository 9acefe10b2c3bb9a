"""A user's own module as the model."""

import importlib
import os
import sys

import torch
from torch import Tensor, nn

from dist_dignn.config import Config
from dist_dignn.errors import InputError, first_line
from dist_dignn.nn.base import Network
from dist_dignn.nn.batch import Batch, SparseRows
from dist_dignn.nn.equilibrium import SolveLog
from dist_dignn.nn.worker_graph import WorkerGraph


def find_class(address: str) -> type[nn.Module]:
    """``package:Class``. As with ``python -m``, the working directory is searched too."""
    module, _, name = address.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise InputError(
            f"Cannot find the model {address}: {first_line(error)}. Define the class at the top of a module that is "
            "in the working directory or on PYTHONPATH, on every node."
        ) from error
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise InputError(f"The model {address} must be a subclass of torch.nn.Module.")
    return found


class Custom(Network):
    """The module is made as ``Class(features, outputs, settings)``, and called as ``module(x, graph)``."""

    def __init__(self, config: Config, features: int, outputs: int) -> None:
        super().__init__()
        self.width, self.solves, self._address = outputs, SolveLog(), config.model
        try:
            self.module = find_class(config.model)(features, outputs, config)
        except TypeError as error:
            raise InputError(f"{config.model} must take (features, outputs, settings): {first_line(error)}.") from error

    def represent(self, batch: Batch) -> Tensor:
        x = batch.features
        if isinstance(x, SparseRows):
            places = x.csr.entry_rows(), x.csr.columns.long()
            x = x.values.new_zeros(x.csr.rows, x.csr.width).index_put_(places, x.values)
        graph = WorkerGraph(**vars(batch.graph), _batch=batch, _log=self.solves, _training=self.training)
        outputs = self.module(x, graph)
        if not isinstance(outputs, torch.Tensor) or outputs.shape != (len(x), self.width):
            found = tuple(outputs.shape) if isinstance(outputs, torch.Tensor) else type(outputs).__name__
            raise InputError(f"{self._address} must return a tensor of shape {(len(x), self.width)}, but gave {found}.")
        return outputs[: batch.outputs]

    def classify_rows(self, z: Tensor, batch: Batch) -> Tensor:
        return z
