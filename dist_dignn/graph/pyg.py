"""From a PyG ``Data`` object to a ``Graph``."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from dist_dignn.errors import InputError
from dist_dignn.graph.arrays import graph_from_arrays
from dist_dignn.graph.block import UNLABELLED
from dist_dignn.graph.edge_attributes import edge_data
from dist_dignn.graph.encoding import LabelType
from dist_dignn.graph.sparse_adjacency import as_edges, is_sparse
from dist_dignn.graph.splits import splits_of
from dist_dignn.graph.store import Graph


def graph_from_data(data: Any, name: str = "data", *, reverse: bool = False, task: LabelType | None = None) -> Graph:
    """Edges keep their direction: messages flow from ``edge_index[0]`` to ``edge_index[1]``, unless ``reverse``."""
    from torch_geometric.data import Data, TemporalData

    if isinstance(data, TemporalData):
        data = _with_events_as_edges(data)
    if not isinstance(data, Data):
        raise InputError(
            "A graph is a name, a path, a PyG Data, HeteroData or TemporalData object, or a list of Data objects, "
            f"but this is a {type(data).__name__}."
        )
    from dist_dignn.graph.pyg_names import with_edge_names, with_standard_names

    (data,) = with_standard_names([with_edge_names(with_edge_index(data))])
    labels = array_of(data, "y")
    edges = edges_of(data)
    if labels is None:
        labels = np.full(data.num_nodes or 0, UNLABELLED)
        task = None
    sources, targets = edges[::-1] if reverse else edges
    labels = np.atleast_1d(labels)
    graph = graph_from_arrays(
        name,
        sources=sources,
        targets=targets,
        weights=array_of(data, "edge_weight"),
        features=array_of(data, "x"),
        labels=labels,
        splits=splits_of(partial(array_of, data), len(labels)),
        task=task,
    )
    return replace(graph, edges=edge_data(partial(array_of, data), sources, targets))


def _with_events_as_edges(events: Any) -> Any:
    """A ``TemporalData`` object as a ``Data`` object."""
    import torch
    from torch_geometric.data import Data

    if any(key not in events for key in ("src", "dst", "t")):
        raise InputError("A TemporalData object needs src, dst and t. Give each event all three.")
    renamed = {"t": "edge_time", "msg": "edge_attr", "y": "edge_label"}
    renamed |= {f"{part}_mask": f"edge_{part}_mask" for part in ("train", "val", "test")}
    others = {renamed.get(key, key): value for key, value in events.to_dict().items() if key not in ("src", "dst")}
    nodes = len(others["x"]) if "x" in others else events.num_nodes
    return Data(**others | {"edge_index": torch.stack([events.src, events.dst]), "num_nodes": nodes})


def with_edge_index(data: Any) -> Any:
    """Return ``data``, or if it holds its edges as a sparse ``adj_t``, a copy that has them as an ``edge_index``."""
    if getattr(data, "edge_index", None) is not None or not is_sparse(getattr(data, "adj_t", None)):
        return data
    data = copy.copy(data)
    data.edge_index, data.edge_weight = as_edges(data.adj_t, data.num_nodes)
    return data


def edges_of(data: Any) -> np.ndarray:
    edges = array_of(data, "edge_index")
    if edges is None and ("adj_t" in data or "adj" in data):
        raise InputError(
            "The Data object holds its edges as a matrix that cannot be read. Set data.edge_index instead."
        )
    edges = np.empty((2, 0), np.int64) if edges is None or not edges.size else edges
    if edges.ndim != 2 or len(edges) != 2:
        raise InputError(f"edge_index must have shape (2, edges), but it has {edges.shape}.")
    return edges


def array_of(data: Any, key: str) -> Any:
    import torch

    value = getattr(data, key, None)
    if scipy.sparse.issparse(value):
        return scipy.sparse.csr_array(value)
    if not isinstance(value, torch.Tensor):
        return None if value is None else np.asarray(value)
    tensor = value.detach().cpu()
    if tensor.dtype in (torch.float16, torch.bfloat16):
        tensor = tensor.float()
    if tensor.layout == torch.strided:
        return tensor.numpy()
    entries = tensor.to_sparse_coo().coalesce()
    return scipy.sparse.csr_array((entries.values().numpy(), tuple(entries.indices().numpy())), shape=entries.shape)
