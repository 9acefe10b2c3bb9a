"""What ``info`` says of training on a graph."""

from dist_dignn.config import Config
from dist_dignn.data.store import GraphStore
from dist_dignn.planning.defaults import fit_to_graph
from dist_dignn.planning.memory import FLOAT, Share, step_bytes, workers_needed

GIB = 2**30
SMALL_CUT = 0.05


def feature_bytes(store: GraphStore) -> float:
    """Of a node, as the first block has them."""
    _, block = next(store.blocks())
    return FLOAT * (1 + store.info.sparse_features) * block.features.size / len(block)


def advise(store: GraphStore, config: Config, memory_gib: float) -> dict[str, str]:
    """Sets of graphs are trained in batches, and get no advice."""
    graph, config = store.info, fit_to_graph(config, store.info)
    if graph.graphs:
        return {}
    model = config.hidden, config.encoder, feature_bytes(store)
    alone = step_bytes(Share.of(graph.nodes, graph.entries, 1), *model) / GIB
    fewest, most = (workers_needed(graph.nodes, graph.entries, memory_gib * GIB, cut, *model) for cut in (SMALL_CUT, 1))
    each = f"with {memory_gib:.3g} GiB each"
    if fewest is None:
        workers = f"no number will do {each}; give them more, or sample with --batch-size"
    elif fewest == most:
        workers = f"{fewest}, {each}"
    else:
        worst = f"{most} if they are cut at random" if most else "otherwise sample with --batch-size"
        workers = f"{fewest} if {SMALL_CUT:.0%} of the edges are cut, {each}; {worst}"
    return {"memory": f"about {alone:,.1f} GiB on one worker, for dignn at width {config.hidden}", "workers": workers}
