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
    outputs: int | None = None
    """The model scores this many of the first rows; by default, all."""
    links: LocalGraph | None = None
    """What ``Linear(A)`` multiplies by, if not by ``graph``."""
    table_rows: Tensor | None = None
    """The rows of the per-node table that the columns of ``links`` stand for."""
    linked: "Batch | None" = None
    """The ids and features of those rows, for an encoder that reads its neighbors' features."""
    gain: Tensor | None = None
    """For that encoder: what turns a row's weighted sum into its mean, times the root of its number of neighbors."""

    def stretch(self, rows: slice) -> "Batch":
        """Some consecutive rows, for the stages that look at no edge."""
        if isinstance(self.features, Tensor):
            return replace(self, ids=self.ids[rows], features=self.features[rows])
        csr, entries = self.features.csr.stretch(rows)
        return replace(self, ids=self.ids[rows], features=SparseRows(csr, self.features.values[entries]))

    @property
    def group(self) -> Group:
        return self.graph.halo.group
