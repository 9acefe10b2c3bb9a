"""A ``--node-time`` that is the date of each node's label. Such a node is an example of a forecast."""

from dataclasses import replace

import numpy as np

from dist_dignn.errors import InputError
from dist_dignn.graph.examples import Examples
from dist_dignn.graph.schema import ExampleInfo
from dist_dignn.graph.store import GraphStore
from dist_dignn.graph.training_graph import NodeLabels
from dist_dignn.graph.typed import ExampleSet, TypedGraph
from dist_dignn.ingest.times import NodeTimes


def as_forecast(store: GraphStore, times: NodeTimes) -> TypedGraph:
    """Each node that has a time becomes an example at that time."""
    graph = TypedGraph.read(store)
    assert graph.encoding is not None
    asked = np.flatnonzero(np.isfinite(times.times))
    types = store.types() if len(graph.nodes) > 1 else None
    types = np.zeros(store.info.nodes, np.int8) if types is None else types
    if len(kinds := np.unique(types[asked])) > 1:
        raise InputError(f"Nodes of both types have a {times.name}. Give it for one of them, or use --schema.")
    within = (types == kinds[0]).cumsum() - 1
    rows = Examples(
        within[asked, None], NodeLabels.of(store).labels[asked], times.splits[asked, None], times.times[asked]
    )
    info = ExampleInfo(types=kinds.tolist(), keys=[graph.encoding.id_column or "id"], time=times.name)
    encoding = graph.encoding.model_copy(update={"columns": [], "cut_times": []})
    examples = ExampleSet(info, rows, store.info.task, store.info.classes)
    return replace(graph, examples=examples, encoding=encoding, dated=times.dated)
