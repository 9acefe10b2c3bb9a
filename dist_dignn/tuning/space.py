"""Which settings a sweep varies, and over what."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel

from dist_dignn.config import PLACEMENT, Plan
from dist_dignn.errors import InputError, suggest
from dist_dignn.graph.info import GraphInfo
from dist_dignn.tasks.registry import task_of

FORMS = ("choice", "grid", "uniform", "log_uniform")
NOT_SEARCHED = PLACEMENT | {"task", "metric", "splits", "seed", "inductive", "undirected", "sampler"}
"""These say where and how trials are compared, so all trials must share them."""


class Dimension(BaseModel):
    form: Literal["choice", "grid", "uniform", "log_uniform"]
    values: list[Any]
    """The choices, or the two ends of the range."""

    @property
    def listed(self) -> bool:
        """Whether ``values`` are the choices, and not a range."""
        return self.form in ("choice", "grid")

    def __str__(self) -> str:
        if self.listed:
            return ("each of " if self.form == "grid" else "") + ", ".join(map(str, self.values))
        return f"{self.values[0]:g} to {self.values[1]:g}" + (" (log)" if self.form == "log_uniform" else "")


Space = dict[str, Dimension]


def default_space(config: Plan, graph: GraphInfo, choose_encoder: bool) -> Space:
    spec = task_of(graph).spec(config.model)
    described: dict[str, Any] = {
        "hidden": [16, 32, 64, 128],
        **spec.search_space(config),
        "lr": {"log_uniform": [0.001, 0.03]},
        "dropout": {"uniform": [0, 0.75]},
        "weight_decay": [0, 1e-5, 1e-4, 1e-3],
    }
    if not config.embeddings:
        del described["dropout"]
    choose_encoder &= "neighbors" in spec.encoders and config.embeddings and not graph.graphs
    encoders = ["neighbors", "mlp"] + ["linkx", "table"] * (not config.inductive)
    described |= {"encoder": ["neighbors", "table"] if config.label_inputs else encoders} if choose_encoder else {}
    return parse_space(described, config, "The default space")


def parse_space(described: Mapping[str, Any], config: Plan, source: str) -> Space:
    """A list is a choice, a single value is fixed, and a mapping names its form, as in ``{uniform: [0, 0.5]}``."""
    space = {}
    for key, entry in described.items():
        try:
            space[key] = _dimension(key, entry, config)
        except InputError as error:
            raise InputError(f"{source}, {key}: {error}") from None
    if not space:
        raise InputError(f"{source} has no settings to vary. Add some, as in `hidden: [32, 64]`.")
    return space


def _dimension(key: str, entry: Any, config: Plan) -> Dimension:
    if key in NOT_SEARCHED:
        raise InputError("All trials must share this setting. Give it on the command line instead.")
    if not isinstance(entry, Mapping):
        entry = {"choice": entry if isinstance(entry, list) else [entry]}
    form = ", ".join(map(str, entry)).replace("-", "_")
    if form not in FORMS:
        raise InputError(f"Unknown form {form!r}. {suggest(form, FORMS)}")
    (values,) = entry.values()
    if not isinstance(values, list) or not values:
        raise InputError(f"{form} takes a list of values, as in {{{form}: [1, 2]}}.")
    values = [Plan.checked({**config.model_dump(), key: value}).model_dump(mode="json")[key] for value in values]
    if form in ("choice", "grid"):
        values = [value for place, value in enumerate(values) if value not in values[:place]]
    elif len(values) != 2 or not all(type(value) in (int, float) for value in values) or values[0] >= values[1]:
        raise InputError(f"{form} takes the low and the high end of a range of numbers.")
    elif form == "log_uniform" and values[0] <= 0:
        raise InputError("A logarithmic range must start above 0. To try 0 too, list the values.")
    return Dimension.model_validate({"form": form, "values": values})


def grid_size(space: Space) -> int:
    """0 if there is no grid."""
    sizes = [len(dimension.values) for dimension in space.values() if dimension.form == "grid"]
    return math.prod(sizes) if sizes else 0


def grid_point(space: Space, number: int) -> dict[str, Any]:
    """The points come in order, and then again from the first."""
    grids = {key: dimension.values for key, dimension in space.items() if dimension.form == "grid"}
    points = itertools.islice(itertools.product(*grids.values()), number % (grid_size(space) or 1), None)
    return dict(zip(grids, next(points), strict=True))


def distinct_points(space: Space) -> float:
    """Infinite if any setting has a range."""
    return math.prod(len(d.values) if d.listed else math.inf for d in space.values())
