"""What training on batches of parts keeps of the nodes outside a batch (after Fey et al., 2021)."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from dist_dignn.distributed.halo import Halo
from dist_dignn.kernels.transfer import upload


@dataclass(eq=False)
class History:
    """For each mixing of a pass, in their order, every node's value at its last visit. It starts as zeros.

    A table has the shard's rows and those of its ``halo``, and lies where the shard does.
    """

    halo: Halo
    tables: list[Tensor] = field(default_factory=list)
    sums: list[Tensor] = field(default_factory=list)
    """For each BatchNorm of a pass, its sums over the latest batches of all workers."""

    def clear(self) -> None:
        self.tables = []
        self.sums = []

    def table(self, number: int, like: Tensor) -> Tensor:
        if number == len(self.tables):
            shape = self.halo.owned + self.halo.size, like.shape[1]
            self.tables.append(torch.zeros(shape, dtype=like.dtype, device=self.halo.send_rows.device))
        return self.tables[number]

    def add(self, number: int, sums: Tensor, decay: float) -> Tensor:
        if number == len(self.sums):
            self.sums.append(torch.zeros_like(sums))
        self.sums[number] = torch.add(sums, upload(self.sums[number], sums.device), alpha=decay)
        return self.sums[number]

    def sharded_names(self) -> list[str]:
        """Those of the ``state_dict`` whose tensors have a row for each of this worker's nodes."""
        return [f"{number}.table" for number in range(len(self.tables))]

    def state_dict(self) -> dict[str, Tensor]:
        tables = {f"{number}.table": table[: self.halo.owned] for number, table in enumerate(self.tables)}
        return tables | {f"{number}.sums": sums for number, sums in enumerate(self.sums)}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        def stored(kind: str) -> list[Tensor]:
            count = sum(name.endswith(kind) for name in state)
            return [state[f"{number}.{kind}"].to(self.halo.send_rows.device) for number in range(count)]

        self.tables = list(map(self.halo.extend, stored("table")))
        self.sums = stored("sums")


@dataclass(frozen=True, eq=False)
class Visit:
    """A batch's access to one table. No gradient passes through it."""

    table: Tensor
    written: Tensor
    """The table's rows for the batch's own, and then for those of its ``halo``."""
    halo: Halo
    outside: Tensor
    """The table's rows for the nodes beyond the batch's boundary."""

    @torch.no_grad()
    def write(self, x: Tensor) -> None:
        self.table.index_copy_(0, self.written, self.halo.extend(x).to(self.table))

    def read(self) -> Tensor:
        """The batch's own rows, and then those outside."""
        rows = torch.cat([self.written[: self.halo.owned], self.outside])
        return upload(self.table.index_select(0, rows), self.halo.send_rows.device)
