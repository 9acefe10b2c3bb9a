from typing import Annotated

from typer import Option

from dist_dignn.cli.options import DataRoot, Graph, print_facts


def partition(
    graph: Graph,
    parts: Annotated[int, Option(min=1, help="The number of shards, one for each worker.")],
    partitioner: Annotated[str, Option(help="metis, streaming, or auto to choose by size.")] = "auto",
    data_root: DataRoot = None,
) -> None:
    """Split GRAPH into shards that `train` will reuse, and report the cut, the halos and the balance."""
    from dist_dignn.graph.sources import open_graph
    from dist_dignn.partition import ensure_partition
    from dist_dignn.report.messages import messages_shown
    from dist_dignn.storage import cache_root

    with messages_shown():
        made = ensure_partition(open_graph(graph, cache_root(), data_root), parts, cache_root(), partitioner)
    info = made.info
    print(f"{'part':>4} {'nodes':>12} {'neighbors':>14} {'halo':>12} {'halo / all nodes':>17}")
    for part, shard in enumerate(info.shards):
        share = shard.halo / info.graph.nodes
        print(f"{part:>4} {shard.nodes:>12,} {shard.entries:>14,} {shard.halo:>12,} {share:>17.1%}")
    print_facts(
        {
            "method": info.method,
            "cut": f"{info.cut:.1%} of the edges",
            "balance": f"{info.balance('nodes'):.2f} by nodes, {info.balance('entries'):.2f} by edges (largest / mean)",
            "shards": str(made.location),
        }
    )
