"""From PyG's ``edge_index`` to the graph that the layer works on."""

import torch
from torch import Tensor

from dist_dignn.distributed import Halo, LocalGraph
from dist_dignn.errors import InputError
from dist_dignn.graph.sparse_adjacency import as_edges, is_sparse
from dist_dignn.kernels import Csr, select_kernels
from dist_dignn.kernels.indexing import add_rows


def graph_from_edges(x: Tensor, edge_index: Tensor, edge_weight: Tensor | None, backend: str) -> LocalGraph:
    """Column ``(j, i)`` of ``edge_index`` is the entry A_ij. Repeated edges add up, as messages do in PyG."""
    nodes = len(x)
    if is_sparse(edge_index):
        if edge_weight is not None:
            raise InputError("A sparse adjacency brings its own weights. Leave edge_weight out, or give an edge_index.")
        edge_index, edge_weight = as_edges(edge_index, nodes)
    _check(nodes, edge_index, edge_weight)
    source, target = edge_index.as_subclass(Tensor).long()
    given = x.new_ones(len(source)) if edge_weight is None else edge_weight.to(x.dtype)
    # A weight that is being learned stays an entry even at zero, because it has a gradient there.
    if edge_weight is not None and not given.requires_grad:
        source = source[given > 0]
        target = target[given > 0]
        given = given[given > 0]

    keys, entry = torch.unique(target * nodes + source, return_inverse=True)
    weight = add_rows(x.new_zeros(len(keys)), entry, given)
    rows = keys // max(nodes, 1)
    columns = keys % max(nodes, 1)
    csr = Csr.from_counts(torch.bincount(rows, minlength=nodes), columns, nodes)
    flipped, order = csr.transpose
    symmetric = (
        torch.equal(flipped.offsets, csr.offsets)
        and torch.equal(flipped.columns, csr.columns)
        and torch.equal(weight[order], weight)
    )
    degree = add_rows(x.new_zeros(nodes), rows, weight)
    kernels = select_kernels(backend, x.device)
    mean_degree = csr.entries / max(nodes, 1)
    return LocalGraph(
        csr, weight, degree, symmetric, Halo.empty(nodes), kernels, mean_degree=mean_degree, single_use=True
    )


def _check(nodes: int, edge_index: Tensor, edge_weight: Tensor | None) -> None:
    if not isinstance(edge_index, Tensor) or edge_index.is_floating_point():
        raise InputError("edge_index must be an integer tensor of shape (2, edges), or a sparse adjacency.")
    if edge_index.dim() != 2 or len(edge_index) != 2:
        raise InputError(f"edge_index must have shape (2, edges), but it has {tuple(edge_index.shape)}.")
    outside = ((edge_index < 0) | (edge_index >= nodes)).any(0)
    if outside.any():
        raise InputError(f"{_first(edge_index, outside)} names a node that x lacks: x has {nodes} rows.")
    if edge_weight is None:
        return
    if edge_weight.shape != edge_index.shape[1:]:
        raise InputError(
            f"edge_weight must have shape ({edge_index.shape[1]},), but it has {tuple(edge_weight.shape)}."
        )
    invalid = ~(edge_weight.isfinite() & (edge_weight >= 0))
    if invalid.any():
        raise InputError(
            f"{_first(edge_index, invalid)} has weight {edge_weight[invalid][0].item():g}. "
            "Weights must be finite and not negative; zero means no edge."
        )


def _first(edge_index: Tensor, marked: Tensor) -> str:
    edge = int(marked.nonzero()[0])
    return f"Edge {edge} ({int(edge_index[0, edge])} → {int(edge_index[1, edge])})"
