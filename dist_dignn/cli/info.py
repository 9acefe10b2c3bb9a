from dist_dignn.cli.options import DataRoot, Graph, print_facts


def info(graph: Graph, data_root: DataRoot = None) -> None:
    """Describe GRAPH: its size, degrees, features, classes, homophily and splits."""
    from dist_dignn.data.describe import describe
    from dist_dignn.data.sources import open_graph
    from dist_dignn.storage import cache_root
    from dist_dignn.tracking.messages import messages_shown

    with messages_shown():
        print_facts(describe(open_graph(graph, cache_root(), data_root)))
