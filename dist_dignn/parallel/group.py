"""The workers of one run. Every worker must make the same calls in the same order."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


class Meter:
    """What this worker's communication has cost since the last reset."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.halo_bytes, self.seconds = 0, 0.0
        self.exchanges: list[float] = []
        """The seconds spent waiting for each exchange. ``seconds`` has those of the reductions too."""


class Group:
    """Collectives over a process group, or over this process alone when there is none.

    The default process group is never assumed: a layer inside someone's data-parallel model works on its own graph.
    """

    def __init__(self, processes: "dist.ProcessGroup | None" = None) -> None:
        self._processes = processes
        self.rank = 0 if processes is None else dist.get_rank(processes)
        self.size = 1 if processes is None else dist.get_world_size(processes)
        self.meter = Meter()
        nccl = processes is not None and dist.get_backend(processes) == "nccl"
        # NCCL moves only tensors on this worker's GPU; Gloo is given only tensors on the CPU.
        self._wire = torch.device("cuda", torch.cuda.current_device()) if nccl else torch.device("cpu")

    def sibling(self, timeout: float) -> "Group":
        """The same workers on the CPU, for another thread: calls on two groups need not be ordered with each other."""
        return Group(dist.new_group(backend="gloo", timeout=timedelta(seconds=timeout)) if self.size > 1 else None)

    def sum(self, values: Tensor) -> Tensor:
        return self._reduce(values, dist.ReduceOp.SUM)

    def min(self, values: Tensor) -> Tensor:
        return self._reduce(values, dist.ReduceOp.MIN)

    def _reduce(self, values: Tensor, operation: Any) -> Tensor:
        if self.size == 1:
            return values
        result = values.to(self._wire, copy=True)
        started = time.perf_counter()
        dist.all_reduce(result, operation, self._processes)
        self.meter.seconds += time.perf_counter() - started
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
        arrived = receive if receive.device == self._wire else torch.empty_like(receive, device=self._wire)
        send = send.to(self._wire).contiguous()
        work = dist.all_to_all_single(arrived, send, receive_counts, send_counts, self._processes, async_op=True)

        def wait() -> None:
            started = time.perf_counter()
            work.wait()
            self.meter.exchanges.append(time.perf_counter() - started)
            self.meter.seconds += self.meter.exchanges[-1]
            if arrived is not receive:
                receive.copy_(arrived)

        return wait

    def route(self, send: Tensor, send_counts: list[int]) -> tuple[Tensor, list[int]]:
        """``exchange``, when the receivers do not know how much to expect."""
        counts, one_each = torch.empty(self.size, dtype=torch.int64), [1] * self.size
        self.exchange(torch.tensor(send_counts), one_each, counts, one_each)
        received = send.new_empty(int(counts.sum()), *send.shape[1:])
        self.exchange(send, send_counts, received, counts.tolist())
        return received, counts.tolist()

    def gather(self, item: T) -> list[T]:
        """Every worker's small Python object, in order of rank. It is also a barrier."""
        items = [item] * self.size
        if self.size > 1:
            dist.all_gather_object(items, item, self._processes)
        return items
