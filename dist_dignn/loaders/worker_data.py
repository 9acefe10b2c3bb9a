"""A worker's shard as tensors, on its device or on the host."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.distributed import Group, Halo, LocalGraph
from dist_dignn.distributed.history import History
from dist_dignn.distributed.layout import ChannelLayout, PartSizes
from dist_dignn.distributed.relations import Relations
from dist_dignn.graph.block import SPARSE_BELOW, TRAIN, Matrix, NodeBlock
from dist_dignn.graph.info import GraphInfo
from dist_dignn.kernels import Csr, Kernels, select_kernels
from dist_dignn.kernels.transfer import upload
from dist_dignn.loaders.batch import Batch, EdgeInputs, Features, LabelInputs, SparseRows
from dist_dignn.loaders.graph_batches import ShardGraphs
from dist_dignn.loaders.residence import shard_device
from dist_dignn.loaders.shard_edges import ShardEdges
from dist_dignn.models.config import ONE_HOP, WITH_EMBEDDINGS
from dist_dignn.partition import Partition, Shard
from dist_dignn.partition.regions import Regions

AX_ELEMENTS = 2**24
"""``A X`` is computed for as many columns at a time as keep its dense input near this size."""


@dataclass(frozen=True, eq=False)
class WorkerData:
    whole: Batch
    """All of the worker's nodes."""
    labels: Tensor
    roles: Tensor
    shard: Shard
    features: Matrix
    """Those of ``whole``, on the CPU, for a sampled batch to take its rows from."""
    side_group: Group
    """For the sampler's thread."""
    history: History
    """It stays empty unless batches are made of parts."""
    step_device: torch.device
    """Where the training steps run. It differs from ``device`` if the shard stays on the host."""
    graphs: ShardGraphs | None = None
    """Of a set of graphs."""
    encoders: frozenset[str] = frozenset()
    """Those of the model, which decide what a sampled batch must hold."""
    raw_features: Matrix | None = None
    """X, if ``features`` is ``A X`` and the task hides edges."""
    regions: Regions | None = None
    """If batches are made of parts."""
    edges: ShardEdges | None = None
    """If the model reads their features, or the task hides some, or they have relations."""

    @property
    def device(self) -> torch.device:
        return self.labels.device

    @property
    def samples_extra_hop(self) -> bool:
        """Whether an encoder reads one more hop around each node of a batch."""
        return not self.encoders.isdisjoint(ONE_HOP)

    @property
    def has_embeddings(self) -> bool:
        return not self.encoders.isdisjoint(WITH_EMBEDDINGS)

    def upload(self, array: np.ndarray) -> Tensor:
        return upload(torch.from_numpy(array), self.device)

    def batch(self, graph: LocalGraph, rows: np.ndarray, rng_key: tuple[int, ...], *, featured: bool = True) -> Batch:
        """Of some of the shard's rows."""
        whole = self.whole
        indices = self.upload(rows)
        features = features_on(self.device, _take_rows(self.features, rows if featured else rows[:0]))
        scales = whole.neighbor_scale[indices], whole.self_loop_scale[indices]
        batch = Batch(graph, whole.ids[indices], features, *scales, whole.bfloat16, rng_key)
        if self.edges and whole.edge_rows and featured:
            batch = replace(batch, edge_rows=_edge_inputs(self.edges.of_nodes(rows), self.device, whole.dtype))
        return replace(batch, labels=whole.labels[indices]) if whole.labels else batch

    def feature_sums(self) -> Matrix:
        """This worker's rows of ``A X``. Every worker must make the call."""
        graph = self.whole.graph
        return _aggregate(graph, self.features, max(self.whole.group.gather(graph.csr.width)))

    def with_labels(self, labels: LabelInputs | None) -> "WorkerData":
        """With the labels that the network reads."""
        return replace(self, whole=replace(self.whole, labels=labels))

    def restricted(self, visible: np.ndarray, info: GraphInfo) -> "WorkerData":
        """With only the ``visible`` ones of ``edges``.

        All that is computed from the edges is made anew: ``A X``, and the degrees that stand in for missing features.
        """
        assert self.edges is not None
        edges, block = self.edges.restricted(visible, self.shard.block)
        whole = self.whole
        read = edges if whole.edge_rows else None
        graph = _local_graph(block, read, whole.graph.halo, whole.graph.kernels, info, whole.dtype, often=True)
        graph = _with_relations(graph, block, edges, info)
        if (layout := whole.graph.layout) and layout.always:
            sizes = replace(layout.sizes, entries=whole.group.gather(graph.csr.entries))
            graph = replace(graph, layout=replace(layout, csr=graph.csr, weight=graph.weight, sizes=sizes))
        features = self.features if self.raw_features is None else self.raw_features
        if info.featureless:
            features = np.log1p(block.degrees)[:, None].astype(features.dtype)
        if self.raw_features is not None:
            features = _aggregate(graph, features, max(whole.group.gather(graph.csr.width)))
        x = whole.features if features is self.features else features_on(self.device, features)
        whole = whole_batch(graph, whole.ids, x, read, whole.bfloat16)
        return replace(self, whole=whole, shard=replace(self.shard, block=block), features=features, edges=edges)

    def for_evaluation(self, split: int) -> Batch:
        """``whole``. In a set of graphs, those that are held out must not shape the normalization."""
        if self.graphs is None:
            return self.whole
        training = self.graphs.having(self.shard.block.roles[:, split] == TRAIN)[self.graphs.members]
        return replace(self.whole, norm_rows=self.upload(training))


