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
class TableRows:
    """What a sampled batch reads of a per-node table."""

    rows: Tensor
    """Distinct."""
    linked: Tensor
    """The places among them that the columns of ``Batch.links`` stand for."""
    own: Tensor
    """The places of the batch's own nodes."""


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
    linked: "Batch | None" = None
    """The nodes that the columns of ``links`` stand for."""
    table: TableRows | None = None
    known: Tensor | None = None
    """For label inputs: the class of each training node, and -1 for every other."""
    gain: Tensor | None = None
    """For that encoder: what turns a row's weighted sum into its mean, times the root of its number of neighbors."""
    members: Tensor | None = None
    """In a set of graphs, each row's graph among this worker's, from 0."""
    firsts: Tensor | None = None
    """The first row of each of those graphs."""
    counted: Tensor | None = None
    """The rows whose statistics BatchNorm takes in evaluation, if not all."""

    @property
    def graphs(self) -> int:
        return 0 if self.firsts is None else len(self.firsts)

    def first_nodes(self) -> "Batch":
        """A row for each graph, for a head that follows the pooling."""
        return replace(self, ids=self.ids[self.firsts])

    def stretch(self, rows: slice) -> "Batch":
        """Some consecutive rows, for the stages that look at no edge."""
        if isinstance(self.features, Tensor):
            return replace(self, ids=self.ids[rows], features=self.features[rows])
        csr, entries = self.features.csr.stretch(rows)
        return replace(self, ids=self.ids[rows], features=SparseRows(csr, self.features.values[entries]))

    @property
    def group(self) -> Group:
        return self.graph.halo.group
