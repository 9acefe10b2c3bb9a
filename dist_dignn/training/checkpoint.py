"""Checkpoints. Each is a folder of its own whose manifest is written last, so a kill can only cost the newest."""

import re
from dataclasses import dataclass

from torch import Tensor

from dist_dignn.errors import DamagedError
from dist_dignn.manifest import Manifest
from dist_dignn.parallel import Group
from dist_dignn.storage import Location
from dist_dignn.training.job import Caution, Reporter
from dist_dignn.training.progress import Progress
from dist_dignn.training.tensor_files import load_tensors, save_tensors

CHECKPOINTS = "checkpoints"


class CheckpointInfo(Manifest):
    KIND, VERSION, FILE = "checkpoint", 1, "checkpoint.json"
    REMEDY = "Delete that folder to resume from before it."

    progress: Progress
    files: dict[str, str]


@dataclass(frozen=True)
class Restored:
    progress: Progress
    tensors: dict[str, Tensor]


class Checkpoints:
    """Any number of workers can restore what any other number saved. The latest two are kept."""

    def __init__(self, out: Location, ids: Tensor, group: Group, reporter: Reporter) -> None:
        self._folder, self._ids, self._group, self._reporter = out / CHECKPOINTS, ids, group, reporter
        # The first worker's view counts, since a network file system may show the others an older one.
        self._found = group.gather([(number, CheckpointInfo.is_in(self._path(number))) for number in self._numbers()])[
            0
        ]
        self._next = 1 + max((number for number, _ in self._found), default=0)
        self._previous: int | None = None

    def _path(self, number: int) -> Location:
        return self._folder / f"{number:06d}"

    def _numbers(self) -> list[int]:
        return sorted(int(child.name) for child in self._folder.children() if re.fullmatch(r"\d{6,}", child.name))

    def restore(self) -> Restored | None:
        """The newest checkpoint that is whole, or nothing if none was ever completed."""
        complete = [number for number, has_manifest in self._found if has_manifest]
        for number in reversed(complete):
            try:
                info = CheckpointInfo.read(self._path(number))
                tensors = load_tensors(self._path(number), info.files, self._ids, CheckpointInfo)
            except DamagedError:
                # Every worker checks every file, so all of them come here together.
                if number == complete[0]:
                    raise
                self._reporter.report(Caution(f"The checkpoint {self._path(number)} is damaged; using the one before."))
                continue
            self._previous = number
            return Restored(info.progress, tensors)
        return None

    def save(self, progress: Progress, tensors: dict[str, Tensor]) -> None:
        folder = self._path(self._next)
        files = save_tensors(folder, tensors, self._ids, self._group)
        if self._group.rank == 0:
            CheckpointInfo(progress=progress, files=files).write(folder)
            for number in set(self._numbers()) - {self._previous, self._next}:
                # The manifest goes first, so that a half-deleted checkpoint is not taken for a damaged one.
                (self._path(number) / CheckpointInfo.FILE).remove()
                self._path(number).remove()
        self._group.gather(None)
        self._previous, self._next = self._next, self._next + 1
        self._reporter.saved(folder)
