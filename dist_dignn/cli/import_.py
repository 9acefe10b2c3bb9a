from typing import Annotated, Any

from typer import Option

from dist_dignn.cli.options import given
from dist_dignn.errors import InputError

ONLY_ONCE = {
    "edges": "Put the parts of one edge table in a folder, and give the folder.",
    "nodes": "Join the tables into one. In a bipartite graph, give the table of one side.",
    "features": "Join the features into one file.",
    "edge_label": "Give one column, which may hold lists.",
    "edge_split": "Give one column.",
}
"""The options that people repeat although the last would silently win, each with what to do instead."""
PLACES = "schema", "out", "overwrite", "workers", "address"
"""These are no options of the importers."""


def _column(text: str, *names: str) -> Any:
    return Option(*names, metavar="COLUMN", help=text, rich_help_panel="Columns, by name or by number from 1")


def _rule(text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="What the files cannot tell")


def import_(
    out: Annotated[str, Option(metavar="GRAPH", help="The folder of the new graph store.")],
    edges: Annotated[
        list[str] | None, Option(metavar="FILE", help="CSV, TSV, a whitespace list, or Parquet; may be compressed.")
    ] = None,
    schema: Annotated[
        str | None, Option(metavar="FILE", help="In place of --edges: YAML that lists several tables and their keys.")
    ] = None,
    nodes: Annotated[list[str] | None, Option(metavar="FILE", help="A table of ids, labels and features.")] = None,
    features: Annotated[
        list[str] | None, Option(metavar="FILE", help=".npy, sparse .npz, a table, or JSON lists.")
    ] = None,
    directed: Annotated[bool, Option("--directed", help="Messages flow from source to target only.")] = False,
    bipartite: Annotated[
        bool | None,
        Option("--bipartite/--no-bipartite", help="Whether sources and targets are two kinds, each with its own ids."),
    ] = None,
    task: Annotated[
        str | None, Option(help="classification, multilabel or regression; by default it is inferred.")
    ] = None,
    text_model: Annotated[
        str | None, Option(metavar="NAME", help="A sentence-embedding model for free text, which is otherwise hashed.")
    ] = None,
    seed: Annotated[int | None, Option(help="Seeds the splits (default 0).")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a graph store that is already there.")] = False,
    workers: Annotated[int | None, Option(min=1, help="Read and sort the edges on so many Ray workers.")] = None,
    address: Annotated[str | None, Option(help="The Ray cluster for them, as HOST:PORT or auto.")] = None,
    id_: Annotated[str | None, _column("The nodes' ids.", "--id")] = None,
    graph_id: Annotated[str | None, _column("For a set of graphs: which one a node belongs to.")] = None,
    label: Annotated[list[str] | None, _column("What to predict; repeat it for several 0/1 labels.")] = None,
    split: Annotated[list[str] | None, _column("Holds train, val and test; repeat it for several splits.")] = None,
    exclude: Annotated[list[str] | None, _column("Do not use it as a feature; repeatable.")] = None,
    include: Annotated[list[str] | None, _column("Use it even if it seems an id or a leak; repeatable.")] = None,
    categorical: Annotated[list[str] | None, _column("Treat it as categorical; repeatable.")] = None,
    source: Annotated[str | None, _column("Where an edge starts.")] = None,
    target: Annotated[str | None, _column("Where an edge ends.")] = None,
    weight: Annotated[str | None, _column("The edges' weights.")] = None,
    edge_features: Annotated[
        list[str] | None, _column("An edge feature, such as a price or a type; repeatable.")
    ] = None,
    edge_label: Annotated[list[str] | None, _column("What `train --task edge` predicts.")] = None,
    edge_split: Annotated[list[str] | None, _column("Holds train, val and test, for each edge.")] = None,
    time: Annotated[str | None, _column("When an edge arose. Links and edges are split by it.")] = None,
    node_time: Annotated[str | None, _column("Split the nodes by it. Training does not see later edges.")] = None,
    node_side: Annotated[str | None, _rule("source or target: the side that the node table describes.")] = None,
    unknown_nodes: Annotated[str | None, _rule("error, drop or add, for ids that the node table lacks.")] = None,
    repeated_nodes: Annotated[str | None, _rule("error, first or last, for a node that is listed twice.")] = None,
    feature_rows: Annotated[str | None, _rule("table or ids: what the rows of a matrix follow.")] = None,
    missing: Annotated[list[str] | None, _rule("A value that counts as missing; repeatable.", metavar="VALUE")] = None,
    separator: Annotated[str | None, _rule("One character, ::, tab or whitespace.")] = None,
    header: Annotated[bool | None, _rule("Whether the first row names the columns.", "--header/--no-header")] = None,
    encoding: Annotated[str | None, _rule("The encoding of the text files, such as cp1251.")] = None,
    decimal: Annotated[str | None, _rule("The decimal mark: . or ,")] = None,
    date_format: Annotated[str | None, _rule("The format of dates, such as %d/%m/%Y.")] = None,
    match_case: Annotated[bool, _rule("Treat Red and red as two categories.", "--match-case")] = False,
) -> None:
    """Make a graph store of an edge table, with a node table and features if there are any; or of a schema."""
    values = given(**{name.rstrip("_"): value for name, value in locals().items() if name not in PLACES})
    for name in ONLY_ONCE.keys() & values.keys():
        if len(values[name]) > 1:
            option = name.replace("_", "-")
            raise InputError(f"--{option} takes one value, but got {' and '.join(values[name])}. {ONLY_ONCE[name]}")
        (values[name],) = values[name]
    from dist_dignn.graph.describe import import_summary
    from dist_dignn.ingest.importers import importer_for
    from dist_dignn.report.messages import messages_shown
    from dist_dignn.runtime.executors import open_executor
    from dist_dignn.storage import Location

    run = importer_for(schema, values)
    with messages_shown(), open_executor(workers, address) as executor:
        store, understood = run(Location.of(out), overwrite=overwrite, executor=executor)
    print(import_summary(store, understood))
