"""The ``dist-dignn`` command. Each module is one subcommand, and imports what is heavy only when it runs."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from dist_dignn import __version__
from dist_dignn.allocation import HUGE_PAGES, collect_fully_less_often
from dist_dignn.cli import explain, generate, import_, info, partition, predict, report, schema, serve, train, tune, ui
from dist_dignn.errors import DistDignnError, first_line
from dist_dignn.platforms import unsupported
from dist_dignn.runtime.signals import exit_on_sigterm

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("import")(import_.import_)
for command in (
    schema.schema,
    train.train,
    tune.tune,
    predict.predict,
    explain.explain,
    serve.serve,
    report.report,
    ui.ui,
    generate.generate,
    info.info,
    partition.partition,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"dist-dignn {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """Train implicit graph neural networks on graphs split across a Ray cluster."""


def main() -> None:
    os.environ.setdefault(*HUGE_PAGES)
    collect_fully_less_often()
    atexit.register(gc.freeze)  # Python would search all that PyTorch and MLflow hold for cycles, just to end.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A job's log may be plain ASCII.
    try:
        if reason := unsupported():
            raise DistDignnError(reason)
        with exit_on_sigterm():
            app(prog_name="dist-dignn")
    except (DistDignnError, OSError, MemoryError) as error:
        if os.environ.get("DIST_DIGNN_DEBUG"):
            raise
        print(f"Error: {_explain(error)}", file=sys.stderr)
        sys.exit(1)


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"Out of memory ({first_line(error)}). Use a larger machine, or more of them."
    if isinstance(error, OSError):
        return f"{first_line(error)}. Check the path, the permissions and the free space."
    return str(error)
