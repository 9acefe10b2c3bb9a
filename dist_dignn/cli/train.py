from typing import Annotated, Any

import typer
from typer import Option

from dist_dignn.cli.options import Address, DataRoot, Gpus, Graph, Threads, Workers, given, print_facts
from dist_dignn.errors import InputError


def train(
    graph: Graph,
    out: Annotated[str, Option(metavar="DIR", help="A new or empty folder for the results and the model.")],
    model: Annotated[str | None, Option(help="dignn (the default, with the neural Laplacian) or dignn-rw.")] = None,
    epochs: Annotated[int | None, Option(help="The most epochs for each split.")] = None,
    splits: Annotated[int | None, Option(help="Train on the first N splits (default 1).")] = None,
    seed: Annotated[int | None, Option(help="Seeds the weights, dropout and sampling (default 0).")] = None,
    metric: Annotated[
        str | None, Option(help="What picks the best epoch: accuracy, roc_auc, pr_auc, micro_f1, rmse, ...")
    ] = None,
    inductive: Annotated[bool, Option("--inductive", help="Learn nothing that is tied to these nodes.")] = False,
    workers: Workers = None,
    threads: Threads = None,
    gpus: Gpus = None,
    address: Address = None,
    batch_size: Annotated[int | None, Option(help="Train by neighbor sampling, on this many seeds a step.")] = None,
    fanout: Annotated[
        str | None, Option(metavar="10,10", help="Neighbors to sample at each hop; -1 takes all.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in DIR, or start it if there is none.")] = False,
    experiment: Annotated[str | None, Option(metavar="NAME", help="The MLflow experiment.")] = None,
    config: Annotated[str | None, Option(metavar="FILE", help="A YAML file of settings.")] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting; repeatable.")
    ] = None,
    data_root: DataRoot = None,
) -> None:
    """Train a model on GRAPH, and record the run in DIR and in MLflow."""
    settings = _parse(overrides or []) | given(
        model=model,
        epochs=epochs,
        splits=splits,
        seed=seed,
        metric=metric,
        inductive=inductive or None,
        workers=workers,
        threads=threads,
        gpus=gpus,
        address=address,
        batch_size=batch_size,
        fanout=fanout,
        experiment=experiment,
        data_root=data_root,
    )
    if not out:
        raise typer.BadParameter("it is empty", param_hint="--out")
    from dist_dignn.config import Config

    Config.checked(settings)  # A typo is answered before PyTorch is loaded.
    from dist_dignn import api

    result = api.train(graph, out=out, config=config, resume=resume, **settings)
    spread = f" ± {result.test_std:.4f} over {len(result.runs)} splits" if len(result.runs) > 1 else ""
    print_facts(
        {
            f"val {result.metric}": "none" if result.val is None else f"{result.val:.4f}",
            f"test {result.metric}": "none" if result.test is None else f"{result.test:.4f}{spread}",
            "best epoch": ", ".join(str(run.best_epoch) for run in result.runs),
            "step": f"{1000 * result.seconds_per_step:.1f} ms",
            "results": result.out,
            "MLflow run": str(result.mlflow_run_id),
        }
    )


def _parse(overrides: list[str]) -> dict[str, Any]:
    settings = {}
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, as in --set mu=2.5, but it got {override!r}.")
        settings[key.strip().replace("-", "_")] = None if value.strip() == "null" else value.strip()
    return settings
