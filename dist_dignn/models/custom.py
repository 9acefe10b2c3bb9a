"""A user's own module as the model."""

import importlib
import math
import os
import sys

from torch import Tensor, nn

from dist_dignn.config import Plan
from dist_dignn.errors import InputError, first_line
from dist_dignn.graph.info import GraphInfo
from dist_dignn.loaders.batch import Batch, SparseRows
from dist_dignn.models.spec import ModelSpec, Shape, implicit_group
from dist_dignn.models.stack import Block, Stack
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


class Custom(Stack):
    """The module is made as ``Class(features, outputs, settings)``, and called as ``module(x, graph)``."""

    def __init__(self, config: Plan, shape: Shape) -> None:
        super().__init__()
        self.width = config.hidden if shape.new_head else shape.outputs
        self.solves = SolveLog()
        self._address = config.model
        try:
            self.module = find_class(config.model)(shape.features, self.width, config)
        except TypeError as error:
            raise InputError(f"{config.model} must take (features, outputs, settings): {first_line(error)}.") from error

    def blocks(self) -> list[Block]:
        return [Block(mixer=lambda h, batch, tiling: lambda _: self._call(batch), hops=math.inf, channelwise=False)]

    def _call(self, batch: Batch) -> Tensor:
        x = batch.features
        shape = (len(batch.ids), self.width)
        if isinstance(x, SparseRows) and not getattr(self.module, "sparse_features", False):
            x = x.to_dense()
        graph = WorkerGraph(**vars(batch.graph), _batch=batch, _log=self.solves, _training=self.training)
        with batch.autocast():
            outputs = self.module(x, graph)
        graph._recomputing.append(True)
        if not isinstance(outputs, Tensor) or outputs.shape != shape:
            found = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
            raise InputError(f"{self._address} must return a tensor of shape {shape}, but gave {found}.")
        return outputs.to(batch.dtype)

    def classify(self, z: Tensor, batch: Batch) -> Tensor:
        return z


def check_importable(config: Plan, on_ray: bool) -> None:
    if on_ray and config.model.startswith("__main__:"):
        raise InputError("Ray's workers cannot import a class from the running script. Move it to a module.")


def _check(config: Plan, graph: GraphInfo) -> None:
    find_class(config.model)
    check_importable(config, config.workers > 1 or bool(config.address))


SPEC = ModelSpec(
    build=Custom,
    settings=Plan.model_fields.keys(),
    takes_parts=False,
    edge_features="attribute",
    check=_check,
    parameter_groups=implicit_group,
)
