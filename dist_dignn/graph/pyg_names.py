"""The attributes of a PyG object that have nonstandard names, and those that nothing reads."""

import copy
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from dist_dignn.errors import InputError

log = logging.getLogger(__name__)
OTHER_NAMES = {
    "x": ("feat", "feats", "feature", "features", "node_feat", "node_features", "node_attr"),
    "y": ("label", "labels", "node_label"),
    "edge_weight": ("weight", "weights", "edge_weights"),
    "train_mask": ("training_mask", "train_masks", "train_idx", "train_index"),
    "val_mask": ("valid_mask", "validation_mask", "val_masks", "val_idx", "valid_idx", "val_index"),
    "test_mask": ("test_masks", "test_idx", "test_index"),
}
MASKS = ("train_mask", "val_mask", "test_mask")
EDGE_NAMES = {
    **dict.fromkeys(("time", "t", "timestamp", "timestamps", "edge_times", "edge_timestamp"), "edge_time"),
    "y": "edge_label",
    **{mask: f"edge_{mask}" for mask in MASKS},
}
"""The standard name of each of these attributes, if it has a row for each edge."""
READ = {*OTHER_NAMES, *EDGE_NAMES.values(), "edge_index", "edge_attr", "edge_type", "adj_t", "num_nodes"}


def _standard(data: Any, name: str, other: str) -> Any:
    """Convert the attribute ``other`` to the form of the standard attribute ``name``, or return ``None``."""
    value = data[other]
    if not isinstance(value, torch.Tensor | np.ndarray) or (
        isinstance(value, np.ndarray) and value.dtype.kind not in "biuf"
    ):
        return None
    value = torch.as_tensor(value)
    rows = data.num_edges if name == "edge_weight" else data.num_nodes
    if other.endswith(("_idx", "_index")):
        fits = (
            value.dim() == 1
            and value.dtype in (torch.int32, torch.int64)
            and bool(((value >= 0) & (value < rows)).all())
        )
        return torch.isin(torch.arange(rows), value.cpu()) if fits else None
    if name != "y" and value.shape[:1] != (rows,):
        return None
    return value[:, None] if name == "x" and value.dim() == 1 else value


def with_edge_names(data: Any) -> Any:
    """Return a copy of one graph, in which the attributes with a row for each edge have their edge-level names."""
    data = copy.copy(data)
    for other, name in EDGE_NAMES.items():
        if other not in data or name in data or tuple(getattr(data[other], "shape", ()))[:1] != (data.num_edges,):
            continue
        if data.num_edges != data.num_nodes or other.startswith("edge_"):
            data[name] = data[other]
            del data[other]
            log.warning("%s has a row for each edge, so it is read as %s.", other, name)
        elif name == "edge_time":
            raise InputError(
                f"The graph has as many edges as nodes, so {other} may belong to either. If it has the edges' times, "
                "name it edge_time; otherwise remove it."
            )
    return data


def with_standard_names(graphs: Sequence[Any]) -> list[Any]:
    """Return copies with the standard names. It reports once which attributes it has renamed, and which it ignores."""
    graphs = [copy.copy(data) for data in graphs]
    taken = {}
    unused = set[str]()
    for data in graphs:
        for name, others in OTHER_NAMES.items():
            found = [other for other in others if other in data]
            if name not in data and len(found) == 1 and (value := _standard(data, name, found[0])) is not None:
                data[name] = value
                taken[found[0]] = name
                del data[found[0]]
        unused |= {
            key for key in set(data.keys()) - READ if hasattr(data[key], "__len__") and not isinstance(data[key], str)
        }
    for other, name in taken.items():
        log.warning("%s is read as %s.", other, name)
    if unused:
        log.warning(
            "These parts of the graph are left out: %s. Features belong in x or edge_attr, weights in edge_weight, "
            "and the edges' times in edge_time.",
            ", ".join(sorted(unused)),
        )
    return graphs
