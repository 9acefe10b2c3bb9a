"""The W and χ that a stored model gives a graph."""

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.graph.node_types import NodeTypes, with_types
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.nn.equilibrium import SolveLog
from dist_dignn.partition import Partition
from dist_dignn.prediction.model_store import load_model
from dist_dignn.storage import Location


@torch.no_grad()
def learned_geometry(
    folder: Location, config: Plan, partition: Partition, ids: pa.Array, types: NodeTypes | None
) -> tuple[pa.Table, pa.Table]:
    """``partition`` has one part, and ``ids`` are the user's ids of its nodes."""
    batch = load_worker_data(partition, config, Group(), torch.device("cpu")).for_split(0)
    model = load_model(folder, batch.ids, own_graph=False)
    seen = list[tuple[Tensor | None, Tensor]]()
    for module in model.modules():
        if isinstance(log := getattr(module, "solves", None), SolveLog):
            log._observer = lambda weight, chi: seen.append((weight, chi))
    model.represent(model.prepared(batch))
    if not seen:
        raise InputError(f"{config.model} has no linear implicit layer, and so neither W nor χ.")
    (weight, chi) = seen[0]
    csr = batch.graph.csr
    weight = chi.new_ones(csr.entries) if weight is None else weight
    nodes = batch.ids.numpy()
    sources = nodes[csr.columns.numpy()]
    targets = nodes[csr.entry_rows().numpy()]
    rows = nodes.argsort()
    edges = pa.table({"source": ids.take(sources), "target": ids.take(targets), "weight": weight.numpy()})
    edges = with_types(edges, types, sources).take(targets.argsort(kind="stable"))
    return edges, with_types(pa.table({"id": ids, "chi": chi.numpy()[rows]}), types, np.arange(len(ids)))