def _take_rows(features: Matrix, rows: np.ndarray) -> Matrix:
    # ``take`` copies whole rows, and is faster than indexing.
    return features.take(rows, 0) if isinstance(features, np.ndarray) else features[rows]


def _edge_inputs(edges: ShardEdges, device: torch.device, dtype: torch.dtype) -> EdgeInputs:
    groups = torch.from_numpy(2 * edges.nodes.astype(np.int64) + edges.outgoing)
    return EdgeInputs(upload(torch.from_numpy(edges.features).to(dtype), device), upload(groups, device))


def _local_graph(
    block: NodeBlock,
    edges: ShardEdges | None,
    halo: Halo,
    kernels: Kernels,
    info: GraphInfo,
    dtype: torch.dtype,
    *,
    often: bool = False,
) -> LocalGraph:
    """On the device of ``halo``. ``edges`` are given if the model reads their features."""
    device = halo.send_rows.device
    csr = Csr(_tensor(block.offsets), _tensor(block.neighbors), halo.owned + halo.size)
    if often and device.type != "cpu":  # A step may have a new pattern, whose sizes must not be read back.
        _ = info.symmetric and csr.half, halo.codec and csr.remote
    csr = csr.to(device)
    weight = None if block.weights is None else upload(_tensor(block.weights).to(dtype), device)
    degree = csr.offsets.diff().to(dtype) if weight is None else kernels.row_sums(csr, weight)
    summary = upload(torch.from_numpy(edges.summary(csr.entries)).to(dtype), device) if edges else None
    mean_degree = info.entries / info.nodes
    return LocalGraph(csr, weight, degree, info.symmetric, halo, kernels, mean_degree=mean_degree, edge_attr=summary)


def _with_relations(graph: LocalGraph, block: NodeBlock, edges: ShardEdges | None, info: GraphInfo) -> LocalGraph:
    if edges is None or not info.relations:
        return graph
    pattern = Csr(_tensor(block.offsets), _tensor(block.neighbors), graph.csr.width)
    return replace(graph, relations=Relations.of(edges.terms(block.offsets), pattern, graph.degree))


def whole_batch(graph: LocalGraph, ids: Tensor, features: Features, edges: ShardEdges | None, bfloat16: bool) -> Batch:
    degree = graph.degree
    scale = graph.neighbor_counts().to(degree.dtype).sqrt() / torch.where(degree > 0, degree, 1)
    batch = Batch(graph, ids, features, scale, (degree * scale).clamp(min=1).reciprocal(), bfloat16)
    return replace(batch, edge_rows=_edge_inputs(edges, degree.device, degree.dtype) if edges else None)


