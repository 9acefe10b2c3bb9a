"""The halo: other workers' nodes that this worker's rows name."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dist_dignn.distributed.deltas import CODECS, Codec, DeltaStream
from dist_dignn.distributed.group import Group
from dist_dignn.kernels.transfer import upload


@dataclass(frozen=True, eq=False)
class Halo:
    """A plan for exchanging rows. An *extended* matrix has the ``owned`` rows first, then the halo's, by owner."""

    group: Group
    owned: int
    send_rows: Tensor
    send_counts: list[int]
    receive_counts: list[int]
    needed: bool = True
    """Whether any worker has a halo."""
    exchange: str = "plain"
    """How a solve keeps its halo up to date: with ``fill``, or with the ``DeltaStream`` of this name."""

    @classmethod
    def empty(cls, owned: int) -> "Halo":
        return cls(Group(), owned, torch.empty(0, dtype=torch.int64), [0], [0])

    @classmethod
    def plan(cls, group: Group, owned: int, owners: Tensor, rows: Tensor) -> "Halo":
        """Agree on a plan in which halo node ``k`` is row ``rows[k]`` of worker ``owners[k]``; ``owners`` ascends."""
        receive_counts = torch.bincount(owners, minlength=group.size).tolist()
        send_rows, send_counts = group.route(rows.long(), receive_counts)
        return cls(group, owned, send_rows, send_counts, receive_counts)

    @property
    def size(self) -> int:
        return sum(self.receive_counts)

    def to(self, device: torch.device) -> "Halo":
        return replace(self, send_rows=upload(self.send_rows, device))

    def with_room(self, x: Tensor) -> Tensor:
        """A copy of the owned rows ``x``, followed by unset rows for the halo."""
        extended = x.new_empty(self.owned + self.size, *x.shape[1:])
        extended[: self.owned] = x
        return extended

    @property
    def _active(self) -> bool:
        return self.needed and self.group.size > 1

    @property
    def codec(self) -> Codec | None:
        return CODECS.get(self.exchange) if self._active else None

    def deltas(self, like: Tensor, *, to_owners: bool = False) -> DeltaStream:
        """Of the rows that ``fill`` sends, or of those that ``reduce_to_owners`` does."""
        assert self.codec is not None
        counts = (self.receive_counts, self.send_counts) if to_owners else (self.send_counts, self.receive_counts)
        return DeltaStream(self.codec, self.group, *counts, like)

    def receive(self, x: Tensor, out: Tensor | None = None, outbox: Tensor | None = None) -> Tensor:
        """The halo of the owned rows ``x``. Given ``out`` and an ``outbox`` for what is sent, it allocates nothing."""
        out = x.new_empty(self.size, *x.shape[1:]) if out is None else out
        if self._active:
            send = torch.index_select(x, 0, self.send_rows, out=outbox)
            self.group.exchange(send, self.send_counts, out, self.receive_counts)
            self.group.meter.halo_bytes += send.nbytes
        return out

    def fill(self, extended: Tensor, outbox: Tensor | None = None) -> Tensor:
        """Bring the halo rows of ``extended`` up to date, in place."""
        self.receive(extended, extended[self.owned :], outbox)
        return extended

    def extend(self, x: Tensor) -> Tensor:
        """The owned rows ``x`` and their halo."""
        return self.fill(self.with_room(x) if self.size else x)

    def reduce_to_owners(self, extended: Tensor) -> Tensor:
        """The adjoint of ``extend``: add each halo row to its owner's row, in place. Returns the owned rows."""
        own = extended[: self.owned]
        halo = extended[self.owned :]
        if self._active:
            received = extended.new_empty(len(self.send_rows), *extended.shape[1:])
            self.group.exchange(halo, self.receive_counts, received, self.send_counts)
            self.group.meter.halo_bytes += halo.nbytes
            own.index_add_(0, self.send_rows, received)
        return own
