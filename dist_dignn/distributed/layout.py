"""Sharing a solve by channels: each worker takes all rows of W and some columns, so that a sweep sends nothing."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from dist_dignn.distributed.halo import Halo
from dist_dignn.kernels import Csr

MAX_ENTRIES = 2**27
"""Every worker holds the whole pattern and W, which at this size take 1 GiB."""
MIN_SAVING = 2**18
"""The channel layout must save a worker this many received numbers, or the whole pattern is not worth holding."""
GATHERED_PER_RECEIVED = 64
"""A sweep gathers this many numbers in the time that a worker receives one."""
ENTRY_COST = 16
"""Reading an entry costs as much as gathering this many numbers."""


@dataclass(frozen=True)
class PartSizes:
    """The rows, the entries and the halo of each worker."""

    rows: list[int]
    entries: list[int]
    halos: list[int]

    def received_by_rows(self, width: int, sweeps: int) -> float:
        """Count the numbers that a worker receives in a solve and its adjoint, if the solve is divided by rows."""
        return 2 * sweeps * max(self.halos) * width

    def received_by_channels(self, width: int, learned: bool) -> float:
        """Count them for the channel layout: two all-to-alls for each solve, the mass, and a ``learned`` W."""
        nodes = sum(self.rows)
        workers = len(self.rows)
        return (4 * nodes * width / workers + nodes + learned * sum(self.entries)) * (1 - 1 / workers)

    @property
    def whole_fits(self) -> bool:
        return sum(self.entries) <= MAX_ENTRIES

    def channels_pay(self, width: int, sweeps: int, learned: bool) -> bool:
        """Tell whether the channel layout is faster. It saves traffic, but every worker reads every entry."""
        gathered = sum(self.entries) * (ENTRY_COST + max(width / len(self.rows), 8))
        extra = 2 * sweeps * (gathered - max(self.entries) * (ENTRY_COST + max(width, 8))) / GATHERED_PER_RECEIVED
        saving = self.received_by_rows(width, sweeps) - self.received_by_channels(width, learned) - extra
        return self.whole_fits and saving > MIN_SAVING


@dataclass(frozen=True, eq=False)
class ChannelLayout:
    """The whole graph, with its nodes numbered in order of rank. It is gathered when a solve first needs it."""

    csr: Csr
    weight: Tensor | None
    halo: Halo
    sizes: PartSizes
    always: bool
    """Whether to use the layout even where it is not expected to be faster."""

    def serves(self, width: int, sweeps: int, weight: Tensor | None) -> bool:
        return self.always or self.sizes.channels_pay(width, sweeps, learned=weight is not self.weight)

    @cached_property
    def whole_csr(self) -> Csr:
        csr = self.csr
        sizes = self.sizes
        first = sum(sizes.rows[: self.halo.group.rank])
        numbers = self.halo.extend(torch.arange(first, first + csr.rows, dtype=torch.int32, device=csr.columns.device))
        columns = self._joined(numbers.index_select(0, csr.columns), sizes.entries)
        return Csr.from_counts(self.of_all_nodes(csr.offsets.diff()), columns, sum(sizes.rows))

    @cached_property
    def _whole_weight(self) -> Tensor | None:
        return None if self.weight is None else self._joined(self.weight, self.sizes.entries)

    def of_all_entries(self, weight: Tensor | None) -> Tensor | None:
        if weight is self.weight:
            return self._whole_weight
        return None if weight is None else self._joined(weight, self.sizes.entries)

    def of_all_nodes(self, values: Tensor) -> Tensor:
        return self._joined(values, self.sizes.rows)

    def to_columns(self, x: Tensor) -> Tensor:
        """Trade this worker's rows of a matrix for its share of the columns. The last share is padded with zeros."""
        workers = self.halo.group.size
        width = -(-x.shape[1] // workers)
        x = F.pad(x, (0, workers * width - x.shape[1])) if x.shape[1] % workers else x
        pieces = x.view(len(x), workers, width).transpose(0, 1).reshape(workers * len(x), width)
        return self._exchange(pieces, [len(x)] * workers, self.sizes.rows)

    def to_rows(self, columns: Tensor, width: int) -> Tensor:
        workers = self.halo.group.size
        rows = self.csr.rows
        each = columns.shape[1]
        pieces = self._exchange(columns, self.sizes.rows, [rows] * workers)
        return pieces.view(workers, rows, each).transpose(0, 1).reshape(rows, workers * each)[:, :width].contiguous()

    def _joined(self, values: Tensor, counts: list[int]) -> Tensor:
        return self._exchange(values.detach().repeat(len(counts)), [len(values)] * len(counts), counts)

    def _exchange(self, send: Tensor, send_counts: list[int], receive_counts: list[int]) -> Tensor:
        group = self.halo.group
        received = send.new_empty(sum(receive_counts), *send.shape[1:])
        group.exchange(send, send_counts, received, receive_counts)
        group.meter.halo_bytes += send[send_counts[group.rank] :].nbytes
        return received
