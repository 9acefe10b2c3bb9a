"""What a model is given for one pass."""

from dataclasses import dataclass, replace

from torch import Tensor

from dist_dignn.kernels import Csr
from dist_dignn.parallel import Group, LocalGraph


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Node features that are mostly zeros."""

    csr: Csr
    values: Tensor

    def with_values(self, values: Tensor) -> "SparseRows":
        return replace(self, values=values)


Features = Tensor | SparseRows


@dataclass(frozen=True, eq=False)
class Batch:
    graph: LocalGraph
    ids: Tensor
    """The global id of each row. Random numbers are keyed on it."""
    features: Features
    noise: tuple[int, ...] = ()
    """What sets this pass's dropout apart from any other's: seed, split and step."""

    @property
    def group(self) -> Group:
        return self.graph.halo.group
