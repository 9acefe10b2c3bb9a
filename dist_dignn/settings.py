"""Validated, keyword-only settings whose errors name the nearest valid key or the range."""

from collections.abc import Mapping
from typing import Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError

from dist_dignn.errors import InputError, suggest


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            raise InputError("\n".join(dict.fromkeys(map(cls._explain, error.errors())))) from None

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        message = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            return f"{message}."
        key = problem["loc"][0]
        given = problem["input"]
        if key not in cls.model_fields:
            return f"Unknown setting {key!r}. {suggest(key, cls.model_fields)}"
        if problem["type"] == "literal_error":
            return f"Unknown {key} {given!r}. {suggest(given, _choices(cls.model_fields[key].annotation))}"
        if message.startswith("Unknown "):
            return message
        return f"{key} is {given!r}, but it {message.removeprefix('Input ')}."


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]
