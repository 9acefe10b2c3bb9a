"""PyG's ``adj_t``: the adjacency as a sparse matrix, in which row i holds the sources of node i's messages."""

from typing import TYPE_CHECKING, Any

from dist_dignn.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor


def is_sparse(adjacency: Any) -> bool:
    """Whether it is a sparse tensor of PyTorch, or torch-sparse's ``SparseTensor``."""
    import torch

    if isinstance(adjacency, torch.Tensor):
        return adjacency.layout != torch.strided
    return type(adjacency).__module__.startswith("torch_sparse.")


def as_edges(adj_t: Any, nodes: int) -> "tuple[Tensor, Tensor | None]":
    """The ``edge_index`` and the ``edge_weight``."""
    import torch

    shape = tuple(adj_t.shape if isinstance(adj_t, torch.Tensor) else adj_t.sizes())
    if shape != (nodes, nodes):
        raise InputError(f"A sparse adjacency must have the shape ({nodes}, {nodes}), but this one has {shape}.")
    if isinstance(adj_t, torch.Tensor):
        entries = adj_t.to_sparse_coo().coalesce()
        return entries.indices().flip(0), entries.values()
    targets, sources, weights = adj_t.coo()
    return torch.stack([sources, targets]), weights
