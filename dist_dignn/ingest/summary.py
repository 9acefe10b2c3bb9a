"""What ``import`` says it understood of the files."""

import logging
from collections import defaultdict

import numpy as np
import pyarrow as pa

from dist_dignn.graph.describe import count_isolated
from dist_dignn.graph.encoding import ColumnEncoding
from dist_dignn.graph.store import GraphStore
from dist_dignn.ingest.column import listed
from dist_dignn.ingest.edge_pieces import ENDS
from dist_dignn.ingest.edge_table import EdgeTable
from dist_dignn.ingest.encode.features import Feature
from dist_dignn.ingest.node_index import NodeIndex
from dist_dignn.ingest.node_table import NodeTable
from dist_dignn.ingest.nodes import Nodes
from dist_dignn.ingest.options import ImportOptions

log = logging.getLogger(__name__)
FEW = 10


def of_files(
    edges: EdgeTable, index: NodeIndex, table: NodeTable | None, features: NodeTable | None, nodes: Nodes, dropped: int
) -> dict[str, str]:
    if not edges.rows:
        log.warning("%s has no edges, so every node stands alone.", edges.file)
    facts = {"edge file": edges.describe()}
    for title, source in (("node file", table), ("feature file", features)):
        if source is not None:
            rows = len((source.ids or source.columns[0]).values) + source.repeats
            facts[title] = f"{source.file} ({source.description}): {rows:,} rows"
            facts[title] += f", ids in {source.ids.name}" if source.ids and source.header else ""
            facts[title] += f", {source.repeats:,} repeats dropped" if source.repeats else ""
            if edges.indexes[0] is not edges.indexes[1]:
                side = edges.indexes.index(index)
                facts[title] += f", describes the {ENDS[side]}s (column {edges.end_names[side]})"
    facts["ids"] = "integers" if nodes.ids.type == pa.int64() else "text"
    if table and len(nodes.ids) > nodes.listed and edges.indexes[0] is edges.indexes[1]:
        facts["ids"] += f"; {len(nodes.ids) - nodes.listed:,} nodes added that {table.file} lacks"
    if (nodes.numbers < 0).any():
        facts["ids"] += f"; {(nodes.numbers < 0).sum():,} unknown nodes dropped, with {dropped:,} edges"
    return facts


def warn_of_lost_structure(store: GraphStore, degrees: np.ndarray, file: str) -> None:
    """Warn if most nodes are isolated or most rows are merged. Both happen when ids restart in each graph of a set."""
    info = store.info
    remedy = "If each graph of a set numbers its nodes anew, make the ids differ across graphs, and pass --graph-id."
    if info.entries and (isolated := count_isolated(store, degrees)) > max(info.nodes / 2, FEW):
        log.warning(
            "%s of the %s nodes have no edge. Check that %s uses the nodes' ids. %s",
            f"{isolated:,}",
            f"{info.nodes:,}",
            file,
            remedy,
        )
    if (merged := info.cleaning.duplicate_edges) > max(info.edges, FEW) and not info.edge_table:
        log.warning(
            "%s rows of %s repeat an edge, which leaves %s edges. %s", f"{merged:,}", file, f"{info.edges:,}", remedy
        )


def _use(encoding: ColumnEncoding) -> tuple[str, str]:
    """The heading that a column stands under, and its entry."""
    kind = encoding.kind
    width = encoding.width
    notes = ["logarithm"] * encoding.log + ["missing values marked"] * encoding.marks_missing
    if kind in ("category", "set", "vector", "sparse", "text"):
        notes.insert(0, f"{width:,} {'values' if encoding.values else 'wide'}")
    heading = {"category": "categories", "set": "lists", "sparse": "used as given", "flag": "flags"}.get(kind)
    if kind == "text":
        heading = f"text, by {encoding.text_model}" if encoding.text_model else "text, hashed"
    if heading is None:
        heading = "standardized" if any(encoding.center) else "scaled" if encoding.scale else "flags"
    notes = ["date", *notes] if kind == "date" else notes
    return heading, encoding.name + (f" ({', '.join(notes)})" if notes else "")


def of_features(features: list[Feature], left_out: dict[str, str]) -> dict[str, str]:
    """Summarize how each column is used, and warn of what looks wrong."""
    uses = defaultdict(list)
    reasons = defaultdict(list)
    for feature in features:
        heading, entry = _use(feature.encoding)
        uses[heading].append(entry)
        name = feature.encoding.name
        values = feature.values
        if values.words and values.words.merged:
            log.warning("In %r, %r is read as %r. If they differ, pass --match-case.", name, *values.words.merged[0])
    for name, reason in left_out.items():
        reasons[reason].append(name)
    facts = {heading: listed(entries) for heading, entries in uses.items()}
    if reasons:
        facts["left out"] = "; ".join(f"{listed(names)} ({reason})" for reason, names in reasons.items())
    return facts


def of_columns(features: list[Feature], left_out: dict[str, str], options: ImportOptions) -> dict[str, str]:
    facts = of_features(features, left_out)
    if not features:
        facts["no features"] = "each node gets its degree"
    facts["label"] = listed(options.label) or (
        "none for the nodes" if options.edge_label else "none, so it suits predict, and train only with --task link"
    )
    if options.label:
        facts["split by"] = listed(options.split) or "chance, within each class"
    return facts


def of_edge_features(features: list[Feature]) -> dict[str, str]:
    entries = [_use(f.encoding)[1].replace(" (", " (the commonest " if f.unseen else " (", 1) for f in features]
    return {"edge features": listed(entries)} if entries else {}


def warn_of_edge_leaks(features: list[Feature]) -> None:
    for name in (feature.encoding.name for feature in features):
        log.warning("The column %r gives the edges' label away. If it is not known beforehand, leave it out.", name)
