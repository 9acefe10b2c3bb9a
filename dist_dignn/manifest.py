"""The versioned JSON file that describes a stored thing. It is written last, so its presence means "whole"."""

import json
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict

from dist_dignn.errors import DamagedError, InputError, first_line
from dist_dignn.migrations.manifests import upgraded
from dist_dignn.storage import Location


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    KIND: ClassVar[str]
    VERSION: ClassVar[int]
    FILE: ClassVar[str]
    REMEDY: ClassVar[str]
    """What to do about a damaged one."""

    def write(self, folder: Location) -> None:
        content = {"format": f"dist-dignn {self.KIND}", "version": self.VERSION, **self.model_dump(mode="json")}
        (folder / self.FILE).write_bytes(json.dumps(content, indent=1).encode() + b"\n")

    @classmethod
    def is_in(cls, folder: Location) -> bool:
        return (folder / cls.FILE).is_file()

    @classmethod
    def read(cls, folder: Location) -> Self:
        try:
            content = json.loads((folder / cls.FILE).read_bytes())
            if content["format"] != f"dist-dignn {cls.KIND}":
                raise ValueError(f"its format is {content['format']!r}")
            if content["version"] <= cls.VERSION:
                return cls.model_validate(upgraded(cls.KIND, content))
        except InputError:  # The folder cannot be used, which is no damage.
            raise
        except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
            raise cls.damaged(folder, f"{cls.FILE} cannot be read: {first_line(error)}") from error
        raise InputError(
            f"The {cls.KIND} {folder} has format version {content['version']}, which is newer than this release reads "
            f"({cls.VERSION}). Upgrade dist-dignn."
        )

    @classmethod
    def damaged(cls, folder: Location, cause: str) -> DamagedError:
        return DamagedError(f"The {cls.KIND} {folder} is damaged ({cause}). {cls.REMEDY}")
