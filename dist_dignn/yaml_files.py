"""Reading a YAML file of settings: a config, a preset or a search space."""

from pathlib import Path
from typing import Any

import yaml

from dist_dignn.errors import InputError, first_line


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML would silently keep the last of two equal keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_config(path: Path, kind: str = "config") -> dict[str, Any]:
    form = "It should be YAML, with a `key: value` line for each setting."
    try:
        values = yaml.load(path.read_bytes(), _UniqueKeyLoader)
    except OSError as error:
        raise InputError(f"Cannot read the {kind} file {path}: {error.strerror}. Check the path.") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: {error.problem}. {form}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {first_line(error)}. {form} Save it as UTF-8.") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no settings. {form}")
    return values
