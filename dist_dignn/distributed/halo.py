"""The halo: the nodes of other workers that send messages to this worker's nodes."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dist_dignn.distributed.deltas import CODECS, Codec, DeltaStream
from dist_dignn.distributed.group import Group
from dist_dignn.kernels.indexing import add_rows
from dist_dignn.kernels.transfer import upload


@dataclass(frozen=True, eq=False)
class Halo:
    """A plan for exchanging rows between workers.

    An *extended* matrix has the shape (owned + size, ...). The owned rows come first, and then the halo's, in order of
    their owner's rank.

    Attributes:
        group: The workers.
        owned: The number of this worker's nodes.
        send_rows: (sum of send_counts,), the owned rows that other workers need, in order of their rank.
        send_counts: The number of rows that go to each worker.
        receive_counts: The number of halo rows that come from each worker.
    """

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
        """Return the plan of a graph with ``owned`` nodes that lies wholly in this process."""
        return cls(Group(), owned, torch.empty(0, dtype=torch.int64), [0], [0])

    @classmethod
    def plan(cls, group: Group, owned: int, owners: Tensor, rows: Tensor) -> "Halo":
        """Agree on a plan with the other workers.

        Args:
            group: The workers.
            owned: The number of this worker's nodes.
            owners: (halo,), the rank that owns each halo node, in ascending order.
            rows: (halo,), each halo node's row at its owner.
        """
        receive_counts = torch.bincount(owners, minlength=group.size).tolist()
        send_rows, send_counts = group.route(rows.long(), receive_counts)
        return cls(group, owned, send_rows, send_counts, receive_counts)

    @property
    def size(self) -> int:
        """The number of halo nodes."""
        return sum(self.receive_counts)

    def to(self, device: torch.device) -> "Halo":
        return replace(self, send_rows=upload(self.send_rows, device))

    def with_room(self, x: Tensor) -> Tensor:
        """Return an extended matrix with a copy of the owned rows ``x``. The halo's rows are uninitialized."""
        extended = x.new_empty(self.owned + self.size, *x.shape[1:])
        extended[: self.owned] = x
        return extended

    @property
    def _active(self) -> bool:
        return self.needed and self.group.size > 1

    @property
    def codec(self) -> Codec | None:
        """The encoding of a solve's exchanges, or ``None`` if they are plain."""
        return CODECS.get(self.exchange) if self._active else None

    def deltas(self, like: Tensor, *, to_owners: bool = False) -> DeltaStream:
        """Start a stream of changes to the rows that ``fill`` sends, or to those that ``reduce_to_owners`` sends.

        Args:
            like: A matrix with the channels, dtype and device of the rows.
            to_owners: Whether the rows go from the halo to their owners.
        """
        assert self.codec is not None
        counts = (self.receive_counts, self.send_counts) if to_owners else (self.send_counts, self.receive_counts)
        return DeltaStream(self.codec, self.group, *counts, like)

    def receive(self, x: Tensor, out: Tensor | None = None, outbox: Tensor | None = None) -> Tensor:
        """Fetch the halo's rows. Given ``out`` and ``outbox``, it allocates nothing.

        Args:
            x: (owned, ...), or an extended matrix.
            out: (size, ...), a buffer for the result.
            outbox: (len(send_rows), ...), a buffer for the rows that are sent.

        Returns:
            (size, ...).
        """
        out = x.new_empty(self.size, *x.shape[1:]) if out is None else out
        if self._active:
            send = torch.index_select(x, 0, self.send_rows, out=outbox)
            self.group.exchange(send, self.send_counts, out, self.receive_counts)
            self.group.meter.halo_bytes += send.nbytes
        return out

    def fill(self, extended: Tensor, outbox: Tensor | None = None) -> Tensor:
        """Update the halo's rows of ``extended`` in place, and return it. ``outbox`` is as in ``receive``."""
        self.receive(extended, extended[self.owned :], outbox)
        return extended

    def extend(self, x: Tensor) -> Tensor:
        """Append the halo's rows.

        Args:
            x: (owned, ...).

        Returns:
            (owned + size, ...). Without a halo, it is ``x`` itself.
        """
        return self.fill(self.with_room(x) if self.size else x)

    def reduce_to_owners(self, extended: Tensor) -> Tensor:
        """Add each halo row to its owner's row, in place. This is the adjoint of ``extend``.

        Args:
            extended: (owned + size, ...).

        Returns:
            A view of the owned rows, (owned, ...).
        """
        own = extended[: self.owned]
        halo = extended[self.owned :]
        if self._active:
            received = extended.new_empty(len(self.send_rows), *extended.shape[1:])
            self.group.exchange(halo, self.receive_counts, received, self.send_counts)
            self.group.meter.halo_bytes += halo.nbytes
            add_rows(own, self.send_rows, received)
        return own
