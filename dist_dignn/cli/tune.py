from collections import Counter
from typing import Annotated, Any

from typer import Option

from dist_dignn.cli.options import Graph, given
from dist_dignn.cli.run_options import print_result, with_run_options


@with_run_options
def tune(
    graph: Graph,
    arguments: dict[str, Any],
    trials: Annotated[int | None, Option(help="How many (default 20, or a grid's size).")] = None,
    time_budget: Annotated[str | None, Option(metavar="2h", help="Stop searching after this long.")] = None,
    space: Annotated[str | None, Option(metavar="FILE", help="A YAML file of the settings to vary.")] = None,
    max_concurrent: Annotated[int | None, Option(help="The most trials at once (default: what fits, up to 8).")] = None,
    grace_epochs: Annotated[int | None, Option(help="Stop no trial before this epoch (default at most 20).")] = None,
) -> None:
    """Search for the settings that are best on validation, then train them as a run in DIR.

    The first trial has the given settings. --workers, --threads and --gpus are for each trial.
    """
    from dist_dignn import api

    plan = given(trials=trials, time_budget=time_budget, max_concurrent=max_concurrent, grace_epochs=grace_epochs)
    result = api.tune(graph, space=space, **plan, **arguments)
    counts = ", ".join(f"{count} {status}" for status, count in Counter(t.status for t in result.trials).items())
    best = " ".join(f"{key}={result.best_config.get(key)}" for key in result.trials[0].config)
    print_result(result, trials=counts, best=best)
