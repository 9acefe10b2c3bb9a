"""The W and χ that a stored model gives a graph."""

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from dist_dignn.errors import InputError
from dist_dignn.graph.node_types import NodeTypes, with_types
from dist_dignn.nn.equilibrium import SolveLog
from dist_dignn.tasks.node import EveryNode
from dist_dignn.tasks.query import Inference


@torch.no_grad()
def learned_geometry(
    question: EveryNode, inference: Inference, ids: pa.Array, types: NodeTypes | None
) -> tuple[pa.Table, pa.Table]:
    """``inference`` is on the whole graph, and ``ids`` are the user's ids of its nodes."""
    model = inference.pipeline.network
    batch = question.inputs(inference, inference.data)[0]
    seen = list[tuple[Tensor | None, Tensor]]()
    for module in model.modules():
        if isinstance(log := getattr(module, "solves", None), SolveLog):
            log._observer = lambda weight, chi: seen.append((weight, chi))
    model.represent(batch)
    if not seen:
        raise InputError(f"{inference.job.config.model} has no linear implicit layer, and so neither W nor χ.")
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
