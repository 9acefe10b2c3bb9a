"""The options that ``train`` and ``tune`` share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Option

from dist_dignn.cli.options import Address, DataRoot, Gpus, Threads, Workers, given, print_facts
from dist_dignn.errors import InputError
from dist_dignn.spellings import MODELS


def _arguments(
    out: Annotated[str, Option(metavar="DIR", help="A new or empty folder for the results and the model.")],
    task: Annotated[
        str | None, Option(help="link: which pairs are joined. edge: the edges' label. Else the nodes' or graphs'.")
    ] = None,
    relation: Annotated[str | None, Option(metavar="NAME", help="With several, the one to predict links of.")] = None,
    model: Annotated[str | None, Option(help=f"{', '.join(sorted(MODELS))}, or package:Class.")] = None,
    init: Annotated[str | None, Option(metavar="RUN", help="Start from the model of this earlier run.")] = None,
    epochs: Annotated[int | None, Option(help="The most epochs for each split.")] = None,
    splits: Annotated[int | None, Option(help="Train on the first N splits (default 1).")] = None,
    seed: Annotated[int | None, Option(help="Seeds the weights, dropout and sampling (default 0).")] = None,
    metric: Annotated[str | None, Option(help="What picks the best: accuracy, roc_auc, micro_f1, rmse, ...")] = None,
    inductive: Annotated[bool, Option("--inductive", help="Learn nothing that is tied to these nodes.")] = False,
    workers: Workers = None,
    threads: Threads = None,
    gpus: Gpus = None,
    address: Address = None,
    batch_size: Annotated[
        int | None, Option(help="Train on batches of so many training nodes, graphs or edges.")
    ] = None,
    fanout: Annotated[str | None, Option(metavar="10,10", help="Neighbors to sample at each hop; -1 is all.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue what is in DIR, or start if it is empty.")] = False,
    experiment: Annotated[str | None, Option(metavar="NAME", help="The MLflow experiment.")] = None,
    run_name: Annotated[str | None, Option(metavar="NAME", help="The MLflow run (default: DIR's name).")] = None,
    tags: Annotated[list[str] | None, Option("--tag", metavar="KEY=VALUE", help="For MLflow; repeatable.")] = None,
    registered_model: Annotated[
        str | None, Option("--register", metavar="NAME", help="Register the model in MLflow.")
    ] = None,
    config: Annotated[str | None, Option(metavar="FILE", help="A YAML file of settings.")] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting; repeatable.")
    ] = None,
    data_root: DataRoot = None,
) -> dict[str, Any]:
    """The keywords for ``api.train``."""
    special = ("out", "config", "resume", "overrides", "tags", "inductive")
    named = {name: value for name, value in locals().items() if name not in (*special, "special")}
    if not out:
        raise typer.BadParameter("it is empty", param_hint="--out")
    pairs = _pairs(overrides, "--set", "mu=2.5")
    settings: dict[str, Any] = {
        key.replace("-", "_"): None if value == "null" else value for key, value in pairs.items()
    }
    settings |= given(**named, inductive=inductive or None, tags=_pairs(tags, "--tag", "team=risk") or None)
    from dist_dignn.config import Request

    Request.of(settings)  # A typo is answered before PyTorch is loaded.
    return {"out": out, "config": config, "resume": resume, **settings}


def _pairs(texts: list[str] | None, option: str, example: str) -> dict[str, str]:
    if bad := [text for text in texts or () if "=" not in text]:
        raise InputError(f"{option} takes KEY=VALUE, as in {option} {example}, but it got {bad[0]!r}.")
    return {key.strip(): value.strip() for key, _, value in (text.partition("=") for text in texts or ())}


def with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees the shared options in place of the command's ``arguments``, which gets what they say."""
    shared = inspect.signature(_arguments).parameters
    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "arguments"]

    @functools.wraps(command)
    def run(**options: Any) -> None:
        command(arguments=_arguments(**{name: options.pop(name) for name in shared}), **options)

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def print_result(result: Any, **more: str) -> None:
    from dist_dignn.pairs.config import LIST_METRICS

    spread = f" ± {result.test_std:.4f} over {len(result.runs)} splits" if result.test and len(result.runs) > 1 else ""
    if theirs := result.test_selected:
        more["test-selected"] = (
            f"{theirs.each_fold:.4f} as in DIGNN, {theirs.fold_mean:.4f} as in GIND (both optimistic)"
        )
    if (alone := result.features_alone) and alone.test is not None:
        more["MLP alone"] = f"{alone.test:.4f} on the first split's test set, from a short run without the edges"
    print_facts(
        {
            f"val {result.metric}": _figure(result.val),
            f"test {result.metric}": "none" if result.test is None else f"{result.test:.4f}{spread}",
            "best epoch": ", ".join(str(run.best_epoch) for run in result.runs),
            "step": f"{1000 * result.seconds_per_step:.1f} ms",
            **more,
            "results": result.out,
            "MLflow run": str(result.mlflow_run_id),
        }
    )
    tested = result.scores.get("model", {})
    _print_scores("test", result.scores, [metric for metric in tested if metric not in LIST_METRICS])
    _print_scores("test, as lists", result.scores, [metric for metric in tested if metric in LIST_METRICS])
    if result.scorers:
        rows = {
            name: [_figure(own.val), _figure(own.test), f"{own.weight:.2f}"] for name, own in result.scorers.items()
        }
        _print_table({"alone": ["val", "test", "weight in the blend"], **rows})


def _print_scores(title: str, scores: dict[str, dict[str, float]], metrics: list[str]) -> None:
    """A row for each method that has any of the ``metrics``."""
    rows = {
        method.replace("_", " "): [_figure(own.get(metric)) for metric in metrics]
        for method, own in scores.items()
        if own.keys() & metrics
    }
    if rows:
        _print_table({title: metrics, **rows})


def _figure(score: float | None) -> str:
    return "none" if score is None else f"{score:.4f}"


def _print_table(rows: dict[str, list[str]]) -> None:
    print()
    print_facts({name: "".join(f"{cell:<13}" for cell in row).rstrip() for name, row in rows.items()})
