from typing import Annotated

from typer import Argument, Option

from dist_dignn.cli.options import Address, DataRoot, Gpus, Threads, Workers, given, print_facts


def predict(
    model: Annotated[str, Argument(metavar="DIR", help="A run's folder, or a runs:/ or models:/ address of MLflow.")],
    out: Annotated[str, Option(metavar="FILE", help="A .parquet, .csv or .tsv file.")],
    graph: Annotated[
        str | None, Option("--graph", metavar="GRAPH", help="Another graph than the one that was trained on.")
    ] = None,
    embeddings: Annotated[bool, Option("--embeddings", help="Add the implicit layer's output.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE even if it holds no predictions.")] = False,
    workers: Workers = None,
    threads: Threads = None,
    gpus: Gpus = None,
    address: Address = None,
    data_root: DataRoot = None,
) -> None:
    """Predict for every node with the model in DIR, and score the nodes that have labels."""
    from dist_dignn import api

    placement = given(workers=workers, threads=threads, gpus=gpus, address=address, data_root=data_root)
    scores = api.load(model).write(out, graph, embeddings=embeddings, overwrite=overwrite, **placement)
    print_facts({**{name.replace("_", " ", 1): f"{score:.4f}" for name, score in scores.items()}, "predictions": out})
