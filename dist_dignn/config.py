"""What the user asks for (a ``Request``), and what a run is trained with (a ``Plan``).

Users type settings flat, as in ``--set mu=0.3``. Each is defined in the ``config.py`` beside the component that reads
it. ``planning/plan.py`` turns a request into a plan.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from dist_dignn.loaders.config import LoaderConfig
from dist_dignn.models.config import ModelConfig
from dist_dignn.pairs.config import LinkConfig, PairConfig
from dist_dignn.report.config import MlflowConfig
from dist_dignn.runtime.config import RuntimeConfig
from dist_dignn.spellings import is_address
from dist_dignn.stages.config import StageConfig
from dist_dignn.tasks.config import TaskConfig
from dist_dignn.training.config import LoopConfig, OptimizerConfig

PLACEMENT = frozenset({*RuntimeConfig.model_fields, *MlflowConfig.model_fields, "backend", "preset"})
"""The settings that do not decide what is learned, and so may change when a run is resumed."""
FREE_TEXT = frozenset({*MlflowConfig.model_fields, "address", "data_root", "relation", "init"})
"""The settings for which ``auto`` is a value like any other."""
CAN_BE_OFF = frozenset({"batch_size", "clip_norm"})
"""The settings for which ``None`` turns off what a preset or the task would turn on."""


class Plan(
    MlflowConfig,
    RuntimeConfig,
    LoopConfig,
    OptimizerConfig,
    LoaderConfig,
    LinkConfig,
    PairConfig,
    StageConfig,
    ModelConfig,
    TaskConfig,
):
    """Every setting of a run, with all that depends on the graph decided. It is stored with the run and the model.

    Its meaning lies in its values alone: nothing depends on which of them were typed.
    """

    preset: str | None = None

    @property
    def addresses(self) -> list[str]:
        """Those of the user's own classes, which every worker imports."""
        return [name for name in (self.model, self.head, *self.stages) if is_address(name)]


@dataclass(frozen=True)
class Request:
    """The settings that are asked for. Any other one is left to planning, as is one that is given as ``auto``.

    Attributes:
        typed: The user's own values. A value that cannot work is refused.
        suggested: The values of a preset, a task or a model. A value that cannot work is dropped.
    """

    typed: Mapping[str, Any] = field(default_factory=dict)
    suggested: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Mapping[str, Any], file: str | os.PathLike[str] | None = None) -> Self:
        """Validate the ``given`` settings, which win over those of a YAML ``file``."""
        from_file = read_settings(Path(file)) if file else {}
        values = {**from_file, **given}
        if isinstance(from_file.get("tags"), Mapping) and isinstance(given.get("tags"), Mapping):
            values["tags"] = {**from_file["tags"], **given["tags"]}
        values = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in values.items()}
        values = {key: value for key, value in values.items() if not _is_left_open(key, value)}
        checked = Plan.checked(values)
        return cls({key: getattr(checked, key) for key in values})

    def __contains__(self, key: str) -> bool:
        return key in self.typed or key in self.suggested

    def __getitem__(self, key: str) -> Any:
        """The typed value; or else the suggested one; or else the default of the setting's class."""
        return self.typed.get(key, self.suggested.get(key, Plan.model_fields[key].default))

    def suggest(self, values: Mapping[str, Any]) -> Self:
        """With more suggestions, which count only for the settings that are still open."""
        return replace(self, suggested={**values, **self.suggested})

    def without(self, keys: Iterable[str]) -> Self:
        """With these suggestions dropped."""
        return replace(self, suggested={key: self.suggested[key] for key in self.suggested.keys() - set(keys)})

    @property
    def asks_for_neighbors(self) -> bool:
        """Whether the user has chosen neighbor sampling, by its name or by a fanout."""
        named = "sampler" in self.typed or "fanout" in self.typed
        return bool(self["batch_size"]) and named and self["sampler"] == "neighbors"

    def as_plan(self) -> Plan:
        """With the default of its class for each setting that is still open."""
        return Plan.checked({**self.suggested, **self.typed})


def _is_left_open(key: str, value: Any) -> bool:
    if key not in Plan.model_fields:
        return False
    if value is None:
        return key not in CAN_BE_OFF and Plan.model_fields[key].default is None
    return isinstance(value, str) and value.strip().lower() == "auto" and key not in FREE_TEXT


def read_settings(file: Any) -> dict[str, Any]:
    from dist_dignn.yaml_files import read_config  # Here, since ``benchmarks.gpu`` runs without PyYAML.

    return read_config(file)
