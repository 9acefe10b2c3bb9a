"""The workers of one run. Every worker must make the same calls in the same order."""

import json
from collections.abc import Callable
from datetime import timedelta
from functools import reduce
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from dist_dignn.distributed.meter import Meter, Stopwatch
from dist_dignn.distributed.readback import Readback

T = TypeVar("T")
NCCL = "cpu:gloo,cuda:nccl"
"""The backend of workers with a GPU each. What the host knows goes through Gloo, and so waits for no GPU."""
ONE_ROUND_BYTES = 2**20
"""Up to this, every worker sends its share to all. Gloo's ring takes several rounds, and three times as long."""


class Group:
    """Collectives over a process group, or over this process alone when there is none.

    The default process group is never assumed: a layer inside someone's data-parallel model works on its own graph.
    """

    def __init__(self, processes: "dist.ProcessGroup | None" = None) -> None:
        self._processes = processes
        self.rank = 0 if processes is None else dist.get_rank(processes)
        self.size = 1 if processes is None else dist.get_world_size(processes)
        self.meter = Meter()
        self.readback = Readback()
        self._nccl = processes is not None and "nccl" in dist.get_backend(processes)

    def _wire(self, tensor: Tensor) -> torch.device:
        """Gloo is given only tensors on the CPU."""
        return tensor.device if self._nccl else torch.device("cpu")

    def sibling(self, timeout: float) -> "Group":
        """The same workers on the CPU, for another thread: calls on two groups need not be ordered with each other."""
        return Group(dist.new_group(backend="gloo", timeout=timedelta(seconds=timeout)) if self.size > 1 else None)

    def sum(self, values: Tensor) -> Tensor:
        return self._reduce(values, dist.ReduceOp.SUM, torch.add)

    def min(self, values: Tensor) -> Tensor:
        return self._reduce(values, dist.ReduceOp.MIN, torch.minimum)

    def _reduce(self, values: Tensor, operation: Any, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        if self.size == 1:
            return values
        result = values.to(self._wire(values), copy=True)
        with Stopwatch(result.device) as waited:
            if result.is_cpu and self.size * result.nbytes <= ONE_ROUND_BYTES:
                copies = result.expand(self.size, *result.shape).contiguous()
                dist.all_to_all_single(shares := torch.empty_like(copies), copies, group=self._processes)
                result = reduce(combine, shares)
            else:
                dist.all_reduce(result, operation, self._processes)
        self.meter.reductions.append(waited)
        return result.to(values.device)

    def exchange(self, send: Tensor, send_counts: list[int], receive: Tensor, receive_counts: list[int]) -> None:
        """Send worker ``k`` the next ``send_counts[k]`` rows, and fill ``receive`` likewise in order of rank."""
        self.start_exchange(send, send_counts, receive, receive_counts)()

    def start_exchange(
        self, send: Tensor, send_counts: list[int], receive: Tensor, receive_counts: list[int]
    ) -> Callable[[], object]:
        """Begin an ``exchange``, and return the call that waits for its end."""
        if self.size == 1:
            return lambda: receive.copy_(send)
        send = send.to(self._wire(send)).contiguous()
        arrived = receive if receive.device == send.device else torch.empty_like(receive, device=send.device)
        work = dist.all_to_all_single(arrived, send, receive_counts, send_counts, self._processes, async_op=True)

        def wait() -> None:
            with Stopwatch(arrived.device) as waited:
                work.wait()
            self.meter.exchanges.append(waited)
            if arrived is not receive:
                receive.copy_(arrived)

        return wait

    def route(self, send: Tensor, send_counts: list[int]) -> tuple[Tensor, list[int]]:
        """``exchange``, when the receivers do not know how much to expect."""
        counts = torch.empty(self.size, dtype=torch.int64)
        one_each = [1] * self.size
        self.exchange(torch.tensor(send_counts), one_each, counts, one_each)
        received = send.new_empty(int(counts.sum()), *send.shape[1:])
        self.exchange(send, send_counts, received, counts.tolist())
        return received, counts.tolist()

    def gather(self, item: T) -> list[T]:
        """Every worker's small JSON value, in order of rank. It is also a barrier.

        PyTorch's ``all_gather_object`` would unpickle what arrives over Gloo, which is not authenticated.
        """
        encoded = json.dumps(item).encode()
        if self.size == 1:
            return [json.loads(encoded)]
        sizes = self._gather_equal(torch.tensor([len(encoded)]))
        padded = bytearray(encoded.ljust(int(sizes.max())))  # JSON may end in spaces.
        rows = self._gather_equal(torch.frombuffer(padded, dtype=torch.uint8))
        return [json.loads(row.tobytes()) for row in rows.numpy()]

    def _gather_equal(self, row: Tensor) -> Tensor:
        """Every worker's vector, as the rows of a matrix. All have one length."""
        rows = row.new_empty(self.size, len(row))
        dist.all_gather(list(rows), row, self._processes)
        return rows
