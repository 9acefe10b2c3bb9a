"""What the first of torchrun's processes tells the others to do.

An order passes through an unauthenticated port. So it is JSON, and names its function from a fixed list.
"""

import json
from collections.abc import Collection
from functools import partial
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter

from dist_dignn.config import Plan
from dist_dignn.errors import TrainingError, first_line
from dist_dignn.job import Job, Work
from dist_dignn.spellings import HEADS, MODELS
from dist_dignn.training.selection import select
from dist_dignn.training.worker import run_worker

WORKS: dict[str, Any] = {work.__name__: work for work in (run_worker, select)}


class _Json(BaseModel):
    model_config = ConfigDict(extra="forbid")


class FindPath(_Json):
    """Say whether this path exists on your node."""

    config: Plan
    path: str


class RunWork(_Json):
    """Call ``WORKS[name](*arguments, job, ...)``."""

    name: str
    arguments: list[list[dict[str, Any]]]
    """Each is a list of changes to the plan."""
    job: Job

    @classmethod
    def of(cls, work: Work, job: Job) -> "RunWork":
        bound = partial(work)
        return cls(name=bound.func.__name__, arguments=list(bound.args), job=job)

    @property
    def config(self) -> Plan:
        return self.job.config

    @property
    def work(self) -> Work:
        return partial(WORKS[self.name], *self.arguments)


Order = FindPath | RunWork


def encode(order: Order) -> str:
    return json.dumps(order.model_dump(mode="json"))


def decode(text: str | bytes, own_classes: Collection[str]) -> Order:
    """``own_classes`` are in this process's own settings. An order cannot make it import another ``package:Class``."""
    remedy = "Give every node the same command and release, and keep torchrun's network private."
    try:
        order: Order = TypeAdapter(Order).validate_python(json.loads(text))
    except ValueError as error:
        raise TrainingError(f"The first worker's order cannot be read ({first_line(error)}). {remedy}") from error
    if isinstance(order, RunWork):
        if order.name not in WORKS:
            raise TrainingError(f"The first worker asks for the unknown function {order.name!r}. {remedy}")
        plans = [order.config, *(order.config.model_copy(update=each) for some in order.arguments for each in some)]
        for plan in plans:
            for name in (plan.model, plan.head, *plan.stages):
                if name not in (*MODELS, *HEADS, *own_classes):
                    raise TrainingError(f"The first worker asks for {name!r}, unlike this command. {remedy}")
    return order
