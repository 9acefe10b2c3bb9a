"""What ``info`` says of a graph."""

import numpy as np

from dist_dignn.data.block import UNLABELLED
from dist_dignn.data.store import GraphStore

CLASSES_SHOWN = 10


def describe(store: GraphStore) -> dict[str, str]:
    """Reads every block twice, and holds only the degrees and the labels."""
    info = store.info
    degrees, labels = np.empty(info.nodes, np.int64), np.empty(info.nodes, np.int32)
    for first, block in store.blocks():
        degrees[first : first + len(block)], labels[first : first + len(block)] = block.degrees, block.labels
    named, alike, labelled = np.zeros(info.nodes, bool), 0, 0
    for first, block in store.blocks():
        named[block.neighbors] = True
        rows = np.repeat(np.arange(first, first + len(block)), block.degrees)
        own, other = labels[rows], labels[block.neighbors]
        counted = (own != UNLABELLED) & (other != UNLABELLED) & (rows != block.neighbors)
        labelled += int(counted.sum())
        alike += int((counted & (own == other)).sum())

    sizes = [f"{name}: {size:,}" for name, size in zip(info.classes, info.class_sizes, strict=True)]
    shown = ", ".join(sizes[:CLASSES_SHOWN]) + (", ..." if len(sizes) > CLASSES_SHOWN else "")
    split = info.splits[0]
    kind = f"{'undirected' if info.symmetric else 'directed'}, {'weighted' if info.weighted else 'unweighted'}"
    return {
        "name": info.name,
        "nodes": f"{info.nodes:,} ({((degrees == 0) & ~named).sum():,} isolated)",
        "edges": f"{info.edges:,} ({kind}; {info.self_loops:,} self-loops)",
        "cleaned": str(info.cleaning),
        "degree": f"mean {degrees.mean():.1f}, median {np.median(degrees):g}, largest {degrees.max():,}",
        "features": f"{info.features:,} ({'sparse' if info.sparse_features else 'dense'})",
        "classes": f"{len(sizes):,} ({shown})",
        "unlabelled": f"{info.nodes - sum(info.class_sizes):,}",
        "homophily": f"{alike / labelled:.3f} of the edges between labelled nodes" if labelled else "no labelled edges",
        "splits": f"{len(info.splits)} (the first: {split.train:,} train, {split.val:,} val, {split.test:,} test)",
        "store": str(store.location),
    }
