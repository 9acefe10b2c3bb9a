"""The two sides of a bipartite graph, such as users and items, and which of them the node table describes."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError
from dist_dignn.graph.store import NO_SIDE, SOURCE_SIDE, TARGET_SIDE
from dist_dignn.ingest import names
from dist_dignn.ingest.column import TEXT
from dist_dignn.ingest.edge_pieces import ENDS
from dist_dignn.ingest.edge_table import EdgeTable
from dist_dignn.ingest.ids import as_integers, comparable
from dist_dignn.ingest.node_index import NodeIndex
from dist_dignn.ingest.node_table import NodeTable
from dist_dignn.ingest.nodes import Nodes, resolve_nodes
from dist_dignn.ingest.options import ImportOptions

log = logging.getLogger(__name__)
NEARLY_ALL = 0.9
FEW_IDS = 10
"""This few ids may count up from 1 by chance."""


def described_sides(
    index: NodeIndex, table: NodeTable | None, features: NodeTable | None, edges: EdgeTable, options: ImportOptions
) -> list[int]:
    """The sides of a bipartite graph whose nodes ``index`` lists: those of ``table``, or else of ``features``."""
    if (described := table or features) is None or not edges.rows:
        return [TARGET_SIDE]
    side = ENDS.index(options.node_side) if options.node_side else _side_by_name(described, edges)
    sides = _sides_by_ids(index, described, edges, options) if side is None else [side]
    if table and features and _side_by_name(features, edges) not in (None, *sides) and not options.node_side:
        raise InputError(
            f"{table.file} and {features.file} describe different sides, but only one side can have a table. "
            "Leave one of them out."
        )
    return sides


def _side_by_name(table: NodeTable, edges: EdgeTable) -> int | None:
    """The end that is named like the id column, as ``user`` is like ``user_id``, or else like the file."""
    if not edges.has_header:
        return None
    for name in (table.ids.name if table.ids else "", table.file.partition(".")[0]):
        same = [side for side, end in enumerate(edges.end_names) if names.key(end) == names.key(name)]
        if len(found := same or names.with_same_nouns(edges.end_names, name)) == 1:
            return found[0]
    return None


def _sides_by_ids(index: NodeIndex, table: NodeTable, edges: EdgeTable, options: ImportOptions) -> list[int]:
    listed = comparable(index.ids)
    ends = [comparable(side.ids) for side in edges.indexes]
    known = [pc.is_in(ids, listed).true_count for ids in ends]
    sides = [side for side in (SOURCE_SIDE, TARGET_SIDE) if known[side]]
    if len(sides) == 2 and not pc.is_in(*ends).true_count and min(known) > len(min(ends, key=len)) * NEARLY_ALL:
        message = "%s lists the ids of %r, and also lists %s ids of %r. No id is on both sides, so it describes both."
        log.warning(message, table.file, edges.end_names[1], f"{known[0]:,}", edges.end_names[0])
        return sides
    if len(sides) == 2 and options.unknown_nodes in (None, "error"):
        sides = [side for side in sides if known[side] >= NEARLY_ALL * len(ends[side])]
    if len(sides) == 2 and min(known) < NEARLY_ALL * len(listed):
        sides = [side for side in sides if known[side] == len(listed) == len(ends[side])]
    if len(sides) == 1 and known[sides[0]] == max(known):
        return sides
    sources, targets = (f"{known[side]:,} of the {len(ends[side]):,} {ENDS[side]}s" for side in (0, 1))
    raise InputError(
        f"{table.file} may describe either side: it has {sources} (column {edges.end_names[0]!r}) and {targets} "
        f"(column {edges.end_names[1]!r}). Pass --node-side source or --node-side target."
    )


def _numbered_apart(ids: pa.Array, at_ends: list[np.ndarray], edges: EdgeTable) -> bool:
    """Whether each end of a table without a header counts up to a number of its own, as MovieLens's users and films do.

    A tree's parents and children do so too. It has one row for each child, so two rows for each id are required.
    """
    if edges.has_header or (numbers := as_integers(ids)).type == TEXT:
        return False
    ends = [numbers.to_numpy()[at_end] for at_end in at_ends]
    fewer, more = sorted(map(len, ends))
    counting = all(len(end) >= NEARLY_ALL * end.max() for end in ends)
    return counting and FEW_IDS < fewer < NEARLY_ALL * more and edges.rows >= 2 * more


def with_sides(
    nodes: Nodes, index: NodeIndex, edges: EdgeTable, options: ImportOptions
) -> tuple[Nodes, np.ndarray | None]:
    """``nodes`` are those of ``index``. Returns all nodes; and their sides, unless one is both source and target."""
    if edges.indexes[0] is not edges.indexes[1]:
        own = edges.indexes.index(index)
        others = resolve_nodes(edges.indexes[1 - own], None, None, edges, options)
        ids = [nodes.ids, others.ids]
        ids = pa.concat_arrays(ids if nodes.ids.type == others.ids.type else [some.cast(TEXT) for some in ids])
        numbers = np.concatenate([nodes.numbers, np.where(others.numbers < 0, -1, others.numbers + len(nodes.ids))])
        sides = np.repeat(np.array([own, 1 - own], np.int8), [len(nodes.ids), len(others.ids)])
        return Nodes(ids, numbers, nodes.listed), sides
    is_source, is_target = nodes.at_ends(edges)
    if not (shared := is_source & is_target).any():
        sides = np.select([is_source, is_target], [SOURCE_SIDE, TARGET_SIDE], NO_SIDE).astype(np.int8)
        if edges.rows and not options.label and (unknown := int((sides == NO_SIDE).sum())):
            log.info("%s nodes have no edge to tell their side, so --top-k takes them for sources", f"{unknown:,}")
        return nodes, sides if edges.rows else None
    # Two kinds of node that are numbered apart share their numbers. Words are shared so widely only by one kind.
    same_words = as_integers(nodes.ids.filter(shared)).type == TEXT and 2 * shared.sum() > min(
        is_source.sum(), is_target.sum()
    )
    if options.bipartite is not None or same_words:
        return nodes, None
    if names.name_two_kinds(*edges.end_names) or _numbered_apart(nodes.ids, [is_source, is_target], edges):
        source, target = edges.end_names
        example = nodes.ids[int(shared.argmax())].as_py()
        raise InputError(
            f"In {edges.file}, {shared.sum():,} ids stand under both {source!r} and {target!r}, such as {example!r}. "
            "Pass --bipartite if these are two kinds of node, or --no-bipartite if an id means one node in both."
        )
    return nodes, None
