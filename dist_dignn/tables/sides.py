"""The two sides of a bipartite graph, such as users and items."""

import logging
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.data.store import NO_SIDE, SOURCE_SIDE, TARGET_SIDE
from dist_dignn.tables import names
from dist_dignn.tables.column import TEXT
from dist_dignn.tables.edge_table import ENDS, EdgeTable
from dist_dignn.tables.ids import NodeIndex
from dist_dignn.tables.nodes import Nodes, resolve_nodes
from dist_dignn.tables.options import ImportOptions

log = logging.getLogger(__name__)
PEOPLE = r"(user|customer|client|member|visitor|buyer|reader|listener|author|actor|student|patient)(id)?"
THINGS = r"(item|product|movie|film|book|song|track|artist|article|paper|video|game|course|merchant|business)(id)?"


def with_sides(
    nodes: Nodes, index: NodeIndex, edges: EdgeTable, options: ImportOptions
) -> tuple[Nodes, np.ndarray | None]:
    """``nodes`` are those of ``index``. Returns all nodes; and their sides, unless one is both source and target."""
    if options.bipartite:
        own = edges.indexes.index(index)
        others = resolve_nodes(edges.indexes[1 - own], None, None, edges, options)
        ids = [nodes.ids, others.ids]
        _warn_of_both_kinds(nodes, others, edges, own)
        ids = pa.concat_arrays(ids if nodes.ids.type == others.ids.type else [some.cast(TEXT) for some in ids])
        numbers = np.concatenate([nodes.numbers, np.where(others.numbers < 0, -1, others.numbers + len(nodes.ids))])
        sides = np.repeat(np.array([own, 1 - own], np.int8), [len(nodes.ids), len(others.ids)])
        return Nodes(ids, numbers, nodes.listed), sides
    seen = np.zeros((2, len(nodes.ids) + 1), bool)
    for piece in edges.numbered():
        for side, end in enumerate(ENDS):
            seen[side, nodes.numbers[piece[end]]] = True
    is_source, is_target = seen[:, :-1]
    if not (shared := int((is_source & is_target).sum())):
        sides = np.select([is_source, is_target], [SOURCE_SIDE, TARGET_SIDE], NO_SIDE).astype(np.int8)
        if edges.rows and not options.label and (unknown := int((sides == NO_SIDE).sum())):
            log.info("%s nodes have no edge to tell their side, so --top-k takes them for sources", f"{unknown:,}")
        return nodes, sides if edges.rows else None
    if all(any(re.fullmatch(kind, names.key(name)) for name in edges.end_names) for kind in (PEOPLE, THINGS)):
        log.warning(
            "%s ids stand under both %r and %r, and each is taken as one node. If these are two kinds of node, pass "
            "--bipartite.",
            f"{shared:,}",
            *edges.end_names,
        )
    return nodes, None


def _warn_of_both_kinds(nodes: Nodes, others: Nodes, edges: EdgeTable, own: int) -> None:
    """If the table lists most of the other side's ids, and none of them has an edge on its own."""
    twins = pc.is_in(nodes.ids.cast(TEXT), others.ids.cast(TEXT)).to_numpy(zero_copy_only=False)
    if 2 * twins.sum() > len(others.ids) and not any(
        np.append(twins, False)[nodes.numbers[piece[ENDS[own]]]].any() for piece in edges.numbered()
    ):
        log.warning(
            "With --bipartite the node table describes %r alone, but it also lists %s ids of %r. Remove those rows, "
            "or leave --bipartite out.",
            edges.end_names[own],
            f"{twins.sum():,}",
            edges.end_names[1 - own],
        )
