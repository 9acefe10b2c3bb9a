from typing import Annotated

from typer import Option

from dist_dignn.cli.options import DataRoot, Graph, print_facts


def info(
    graph: Graph,
    memory: Annotated[
        float | None, Option(min=0, metavar="GIB", help="The memory of each worker (default: this machine's).")
    ] = None,
    data_root: DataRoot = None,
) -> None:
    """Describe GRAPH: its size, degrees, features, classes, homophily and splits, and the workers that it needs."""
    import psutil

    from dist_dignn.config import resolve_config
    from dist_dignn.data.describe import describe
    from dist_dignn.data.sources import data_set_name, open_graph
    from dist_dignn.planning.advice import GIB, advise
    from dist_dignn.storage import cache_root
    from dist_dignn.tracking.messages import messages_shown

    with messages_shown():
        store = open_graph(graph, cache_root(), data_root)
        memory = psutil.virtual_memory().total / GIB if memory is None else memory
        print_facts(describe(store) | advise(store, resolve_config(data_set_name(graph), None, {}), memory))
