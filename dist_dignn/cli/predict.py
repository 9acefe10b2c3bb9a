from typing import Annotated

from typer import Argument, Option

from dist_dignn.cli.options import Address, DataRoot, Gpus, Threads, Workers, given, print_facts

AllowDrift = Annotated[bool, Option("--allow-drift", help="Accept a column that seems to have another unit.")]


def predict(
    model: Annotated[str, Argument(metavar="DIR", help="A run's folder, or a runs:/ or models:/ address of MLflow.")],
    out: Annotated[str, Option(metavar="FILE", help="A .parquet, .csv or .tsv file, or a folder/ for parts.")],
    graph: Annotated[
        str | None, Option("--graph", metavar="GRAPH", help="Another graph than the one that was trained on.")
    ] = None,
    examples: Annotated[str | None, Option(metavar="FILE", help="With a schema, the keys and times to score.")] = None,
    at: Annotated[str | None, Option(metavar="TIME", help="For a forecast, score every entity as of then.")] = None,
    pairs: Annotated[str | None, Option(metavar="FILE", help="A table of sources and targets to score.")] = None,
    source: Annotated[str | None, Option(metavar="COLUMN", help="Where a pair starts.")] = None,
    target: Annotated[str | None, Option(metavar="COLUMN", help="Where a pair ends.")] = None,
    top_k: Annotated[int | None, Option(metavar="K", help="List the K likeliest new links of each node.")] = None,
    nodes: Annotated[str | None, Option(metavar="FILE", help="The ids that get such a list.")] = None,
    id_column: Annotated[str | None, Option("--id", metavar="COLUMN", help="The ids' column in --nodes.")] = None,
    node_type: Annotated[
        str | None, Option("--type", metavar="TYPE", help="Of several node types, the nodes' or the sources'.")
    ] = None,
    threshold: Annotated[float | None, Option(metavar="P", help="Flag from this probability on.")] = None,
    precision: Annotated[float | None, Option(metavar="P", help="Flag with this precision in validation.")] = None,
    recall: Annotated[float | None, Option(metavar="R", help="Flag with this recall in validation.")] = None,
    flag: Annotated[int | None, Option(metavar="N", help="Flag the N likeliest.")] = None,
    class_name: Annotated[str | None, Option("--class", metavar="CLASS", help="What is flagged.")] = None,
    unlabelled: Annotated[bool, Option("--unlabelled", help="List only the nodes that have no label.")] = False,
    embeddings: Annotated[bool, Option("--embeddings", help="Add each embedding that the head is given.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE even if it holds no predictions.")] = False,
    allow_drift: AllowDrift = False,
    workers: Workers = None,
    threads: Threads = None,
    gpus: Gpus = None,
    address: Address = None,
    data_root: DataRoot = None,
) -> None:
    """Predict with the model in DIR: for every node or edge, for given pairs, or each node's best new links."""
    from dist_dignn import api

    placement = given(workers=workers, threads=threads, gpus=gpus, address=address, data_root=data_root)
    query = given(embeddings=embeddings, pairs=pairs, source=source, target=target, top_k=top_k, nodes=nodes)
    query |= given(threshold=threshold, precision=precision, recall=recall, flag=flag, class_name=class_name)
    query |= given(examples=examples, at=at, node_type=node_type, id_column=id_column, allow_drift=allow_drift)
    scores = api.load(model).write(out, graph, overwrite=overwrite, unlabelled=unlabelled, **query, **placement)
    shown = {name: f"{score:,}" if isinstance(score, int) else f"{score:.4f}" for name, score in scores.items()}
    print_facts({name.replace("_", " ", 1): score for name, score in shown.items()} | {"predictions": out})
