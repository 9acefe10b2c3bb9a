from typing import Annotated

from typer import Argument, Option

from dist_dignn.cli.options import DataRoot, given
from dist_dignn.cli.predict import AllowDrift


def explain(
    model: Annotated[str, Argument(metavar="DIR", help="A run's folder, or a runs:/ or models:/ address.")],
    node: Annotated[str, Option("--id", metavar="NODE", help="The node whose score is explained.")],
    node_type: Annotated[
        str | None,
        Option("--type", metavar="TYPE", help="The node's type, where there are several; by default the labelled one."),
    ] = None,
    at: Annotated[str | None, Option(metavar="TIME", help="Of a forecast; by default the node's last.")] = None,
    graph: Annotated[
        str | None, Option("--graph", metavar="GRAPH", help="Another graph than the one that was trained on.")
    ] = None,
    out: Annotated[str | None, Option(metavar="FILE", help="Write to a .html, .svg, .csv or .parquet file.")] = None,
    class_name: Annotated[
        str | None,
        Option("--class", metavar="CLASS", help="The class to explain; by default the rare or predicted one."),
    ] = None,
    top: Annotated[int, Option(help="How many nodes, edges and columns to list.")] = 10,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE.")] = False,
    allow_drift: AllowDrift = False,
    data_root: DataRoot = None,
) -> None:
    """Name the nodes, edges and columns that moved a node's score."""
    from dist_dignn import api

    options = given(out=out, node_type=node_type, class_name=class_name, allow_drift=allow_drift, data_root=data_root)
    causes = api.load(model).explain(node, graph, at=at, top=top, overwrite=overwrite, **options)
    print(f"{'kind':<10}{'effect':>10}  {'hops':>4}  cause")
    for row in causes.to_pylist():
        cause = row["cause"] if row["cause"].isprintable() else repr(row["cause"])
        print(f"{row['kind']:<10}{row['effect']:>+10.3g}  {row['hops'] or '':>4}  {cause}")
