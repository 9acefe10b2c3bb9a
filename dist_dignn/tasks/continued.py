"""The graph that ``train --init`` trains on: converted and split as the earlier model's was."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dist_dignn.graph.block import NodeBlock
from dist_dignn.graph.edge_rows import EdgeData
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import Graph, GraphStore, write_store
from dist_dignn.storage import Location


@dataclass(frozen=True, eq=False)
class Continued:
    """``given`` takes the place of the user's graph, and the run reads ``trained``.

    Attributes:
        origins: For each node of that, its number in the earlier model's graph, or ``NEW``.
    """

    given: GraphStore
    trained: GraphStore
    origins: np.ndarray


def rewritten(
    given: GraphStore,
    converted: GraphStore,
    earlier: GraphInfo,
    place: Location,
    *,
    roles: np.ndarray | None = None,
    edges: EdgeData | None = None,
) -> GraphStore:
    """``converted``, with the ids of ``given``, the ``earlier`` encodings, and other ``roles`` or ``edges``."""
    if GraphInfo.is_in(place):
        return GraphStore.open(place)
    info = converted.info
    encoding = earlier.encoding
    if encoding and (own := given.info.encoding):
        encoding = encoding.model_copy(update=own.model_dump(include={"splits", "node_time", "cut_times"}))

    def blocks() -> Iterator[NodeBlock]:
        for first, block in converted.blocks():
            yield block if roles is None else replace(block, roles=roles[first : first + len(block), None])

    source = converted if info.edge_table else given
    if edges is None and source.info.edge_table:
        edges = EdgeData(source.info.edge_table, source.edges(), pa.table({}))
    graph = Graph(
        info.name,
        blocks(),
        info.classes,
        info.symmetric,
        info.cleaning,
        task=info.task,
        featureless=info.featureless,
        encoding=encoding,
        ids=given.ids() if given.info.id_checksums else None,
        columns=given.columns() if encoding and not info.node_types else None,
        graph_level=info.graph_level,
        edges=edges,
        end_names=tuple(given.info.end_names),
        types=given.types(),
        times=given.times(),
        examples=(info.examples, converted.examples()) if info.examples else None,
        described={key: getattr(info, key) for key in ("node_types", "relations", "dated")},
    )
    return write_store(graph, place)
