"""From a model's name to its ``ModelSpec``."""

from importlib import import_module

from dist_dignn.models import custom
from dist_dignn.models.spec import ModelSpec
from dist_dignn.spellings import MODELS


def find_spec(model: str) -> ModelSpec:
    """A name that is not ours is the address of a user's class."""
    return import_module(MODELS[model]).SPEC if model in MODELS else custom.SPEC


def model_settings() -> set[str]:
    """The settings that only some models take."""
    return {setting for model in MODELS for setting in find_spec(model).settings}
