from typing import Annotated

from typer import Option

from dist_dignn.cli.options import DataRoot, Graph, print_facts


def info(
    graph: Graph,
    memory: Annotated[
        float | None, Option(min=0, metavar="GIB", help="The memory of each worker (default: this machine's).")
    ] = None,
    data_root: DataRoot = None,
    workers: Annotated[int | None, Option(min=1, help="Say how so many would share a solve (default 2).")] = None,
) -> None:
    """Describe GRAPH: its size, degrees, features, classes, homophily and splits, and the workers that it needs."""
    import psutil

    from dist_dignn.config import Request
    from dist_dignn.graph.describe import describe
    from dist_dignn.graph.sources import data_set_name, open_graph
    from dist_dignn.planning.advice import GIB, advise, advise_layout
    from dist_dignn.planning.plan import make_plan
    from dist_dignn.planning.presets import with_preset
    from dist_dignn.report.messages import messages_shown
    from dist_dignn.storage import cache_root

    with messages_shown():
        store = open_graph(graph, cache_root(), data_root)
        memory = psutil.virtual_memory().total / GIB if memory is None else memory
        config = make_plan(with_preset(Request(), data_set_name(graph)), store.info)
        advice = advise(store, config, memory) | advise_layout(store, config, workers, cache_root())
        print_facts(describe(store) | advice)
