"""What ``info`` says of a graph."""

from collections.abc import Sequence

import numpy as np

from dist_dignn.graph.block import BLOCK_ELEMENTS, is_labelled
from dist_dignn.graph.info import EdgeInfo, GraphInfo, SplitSizes
from dist_dignn.graph.schema import TableInfo
from dist_dignn.graph.store import GraphStore

CLASSES_SHOWN = 10
TABLES_SHOWN = 16


def as_lines(facts: dict[str, str]) -> str:
    """A user's column or class name must not move the cursor, so what is not printable is escaped."""
    width = max(map(len, facts))
    escaped = {name: "".join(c if c.isprintable() else repr(c)[1:-1] for c in fact) for name, fact in facts.items()}
    return "\n".join(f"{name:<{width}}  {fact}" for name, fact in escaped.items())


def import_summary(store: GraphStore, understood: dict[str, str]) -> str:
    """What ``import`` prints: what it has ``understood`` of the files, and then the facts of the new store."""
    return as_lines(understood | {name: fact for name, fact in describe(store).items() if name != "name"})


def describe(store: GraphStore) -> dict[str, str]:
    """Return the facts that ``info`` prints. It reads every block twice, and holds only the degrees and the labels."""
    info = store.info
    if info.node_types:
        return _describe_typed(store)
    pieces = [(block.degrees.astype(np.int32), block.labels.copy()) for _, block in store.blocks()]
    degrees, labels = map(np.concatenate, zip(*pieces, strict=True))
    known = is_labelled(labels)
    homophily = _Homophily(labels, len(info.classes))
    for first, block in store.blocks() if info.labelled else ():
        own = known[first : first + len(block)]
        columns = block.neighbors[np.repeat(own, block.degrees)]
        rows = np.repeat(first + np.flatnonzero(own).astype(np.int32), block.degrees[own])
        counted = known.take(columns) & (rows != columns)
        homophily.add(rows[counted], columns[counted])

    split = info.splits[0]
    kind = f"{'undirected' if info.symmetric else 'directed'}, {'weighted' if info.weighted else 'unweighted'}"
    graphs = f"{info.graphs:,}, labelled {'as wholes' if info.graph_level else 'by node'}"
    return {
        "name": info.name,
        **({"graphs": graphs} if info.graphs else {}),
        "nodes": f"{info.nodes:,} ({count_isolated(store, degrees):,} isolated)",
        "edges": f"{info.edges:,} ({kind}{', bipartite' * bool(info.side_checksums)}; {info.self_loops:,} self-loops)",
        "cleaned": str(info.cleaning),
        **_describe_edge_table(info),
        "degree": f"mean {degrees.mean():.1f}, median {np.median(degrees):g}, largest {degrees.max():,}",
        "features": f"{info.features:,} ({'sparse' if info.sparse_features else 'dense'})",
        **_describe_labels(info, labels[known]),
        "unlabelled": f"{info.unlabelled:,}",
        **({} if info.graph_level else {"homophily": str(homophily)}),
        "splits": _describe_splits(len(info.splits), split),
        "store": str(store.location),
    }


def _describe_typed(store: GraphStore) -> dict[str, str]:
    info = store.info
    facts = {
        "name": info.name,
        "nodes": f"{info.nodes:,} ({_sizes(info.node_types)})",
        "edges": f"{sum(relation.rows for relation in info.relations):,} ({_sizes(info.relations) or 'no relation'})",
        "features": f"{info.features - len(info.node_types):,} of nodes, {info.edge_features:,} of edges",
    }
    if info.examples and info.examples.relation is not None:
        facts |= _describe_edge_table(info.of_relation(info.examples.relation))
    elif info.examples and (labels := store.examples().labels) is not None:
        split = info.splits[0]
        facts |= _describe_labels(info, labels[is_labelled(labels)]) | {"unlabelled": f"{info.unlabelled:,}"}
        facts["splits"] = _describe_splits(len(info.splits), split)
    return facts | {"store": str(store.location)}


