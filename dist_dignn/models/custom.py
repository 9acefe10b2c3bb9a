"""A user's own module as the model, or as its head."""

import importlib
import math
import os
import sys
from typing import TypeVar

from torch import Tensor, nn

from dist_dignn.config import Plan
from dist_dignn.errors import InputError, first_line
from dist_dignn.loaders.batch import Batch, SparseRows
from dist_dignn.models.spec import ModelSpec, Shape, implicit_group
from dist_dignn.models.stack import Block, Stack
from dist_dignn.needs import Need
from dist_dignn.nn.equilibrium import SolveLog
from dist_dignn.nn.worker_graph import WorkerGraph

T = TypeVar("T", bound=nn.Module)
BASE_NAMES = {"model": "torch.nn.Module", "head": "torch.nn.Module", "stage": "dist_dignn.stages.Stage"}


def find_class(address: str, kind: str = "model", base: type[T] = nn.Module) -> type[T]:  # type: ignore[assignment]
    """``package:Class``. As with ``python -m``, the working directory is searched too."""
    module, _, name = address.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise InputError(
            f"Cannot find the {kind} {address}: {first_line(error)}. Define the class at the top of a module that is "
            "in the working directory or on PYTHONPATH, on every node."
        ) from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"The {kind} {address} must be a subclass of {BASE_NAMES[kind]}.")
    return found


def instantiate(found: type[T], inputs: int, outputs: int, config: Plan) -> T:
    """A user's class, which is made as ``Class(inputs, outputs, settings)``."""
    try:
        return found(inputs, outputs, config)
    except TypeError as error:
        address = f"{found.__module__}:{found.__qualname__}"
        raise InputError(f"{address} must take (features, outputs, settings): {first_line(error)}.") from error


def checked_shape(outputs: object, shape: tuple[int, int], address: str) -> Tensor:
    """What a user's module has returned."""
    if not isinstance(outputs, Tensor) or outputs.shape != shape:
        found = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        raise InputError(f"{address} must return a tensor of shape {shape}, but gave {found}.")
    return outputs


class CustomHead(nn.Module):
    """The module is made as ``Class(width, outputs, settings)``, and called on (examples, nodes of each, width)."""

    def __init__(self, config: Plan, width: int, outputs: int) -> None:
        super().__init__()
        self._address = config.head
        self._outputs = outputs
        self.module: nn.Module = instantiate(find_class(config.head, "head"), width, outputs, config)

    def forward(self, z: Tensor, batch: Batch | None = None) -> Tensor:
        """``z`` is (examples, width) for nodes and graphs, and (examples, 2, width) for pairs."""
        outputs = self.module(z[:, None] if z.dim() == 2 else z)
        return checked_shape(outputs, (len(z), self._outputs), self._address)


class Custom(Stack):
    """The module is made as ``Class(features, outputs, settings)``, and called as ``module(x, graph)``."""

    def __init__(self, config: Plan, shape: Shape) -> None:
        super().__init__()
        self.width = config.hidden if shape.new_head else shape.outputs
        self.solves = SolveLog()
        self._address = config.model
        self.module: nn.Module = instantiate(find_class(config.model), shape.features, self.width, config)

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
        return checked_shape(outputs, shape, self._address).to(batch.dtype)

    def classify(self, z: Tensor, batch: Batch) -> Tensor:
        return z


SPEC = ModelSpec(
    build=Custom,
    settings=Plan.model_fields.keys(),
    lacks={Need.HISTORY: "your own model mixes over the edges itself, and so reads no historical embeddings"},
    edge_features="attribute",
    parameter_groups=implicit_group,
)
