"""The folder that ``--out`` names: what may be started in it, and what resumed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock, Timeout

from dist_dignn.config import PLACEMENT, Plan
from dist_dignn.errors import InputError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.manifest import Manifest
from dist_dignn.storage import Location
from dist_dignn.tasks.registry import task_of
from dist_dignn.training.checkpoint import CHECKPOINTS, saved_progress
from dist_dignn.training.lease import leased
from dist_dignn.training.result import RESULT_FILE

LENGTH = frozenset({"epochs", "patience"})


def changed_settings(before: Plan, now: Plan) -> list[str]:
    """Those that decide what is learned, and differ."""
    free = PLACEMENT - {"preset"}
    return [key for key, value in now if key not in free and value != getattr(before, key)]


class RunInfo(Manifest):
    KIND = "run"
    VERSION = 5
    FILE = "run.json"
    REMEDY = "Start again with another --out."

    version: int = VERSION
    config: Plan
    graph: str
    fingerprint: str
    mlflow_run_id: str

    def changes(self, config: Plan) -> list[str]:
        return changed_settings(self.config, config)

    def check_resumable(self, out: Location, config: Plan, graph: GraphInfo) -> None:
        remedy = "Repeat the run's own graph and settings, or choose another --out."
        if task_of(graph).identity(self.config) != self.fingerprint:
            other = "other content under that name" if graph.name == self.graph else graph.name
            raise InputError(f"The run in {out} was started on the graph {self.graph}, but this is {other}. {remedy}")
        reached = saved_progress(out)
        if reached is None and (out / RESULT_FILE).is_file() and self.changes(config):
            raise InputError(
                f"The run in {out} has finished and has no checkpoint to go on from. Choose another --out."
            )
        # Several splits must all have had the same length, so only that of a single one can change.
        least = 0 if reached is None else reached.epoch + (not reached.evaluated)
        free = LENGTH if config.splits == self.config.splits == 1 and config.epochs >= least else frozenset()
        free -= {"epochs"} if config.schedule == "cosine" else set()  # They set every step's rate.
        if changed := [key for key in self.changes(config) if key not in free]:
            was = ", ".join(f"{key}={getattr(self.config, key)} (now {getattr(config, key)})" for key in changed)
            raise InputError(f"The run in {out} was started with {was}. {remedy}")


def check_out(out: Location, resume: bool) -> RunInfo | None:
    """The run to resume, if there is one. Refuses a folder in which something would be overwritten."""
    if RunInfo.is_in(out):
        if resume:
            return RunInfo.read(out)
        raise InputError(f"{out} already holds a run. Pass --resume to continue it, or choose another --out.")
    # Ray Train marks its folder as it starts, before the run is under way.
    if out.is_file() or any(
        child.name != CHECKPOINTS or child.holds_other_than(".") for child in out.children() if child.name[0] != "."
    ):
        raise InputError(f"{out} exists and is not an empty folder. Choose another --out.")
    out.check_writable()
    return None


@contextmanager
def exclusive(out: Location) -> Iterator[None]:
    """Keep a second driver out. A lock ends with this process, however that ends, and a lease soon after it."""
    busy = InputError(f"Another run is using {out} right now. Wait for it, or choose another --out.")
    with ExitStack() as stack:
        if out.is_local:
            try:
                stack.enter_context(FileLock((out / ".lock").uri).acquire(timeout=0))
            except Timeout:
                raise busy from None
        elif not stack.enter_context(leased(out)):
            raise busy
        yield