def _sizes(tables: Sequence[TableInfo]) -> str:
    sizes = [f"{table.name}: {table.rows:,}" for table in tables]
    return ", ".join(sizes[:TABLES_SHOWN]) + ", ..." * (len(sizes) > TABLES_SHOWN)


def _describe_splits(count: int, first: SplitSizes) -> str:
    return f"{count} (the first: {first.train:,} train, {first.val:,} val, {first.test:,} test)"


def count_isolated(store: GraphStore, degrees: np.ndarray) -> int:
    isolated = degrees == 0
    for _, block in store.blocks() if isolated.any() and not store.info.symmetric else ():
        isolated[block.neighbors] = False
    return int(isolated.sum())


def _describe_labels(info: GraphInfo, labels: np.ndarray) -> dict[str, str]:
    if not info.labelled:
        return {}
    if info.label_format.is_regression:
        labels = labels[~np.isnan(labels)]
        return {"task": f"{info.task} (from {labels.min():g} to {labels.max():g}, mean {labels.mean():g})"}
    return {"task": info.task, "classes": _describe_classes(info)}


def _describe_classes(info: GraphInfo | EdgeInfo) -> str:
    sizes = [f"{name}: {size:,}" for name, size in zip(info.classes, info.class_sizes, strict=True)]
    return f"{len(sizes):,} ({', '.join(sizes[:CLASSES_SHOWN])}{', ...' * (len(sizes) > CLASSES_SHOWN)})"


def _describe_edge_table(info: GraphInfo) -> dict[str, str]:
    if not (table := info.edge_table):
        return {}
    split = table.split or table.time
    facts = {"edge table": f"{table.rows:,} rows, {table.features:,} features{f', split by {split}' * bool(split)}"}
    if table.label:
        facts["edge label"] = f"{table.label}, for {table.task} ({table.rows - table.labelled:,} rows without)"
    return facts | ({"edge classes": _describe_classes(table)} if table.classes else {})


class _Homophily:
    """How alike the labels at the two ends of an edge are."""

    def __init__(self, labels: np.ndarray, classes: int) -> None:
        self._labels = labels
        self._edges = 0
        self._sums = np.zeros(5)
        self._ends = np.zeros((2, classes))
        if labels.dtype.kind == "f" and is_labelled(labels).any():
            first = labels if labels.ndim == 1 else labels[:, np.isnan(labels).sum(0).argmin()]
            self._labels = np.nan_to_num(first - np.nanmean(first))
        elif labels.ndim == 2:
            self._labels = labels > 0

    def add(self, rows: np.ndarray, columns: np.ndarray) -> None:
        step = max(1, BLOCK_ELEMENTS // self._labels[0].size)
        for first in range(0, len(rows), step):
            a, b = (self._labels.take(ends[first : first + step], 0) for ends in (rows, columns))
            self._edges += len(a)
            if a.dtype.kind == "f":
                self._sums += [a @ b, a.sum(), b.sum(), a @ a, b @ b]
            elif a.ndim == 2:
                for index, other in enumerate((b, np.random.default_rng(0).permutation(b))):
                    self._sums[index] += ((a & other).sum(1) / (a | other).sum(1).clip(min=1)).sum()
            else:
                self._sums[0] += (a == b).sum()
                self._ends += [np.bincount(some, minlength=self._ends.shape[1]) for some in (a, b)]

    def __str__(self) -> str:
        if not self._edges:
            return "no labelled edges"
        both, a, b, aa, bb = self._sums / self._edges
        if self._labels.dtype.kind == "f":
            spread = np.sqrt(max((aa - a * a) * (bb - b * b), 0))
            correlation = (both - a * b) / spread if spread else 1
            return f"{correlation:.3f}, the correlation of the labels along an edge (0 by chance)"
        if self._labels.ndim == 2:
            return f"{both:.3f}, the share of their classes that an edge's ends have in common ({a:.3f} by chance)"
        chance = self._ends[0] @ self._ends[1] / self._edges**2
        return f"{both:.3f} of the edges between labelled nodes ({chance:.3f} by chance)"
