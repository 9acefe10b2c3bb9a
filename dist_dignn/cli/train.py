from typing import Any

from dist_dignn.allocation import reuse_blocks
from dist_dignn.cli.options import Graph
from dist_dignn.cli.run_options import print_result, with_run_options


@with_run_options
def train(graph: Graph, arguments: dict[str, Any]) -> None:
    """Train a model on GRAPH, and record the run in DIR and in MLflow."""
    from dist_dignn import api
    from dist_dignn.runtime.ranks import Ranks

    reuse_blocks()
    result = api.train(graph, **arguments)
    ranks = Ranks.found()
    if not (ranks and ranks.rank and len(result.peak_rss_mib) > 1):  # Under torchrun, the first speaks for all.
        print_result(result)