def load_worker_data(
    partition: Partition,
    config: Plan,
    group: Group,
    device: torch.device,
    *,
    hides_edges: bool = False,
    encoders: Collection[str] = (),
) -> WorkerData:
    """Load the shard of worker ``group.rank``.

    Args:
        hides_edges: Whether ``restricted`` will be called.
        encoders: Those that the model has beside ``config.encoder``.
    """
    shard = partition.load(group.rank)
    dtype = getattr(torch, config.dtype)
    info = partition.info.graph
    block = shard.block
    step_device = device
    if config.batch_size:
        device = shard_device(partition.info, config, group, device)
    kernels = select_kernels(config.backend if device == step_device else "auto", device)
    halo = Halo.plan(group, len(block), _tensor(shard.halo_owners), _tensor(shard.halo_rows))
    halo = replace(halo, needed=any(part.halo for part in partition.info.shards), exchange=config.exchange)
    edges = None
    if config.embeddings and (config.edge_features or hides_edges or info.relations):
        assert partition.store is not None
        edges = ShardEdges.of(partition.store.edge_pieces(), info, block, halo.extend(_tensor(shard.ids)).numpy())
    halo = halo.to(device)
    read = edges if config.edge_features else None
    graph = _with_relations(_local_graph(block, read, halo, kernels, info, dtype), block, edges, info)
    if halo.needed and (config.layout == "channels" or (config.layout == "auto" and config.exchange == "plain")):
        sizes = PartSizes(*partition.info.counts())
        layout = ChannelLayout(graph.csr, graph.weight, halo, sizes, always=config.layout == "channels")
        graph = replace(graph, layout=layout)

    features = block.features.astype(config.dtype, copy=False)
    if config.normalize_features:
        features = normalize_rows(features)
    raw_features = features if config.encoder == "ax" and hides_edges else None
    if config.encoder == "ax":
        features = _aggregate(graph, features, partition.info.most_rows)
    ids = _tensor(shard.ids).to(device)
    whole = whole_batch(graph, ids, features_on(device, features), read, config.matmul == "bfloat16")
    graphs = None if block.graphs is None else ShardGraphs(shard)
    if graphs:
        whole = replace(
            whole, graph_index=_tensor(graphs.members).to(device), first_rows=_tensor(graphs.first_rows).to(device)
        )
    side_group = Group() if config.batch_size is None else group.sibling(config.timeout)
    return WorkerData(
        whole,
        _tensor(block.labels).to(device),
        _tensor(block.roles).to(device),
        shard,
        features,
        side_group,
        History(halo),
        step_device if config.embeddings else device,
        graphs,
        frozenset({config.encoder, *encoders}),
        raw_features,
        partition.regions if config.sampler == "parts" else None,
        edges,
    )


def _tensor(array: np.ndarray) -> Tensor:
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings(action="ignore"):  # Mapped memory is read-only, and is never written.
        return torch.from_numpy(array)


def features_on(device: torch.device, features: Matrix) -> Features:
    if isinstance(features, np.ndarray):
        return upload(_tensor(features), device)
    csr = Csr(_tensor(features.indptr).long(), _tensor(features.indices).int(), features.shape[1])
    return SparseRows(csr.to(device), upload(_tensor(features.data), device))


def normalize_rows(features: Matrix) -> Matrix:
    """Give each row a 1-norm of one, unless it is all zeros."""
    sums = abs(features).sum(axis=1)
    return scipy.sparse.diags_array(1 / np.where(sums > 0, sums, 1)) @ features


def _aggregate(graph: LocalGraph, features: Matrix, most_rows: int) -> Matrix:
    """``A X``. Sparse features stay sparse if, over the whole graph, the product is."""
    columns_at_a_time = max(8, AX_ELEMENTS // most_rows // 32 * 32)
    sparse = not isinstance(features, np.ndarray)
    pieces = []
    for first in range(0, features.shape[1], columns_at_a_time):
        piece = features[:, first : first + columns_at_a_time]
        piece = upload(_tensor(piece.toarray() if sparse else piece), graph.degree.device)  # type: ignore[union-attr]
        product = graph.multiply(piece.contiguous()).cpu().numpy()
        pieces.append(scipy.sparse.csr_array(product) if sparse else product)
    if not sparse:
        return np.hstack(pieces)
    joined = scipy.sparse.hstack(pieces, "csr")
    nonzeros, size = graph.halo.group.sum(torch.tensor([joined.nnz, joined.shape[0] * joined.shape[1]]))
    return joined if nonzeros < SPARSE_BELOW * size else joined.toarray()
