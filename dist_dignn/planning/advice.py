"""What ``info`` says of training on a graph."""

from dist_dignn.config import Plan
from dist_dignn.distributed.layout import MAX_ENTRIES, PartSizes
from dist_dignn.graph.store import GraphStore
from dist_dignn.long_steps import GIB
from dist_dignn.partition.build import part_counts
from dist_dignn.planning.memory import FLOAT, Share, step_bytes, workers_needed
from dist_dignn.solvers.chebyshev import rate_at
from dist_dignn.solvers.solution import sweeps_needed
from dist_dignn.storage import Location

SMALL_CUT = 0.05
QUICKLY_SPLIT = 2**22
"""The nodes plus entries that METIS splits in a few seconds."""
SMALL_MUS = (1, 0.3, 0.1, 0.01, 0.001)


def feature_bytes(store: GraphStore) -> float:
    """Of a node, as the first block has them."""
    _, block = next(store.blocks())
    return FLOAT * (1 + store.info.sparse_features) * block.features.size / len(block)


def advise(store: GraphStore, config: Plan, memory_gib: float) -> dict[str, str]:
    """Sets of graphs are trained in batches, and get no advice."""
    graph = store.info
    if graph.graphs:
        return {}
    model = config.hidden, config.encoder, feature_bytes(store), graph.features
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


def advise_layout(store: GraphStore, config: Plan, workers: int | None, cache: Location) -> dict[str, str]:
    """What ``layout=auto`` does with DIGNN's solve. Without ``workers``, it is for two."""
    graph = store.info
    if graph.graphs or workers == 1 or graph.nodes == 1:
        return {}
    if workers is None and graph.nodes + graph.entries > QUICKLY_SPLIT:
        return {"layout": "give --workers, and the graph is split to find out"}
    sizes = PartSizes(*part_counts(store, workers or 2, cache))

    def sweeps(mu: float) -> int:
        """As with the random-walk Laplacian."""
        gap = mu / (1 + mu)
        factor, rate = (2 * (1 - gap), rate_at(gap)) if graph.symmetric else (1 - gap, 1 - gap)
        return sweeps_needed(factor, rate, config.tol, config.max_sweeps)

    def pays(mu: float) -> bool:
        return sizes.channels_pay(config.hidden, sweeps(mu), learned=True)

    by_channels = pays(config.mu)
    choice = f"{'channels' if by_channels else 'rows'} on {len(sizes.rows)} workers"
    if not sizes.whole_fits:
        return {"layout": f"{choice}, since a worker holds all edges only up to {MAX_ENTRIES:,} neighbors"}
    received = sizes.received_by_rows(config.hidden, sweeps(config.mu)), sizes.received_by_channels(config.hidden, True)
    rows, channels = (f"{FLOAT * numbers / 1e6:,.1f} MB" for numbers in received)
    why = (
        f"a halo holds {max(sizes.halos) / graph.nodes:.0%} of the nodes, so at μ = {config.mu:g} a worker receives "
        f"about {rows} a step by rows, and {channels} by channels"
    )
    if not by_channels and received[1] < received[0]:
        why += ", which saves too little for every worker to read all edges"
    smaller = None if by_channels else next((mu for mu in SMALL_MUS if mu < config.mu and pays(mu)), None)
    return {"layout": f"{choice}: {why}" + (f". Channels pay at μ = {smaller:g}" if smaller else "")}
