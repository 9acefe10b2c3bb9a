"""What several subcommands share."""

from typing import Annotated, Any

import typer

Graph = Annotated[
    str,
    typer.Argument(
        metavar="GRAPH", help="A data set's name (cornell5, cora, ...), a graph store, or a .mat or .npz file."
    ),
]
DataRoot = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="A PyG root that holds the named data sets; else DIST_DIGNN_DATA."),
]
Workers = Annotated[int | None, typer.Option(help="Parts and processes (default 1, which starts no Ray).")]
Threads = Annotated[int | None, typer.Option(help="Threads for each worker (default: an even share).")]
Gpus = Annotated[float | None, typer.Option(help="GPUs for each worker, 0 to 1 (default: 1 if there are enough).")]
Address = Annotated[str | None, typer.Option(metavar="RAY", help="The cluster to join; else RAY_ADDRESS.")]


def given(**options: Any) -> dict[str, Any]:
    """The options that were typed. The others have their defaults in one place, which is not the command line."""
    return {name: value for name, value in options.items() if value is not None}


def print_facts(facts: dict[str, str]) -> None:
    from dist_dignn.graph.describe import as_lines

    print(as_lines(facts))
