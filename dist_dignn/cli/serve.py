from typing import Annotated

from typer import Argument, Option

from dist_dignn.cli.options import Address, given
from dist_dignn.cli.predict import AllowDrift


def serve(
    model: Annotated[str, Argument(metavar="DIR", help="A run's folder, or a runs:/ or models:/ address of MLflow.")],
    graph: Annotated[
        str | None, Option("--graph", metavar="GRAPH", help="Another graph than the one that was trained on.")
    ] = None,
    host: Annotated[str, Option(help="Any other than loopback needs a token in DIST_DIGNN_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    replicas: Annotated[int, Option(min=1, help="Processes that each hold the model and its graph.")] = 1,
    threads: Annotated[int, Option(min=1, help="CPUs for each replica.")] = 1,
    address: Address = None,
    allow_drift: AllowDrift = False,
) -> None:
    """Answer HTTP requests with the model in DIR. It takes over a new model or graph in the same place."""
    import os

    from dist_dignn.api.serve import ServeOptions, serve

    options = given(model=model, graph=graph, replicas=replicas, threads=threads, allow_drift=allow_drift)
    serve(ServeOptions.checked(options), host, port, address or os.environ.get("RAY_ADDRESS"))
