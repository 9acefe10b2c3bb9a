"""The workers of one run. Every worker must make the same calls in the same order."""

import json
from collections.abc import Callable
from datetime import timedelta
from functools import cached_property, reduce
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from dist_dignn.distributed.meter import Meter, Stopwatch
from dist_dignn.distributed.readback import Readback
from dist_dignn.distributed.shared_memory import SharedMemory

T = TypeVar("T")
NCCL = "cpu:gloo,cuda:nccl"
"""The backend of workers that have a GPU each. Tensors on the host go through Gloo, so they do not wait for a GPU."""
ONE_ROUND_BYTES = 2**20
"""Up to this size, every worker sends its share to all. Gloo's ring takes several rounds, and three times as long."""


class Group:
    """Collective operations over a process group, or over this process alone.

    The default process group is never assumed, so a layer inside a user's data-parallel model works on its own graph.

    Args:
        processes: The process group, or ``None`` for a single worker.

    Attributes:
        rank: This worker's index.
        size: The number of workers.
        meter: The time and the bytes that communication has cost.
        readback: The queue of numbers to be read from the device.
    """

    def __init__(self, processes: "dist.ProcessGroup | None" = None) -> None:
        self._processes = processes
        self.rank = 0 if processes is None else dist.get_rank(processes)
        self.size = 1 if processes is None else dist.get_world_size(processes)
        self.meter = Meter()
        self.readback = Readback()
        self._nccl = processes is not None and "nccl" in dist.get_backend(processes)

    def _wire(self, tensor: Tensor) -> torch.device:
        """Return the device from which ``tensor`` is sent. Gloo is given only tensors on the CPU."""
        return tensor.device if self._nccl else torch.device("cpu")

    def sibling(self, timeout: float) -> "Group":
        """Make a second group of the same workers, on the CPU, for use in another thread.

        Args:
            timeout: The seconds after which one of its calls fails.

        Returns:
            A group whose calls need not be ordered with those of this one.
        """
        return Group(dist.new_group(backend="gloo", timeout=timedelta(seconds=timeout)) if self.size > 1 else None)

    def sum(self, values: Tensor) -> Tensor:
        """Return the elementwise sum of ``values`` over all workers, in the same shape. It is not differentiable."""
        return self._reduce(values, dist.ReduceOp.SUM, torch.add)

    def min(self, values: Tensor) -> Tensor:
        """Return the elementwise minimum of ``values`` over all workers, in the same shape."""
        return self._reduce(values, dist.ReduceOp.MIN, torch.minimum)

    def _reduce(self, values: Tensor, operation: Any, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        if self.size == 1:
            return values
        result = values.to(self._wire(values), copy=True)
        with Stopwatch(result.device) as waited:
            if result.is_cpu and self.size * result.nbytes <= ONE_ROUND_BYTES:
                copies = result.expand(self.size, *result.shape).contiguous()
                shares = torch.empty_like(copies)
                dist.all_to_all_single(shares, copies, group=self._processes)
                result = reduce(combine, shares)
            else:
                dist.all_reduce(result, operation, self._processes)
        self.meter.reductions.append(waited)
        return result.to(values.device)

    def exchange(self, send: Tensor, send_counts: list[int], receive: Tensor, receive_counts: list[int]) -> None:
        """Send rows to every worker, and receive rows from every worker (an all-to-all).

        If all workers share a machine, rows on the CPU go through its memory.

        Args:
            send: (sum of send_counts, ...), ordered by the receiver's rank.
            send_counts: The number of rows for each worker.
            receive: (sum of receive_counts, ...), which is filled in order of the sender's rank.
            receive_counts: The number of rows from each worker.
        """
        if self.size == 1 or not send.is_cpu or self._shared_memory is None:
            self.start_exchange(send, send_counts, receive, receive_counts)()
            return
        with Stopwatch(send.device) as waited:
            posted = self._shared_memory.post(send, send_counts)
            starts = torch.empty_like(posted)
            # Waiting through Gloo keeps its timeout, and its error when a worker has died.
            dist.all_to_all_single(starts, posted, group=self._processes)
            self._shared_memory.collect(starts, receive, receive_counts)
        self.meter.exchanges.append(waited)

    @cached_property
    def _shared_memory(self) -> SharedMemory | None:
        return SharedMemory.connect(self.rank, self.gather)

    def start_exchange(
        self, send: Tensor, send_counts: list[int], receive: Tensor, receive_counts: list[int]
    ) -> Callable[[], object]:
        """Begin an ``exchange`` with the same arguments, and return the function that waits for its end."""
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
        """Run an ``exchange`` whose receivers do not know how many rows to expect.

        Args:
            send: (sum of send_counts, ...), ordered by the receiver's rank.
            send_counts: The number of rows for each worker.

        Returns:
            The received rows in order of the sender's rank, and the number from each worker.
        """
        counts = torch.empty(self.size, dtype=torch.int64)
        one_each = [1] * self.size
        self.exchange(torch.tensor(send_counts), one_each, counts, one_each)
        received = send.new_empty(int(counts.sum()), *send.shape[1:])
        self.exchange(send, send_counts, received, counts.tolist())
        return received, counts.tolist()

    def gather(self, item: T) -> list[T]:
        """Collect a small value from every worker. This is also a barrier.

        It uses JSON, since PyTorch's ``all_gather_object`` unpickles what arrives, and Gloo is not authenticated.

        Args:
            item: Any value that JSON can hold.

        Returns:
            Every worker's item, in order of rank.
        """
        encoded = json.dumps(item).encode()
        if self.size == 1:
            return [json.loads(encoded)]
        sizes = self._gather_equal(torch.tensor([len(encoded)]))
        padded = bytearray(encoded.ljust(int(sizes.max())))  # JSON may end in spaces.
        rows = self._gather_equal(torch.frombuffer(padded, dtype=torch.uint8))
        return [json.loads(row.tobytes()) for row in rows.numpy()]

    def _gather_equal(self, row: Tensor) -> Tensor:
        """Return every worker's vector, as the rows of a matrix. All must have one length."""
        rows = row.new_empty(self.size, len(row))
        dist.all_gather(list(rows), row, self._processes)
        return rows
