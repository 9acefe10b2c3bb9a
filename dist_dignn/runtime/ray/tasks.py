"""The parts of a long step as Ray tasks. Ray runs one again if its node is lost."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from typing import Any

import ray

from dist_dignn.errors import DistDignnError, TrainingError, first_line

log = logging.getLogger(__name__)
MAX_MESSAGES = 1000
AHEAD = 4
"""So many times the running tasks may be finished and wait for an earlier one."""


@contextmanager
def own_errors(step: str) -> Iterator[None]:
    """Raise what a task has raised, as one process would."""
    try:
        yield
    except ray.exceptions.RayError as error:
        cause: BaseException = error
        while isinstance(cause, ray.exceptions.RayError) and (inner := getattr(cause, "cause", cause.__cause__)):
            cause = inner
        if isinstance(cause, DistDignnError | OSError | MemoryError):
            raise cause from None
        raise TrainingError(f"{step} failed on Ray: {first_line(cause)}. See Ray's logs.") from error


def _with_warnings(function: Callable[[Any], Any], item: Any) -> tuple[Any, list[str]]:
    handler = BufferingHandler(MAX_MESSAGES)
    handler.setLevel(logging.WARNING)
    logger = logging.getLogger("dist_dignn")
    logger.addHandler(handler)
    try:
        return function(item), [record.getMessage() for record in handler.buffer]
    finally:
        logger.removeHandler(handler)


def task_map(
    step: str, function: Callable[[Any], Any], items: Iterable[Any], at_once: int, **resources: float
) -> Iterator[Any]:
    """Like the built-in ``map``. The arrays that ``function`` holds are sent once to each node, and shared there."""
    # Ray would not use the process of a task with a GPU again, though these leave it alone.
    task: Any = ray.remote(max_calls=0, **resources)(_with_warnings)  # type: ignore[call-overload]
    shared = ray.put(function)
    waiting = deque(items)
    started: deque[Any] = deque()
    try:
        with own_errors(step):
            while waiting or started:
                running = ray.wait(list(started), num_returns=len(started), timeout=0)[1] if started else []
                if waiting and len(running) < at_once and len(started) < AHEAD * at_once:
                    started.append(task.remote(shared, waiting.popleft()))
                elif started[0] in running:
                    ray.wait(running)
                else:
                    result, warnings = ray.get(started.popleft())
                    for warning in warnings:
                        log.warning("%s", warning)
                    yield result
    finally:
        for unwanted in started:
            ray.cancel(unwanted, force=True)
