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


def given(**options: Any) -> dict[str, Any]:
    """The options that were typed. The others have their defaults in one place, which is not the command line."""
    return {name: value for name, value in options.items() if value is not None}


def print_facts(facts: dict[str, str]) -> None:
    width = max(map(len, facts))
    for name, fact in facts.items():
        print(f"{name:<{width}}  {fact}")
