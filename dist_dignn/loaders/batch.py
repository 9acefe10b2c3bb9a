"""What a model is given for one pass."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from dist_dignn.distributed import Group, Halo, LocalGraph
from dist_dignn.kernels import Csr
from dist_dignn.kernels.transfer import ON_HOST


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Node features that are mostly zeros."""

    csr: Csr
    values: Tensor
    dense: Tensor | None = None
    """More columns, which a model has computed."""

    def __len__(self) -> int:
        return self.csr.rows

    def __getitem__(self, rows: slice) -> "SparseRows":
        csr, entries = self.csr.row_chunk(rows)
        return SparseRows(csr, self.values[entries], None if self.dense is None else self.dense[rows])

    def to_dense(self) -> Tensor:
        indices = self.csr.entry_rows(), self.csr.columns.long()
        x = self.values.new_zeros(self.csr.rows, self.csr.width).index_put_(indices, self.values)
        return x if self.dense is None else torch.cat([x, self.dense], 1)


Features = Tensor | SparseRows


def with_columns(x: Features, columns: Tensor) -> Features:
    """``x`` with more dense ``columns`` after its own."""
    if isinstance(x, Tensor):
        return torch.cat([x, columns], 1)
    return replace(x, dense=columns if x.dense is None else torch.cat([x.dense, columns], 1))


@dataclass(frozen=True, eq=False)
class EmbeddingRows:
    """What a sampled batch reads of the node embeddings."""

    rows: Tensor = field(metadata=ON_HOST)
    """Distinct."""
    linked: Tensor
    """The indices among them that the columns of ``Batch.links`` stand for."""
    own: Tensor
    """The indices of the batch's own nodes."""


@dataclass(frozen=True, eq=False)
class EdgeInputs:
    """The rows of the edge table that start or end at a batch's nodes."""

    features: Tensor
    groups: Tensor
    """``2 i`` for a row that ends at node i, and ``2 i + 1`` for one that starts there."""
    presence: Tensor | None = None
    """How much each row counts, if not fully. An explanation varies it."""


@dataclass(frozen=True, eq=False)
class LabelInputs:
    """The labels that a model may read. No other label ever enters a batch.

    Attributes:
        values: (rows,) class indices, with −1 where none is known; or (rows, outputs) centered targets, with NaN.
        keys: (rows,) int64, which follow a node's id onto any graph. Out-of-fold statistics take their folds from them.
        weights: (rows,), how much each label counts, if not fully.
        counts: (rows, columns), what the stage ``LabelCounts`` has counted around each node.
    """

    values: Tensor
    keys: Tensor
    weights: Tensor | None = None
    counts: Tensor | None = None

    def __getitem__(self, rows: slice | Tensor) -> "LabelInputs":
        return LabelInputs(*(None if column is None else column[rows] for column in vars(self).values()))  # type: ignore[arg-type]

    @property
    def known(self) -> Tensor:
        """(rows,), whether each has a label."""
        return self.values >= 0 if self.values.dim() == 1 else ~self.values.isnan().all(1)


@dataclass(frozen=True, eq=False)
class PairInputs:
    """Pairs of nodes that one worker scores."""

    features: Tensor
    """What is known of each without the node model."""
    log_q: Tensor
    """The log-Q correction: the logarithm of how much likelier than a uniform pair it was drawn as a negative."""
    halo: Halo | None = None
    """It brings the embeddings of other workers' nodes."""
    ends: Tensor | None = None
    """(2, pairs): rows of the embeddings and their halo."""


@dataclass(frozen=True)
class Demand:
    """What a network reads of a sampled batch. By default, that is all of it.

    Attributes:
        layers: Their number, if it looks at the edges only in one-hop layers, which can be trimmed.
        feature_sums: Whether its first hop needs no more than ``A X``.
        ends_in_solve: Whether its last look at the edges is a linear solve, which only the seeds read.
    """

    layers: int | None = None
    feature_sums: bool = False
    ends_in_solve: bool = False


EVERYTHING = Demand()


@dataclass(frozen=True, eq=False)
class Batch:
    graph: LocalGraph
    ids: Tensor
    """The global id of each row. Random numbers are keyed on it."""
    features: Features
    neighbor_scale: Tensor
    """What turns a row's weighted sum of neighbors into their mean, times the root of their number."""
    self_loop_scale: Tensor
    """What an edge of mean weight from a node to itself would count in that."""
    bfloat16: bool = False
    rng_key: tuple[int, ...] = ()
    """What sets this pass's dropout apart from any other's: seed, split and step."""
    labels: LabelInputs | None = None
    edge_rows: EdgeInputs | None = None
    pairs: PairInputs | None = None
    """If the model scores these, and not its nodes."""

    # Of a sampled batch
    outputs: int | None = None
    """The model scores this many of the first rows; by default, all."""
    inner: "Batch | None" = None
    """The nodes that are left after one hop, if the layers are trimmed."""
    feature_sums: Tensor | None = None
    """``A X``, which then stands for the first hop."""
    links: LocalGraph | None = None
    """What a one-hop encoder multiplies by, if not by ``graph``."""
    linked: "Batch | None" = None
    """The nodes that the columns of ``links`` stand for."""
    table: EmbeddingRows | None = None

    # Of a set of graphs
    graph_index: Tensor | None = None
    """Each row's graph among this worker's, from 0."""
    first_rows: Tensor | None = None
    """The first row of each of those graphs."""
    norm_rows: Tensor | None = None
    """The rows whose statistics BatchNorm takes in evaluation, if not all."""

    # Of a part of the worker's whole graph
    rows: slice | Tensor | None = None
    """Which of its rows these are."""

    @property
    def graphs(self) -> int:
        return 0 if self.first_rows is None else len(self.first_rows)

    @property
    def group(self) -> Group:
        return self.graph.halo.group

    @property
    def dtype(self) -> torch.dtype:
        return self.graph.degree.dtype

    def autocast(self) -> AbstractContextManager:
        """For dense products. Sums over nodes and the implicit layers keep ``dtype``."""
        return torch.autocast(self.ids.device.type, torch.bfloat16) if self.bfloat16 else nullcontext()

    def per_graph(self) -> "Batch":
        """A row for each graph, for a head that follows the pooling."""
        norm_rows = None if self.norm_rows is None else self.norm_rows[self.first_rows]
        return replace(self, ids=self.ids[self.first_rows], rows=self.first_rows, norm_rows=norm_rows)

    def row_chunk(self, rows: slice) -> "Batch":
        """Some consecutive rows, for work that looks at no edge."""
        names = "ids", "features", "neighbor_scale", "self_loop_scale", "labels", "norm_rows"
        chunks = {name: getattr(self, name)[rows] for name in names if getattr(self, name) is not None}
        return replace(self, **chunks, rows=self.rows[rows] if isinstance(self.rows, Tensor) else rows)
