"""Checkpoints. Each is a folder of its own whose manifest is written last, so a kill can only cost the newest."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from dist_dignn.distributed import Group
from dist_dignn.errors import DamagedError, TrainingError
from dist_dignn.job import Reporter, SilentListener, WarningEvent
from dist_dignn.manifest import Manifest
from dist_dignn.migrations.tensors import upgraded_checkpoint
from dist_dignn.prediction.tensor_files import load_tensors, save_tensors
from dist_dignn.storage import Location
from dist_dignn.training.lease import holders
from dist_dignn.training.progress import Progress

CHECKPOINTS = "checkpoints"


class CheckpointInfo(Manifest):
    KIND = "checkpoint"
    VERSION = 2
    FILE = "checkpoint.json"
    REMEDY = "Delete that folder to resume from before it."

    version: int = VERSION
    progress: Progress
    files: dict[str, str]


@dataclass(frozen=True)
class Restored:
    progress: Progress
    tensors: dict[str, Tensor]


def _checkpoint_path(out: Location, number: int) -> Location:
    return out / CHECKPOINTS / f"{number:06d}"


def _list_checkpoints(out: Location) -> dict[int, bool]:
    """Their numbers, ascending, and whether each was completed."""
    found = [child for child in (out / CHECKPOINTS).children() if re.fullmatch(r"\d{6,}", child.name)]
    return dict(sorted((int(child.name), CheckpointInfo.is_in(child)) for child in found))


def saved_progress(out: Location) -> Progress | None:
    """How far the newest readable checkpoint has come."""
    for number in reversed(_list_checkpoints(out)):
        with suppress(DamagedError):
            return CheckpointInfo.read(_checkpoint_path(out, number)).progress
    return None


def check_restorable(out: Location) -> None:
    """Raises what ``restore`` would, if checkpoints were completed and all are damaged."""
    Checkpoints(out, torch.empty(0, dtype=torch.int64), Group(), SilentListener(bool)).restore()


class Checkpoints:
    """Any number of workers can restore what any other number saved. The latest two are kept."""

    def __init__(self, out: Location, ids: Tensor, group: Group, reporter: Reporter) -> None:
        self._out = out
        self._ids = ids
        self._group = group
        self._reporter = reporter
        # The first worker's view counts, since a network file system may show the others an older one.
        self._found = dict(group.gather(list(_list_checkpoints(out).items()))[0])
        self._holders = holders(out)
        self._next = 1 + max(self._found, default=0)
        self._previous: int | None = None

    def _path(self, number: int) -> Location:
        return _checkpoint_path(self._out, number)

    def restore(self) -> Restored | None:
        """The newest checkpoint that is whole, or nothing if none was ever completed."""
        complete = [number for number, has_manifest in self._found.items() if has_manifest]
        for number in reversed(complete):
            restored = None
            damage = None
            try:
                info = CheckpointInfo.read(self._path(number))
                tensors = load_tensors(self._path(number), info.files, self._ids, CheckpointInfo)
                restored = Restored(info.progress, upgraded_checkpoint(tensors) if info.version == 1 else tensors)
            except DamagedError as error:
                damage = str(error)
            # If any worker cannot read it, none may use it.
            damage = next(filter(None, self._group.gather(damage)), None)
            if damage is None:
                self._previous = number
                return restored
            if number == complete[0]:
                raise DamagedError(damage)
            self._reporter.report(
                WarningEvent("damage", f"The checkpoint {self._path(number)} is damaged; using the one before.")
            )
        return None

    def save(self, progress: Progress, tensors: dict[str, Tensor], sharded: Collection[str] = ()) -> None:
        """``sharded`` names the tensors that have a row for each of this worker's nodes."""
        self._require_lease()
        folder = self._path(self._next)
        files = save_tensors(folder, tensors, sharded, self._ids, self._group)
        if self._group.rank == 0:
            CheckpointInfo(progress=progress, files=files).write(folder)
            for number in set(_list_checkpoints(self._out)) - {self._previous, self._next}:
                # The manifest goes first, so that a half-deleted checkpoint is not taken for a damaged one.
                (self._path(number) / CheckpointInfo.FILE).remove()
                self._path(number).remove()
        self._group.gather(None)
        self._previous = self._next
        self._next = self._next + 1
        self._reporter.saved(folder)

    def _require_lease(self) -> None:
        """A driver that was suspended, or cut off from the store, must not write over the one that took its place."""
        if self._holders and any(self._group.gather(not set(self._holders) <= set(holders(self._out)))):
            raise TrainingError(
                f"Another run has taken over {self._out}, since this one did not renew its lease in time. "
                "This one stops, and leaves the checkpoints to the other."
            )
