"""Workers that torchrun has started. The first is also the driver, and the others follow its orders.

torchrun's store carries the orders and says how the run has ended, since writing to it waits for nobody.
"""

import json
import socket
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from dist_dignn.allocation import reuse_blocks
from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.distributed.group import NCCL
from dist_dignn.errors import DistDignnError, InputError, TrainingError, first_line
from dist_dignn.job import Job, Listener, SilentListener, T, Work
from dist_dignn.runtime.gpus import gpu_fault
from dist_dignn.runtime.in_process import DirectReporter
from dist_dignn.runtime.launcher import Launch, Launcher
from dist_dignn.runtime.meeting import MEET_S, POLL_S, Meeting
from dist_dignn.runtime.nodes import finder, require_shared, use_interface_of
from dist_dignn.runtime.orders import FindPath, Order, RunWork, decode, encode
from dist_dignn.runtime.ranks import Ranks
from dist_dignn.runtime.resources import decide_locally
from dist_dignn.runtime.signals import stop_on_signals
from dist_dignn.storage import Location

END_S = 10
"""How long a process that is done waits for the others, since torchrun ends all once one has failed."""
END = "end"
LEFT = "left"


class _Member:
    """One process's part in the group."""

    def __init__(self, ranks: Ranks) -> None:
        self.ranks = ranks
        self.meeting = Meeting(ranks)
        self._orders = 0
        self._owns = False
        self._group: Group | None = None

    @property
    def next_order(self) -> str:
        """Its key in the store."""
        return f"order/{self._orders}"

    def has(self, key: str) -> bool:
        return self.meeting.joined() and self.meeting.store.check([key])

    def group(self, config: Plan) -> Group:
        if self._group is None:
            backend = NCCL if config.gpus == 1 else "gloo"
            timeout = timedelta(seconds=config.timeout)
            use_interface_of(self.meeting.own_address())
            if not dist.is_initialized():
                store = dist.PrefixStore("group", self.meeting.store)
                self._owns = True
                dist.init_process_group(backend, None, timeout, self.ranks.size, self.ranks.rank, store)
            # The caller's own group may have another backend.
            self._group = Group(dist.group.WORLD if self._owns else dist.new_group(None, timeout, backend))
        return self._group

    def obey(self, own_classes: Collection[str], listener: Listener) -> Any:
        """Carry out the next order. The first process, too, reads it from the store."""
        order = decode(self.meeting.store.get(self.next_order), own_classes)
        self._orders += 1
        try:
            group = self.group(order.config)
            if isinstance(order, FindPath):
                return _blind_nodes(order.path, group)
            return _work(order.work, order.job, self.ranks, group, listener)
        except RuntimeError as error:
            if not (isinstance(error, dist.DistError) or "gloo" in str(error).lower()):
                raise
            raise TrainingError(
                f"Worker {self.ranks.rank} has lost the others ({first_line(error)}). Continue with --resume."
            ) from error

    def wait_until(self, reached: Callable[[], bool]) -> None:
        deadline = time.monotonic() + END_S
        with suppress(dist.DistError):
            while not reached() and time.monotonic() < deadline:
                time.sleep(POLL_S)

    def close(self) -> None:
        if self._owns:
            dist.destroy_process_group()


def _work(work: Work[T], job: Job, ranks: Ranks, group: Group, listener: Listener) -> T:
    device = torch.device("cpu")
    share = job.config.gpus
    if share:
        device = torch.device("cuda", ranks.local_rank // int(1 / share + 1e-9))
        if fault := next(filter(None, group.gather(gpu_fault(device))), None):
            raise InputError(f"The run asks for a GPU for each process, but {fault}")
        torch.cuda.set_device(device)
    reuse_blocks(beside_halos=job.config.batch_size is None)
    outcome = work(job, group, device, DirectReporter(listener))
    group.gather(None)  # All have written their files.
    return outcome


def _blind_nodes(path: str, group: Group) -> list[str]:
    return list(filter(None, group.gather(None if finder()(path) else socket.gethostname())))


class _Leader:
    def __init__(self, member: _Member, config: Plan) -> None:
        ranks = member.ranks
        self._member = member
        local = decide_locally(config.model_copy(update={"workers": ranks.local_size}), in_process=True)
        self.config = local.model_copy(update={"workers": ranks.size})
        self.on_cluster = ranks.local_size < ranks.size

    def _order(self, order: Order, listener: Listener) -> Any:
        member = self._member
        if not member.meeting.welcome(MEET_S):
            raise TrainingError(
                f"Not all of torchrun's processes have started in {MEET_S} s. See the other nodes' logs."
            )
        member.meeting.store.set(member.next_order, encode(order))
        return member.obey(self.config.model, listener)

    def check_shared(self, folder: Location, what: str) -> None:
        def blind_nodes(path: str) -> list[str]:
            return self._order(FindPath(config=self.config, path=path), SilentListener(bool))

        if self.on_cluster:
            require_shared(folder, what, blind_nodes)

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        return map(function, items)

    def workers(self, out: Location) -> AbstractContextManager[None]:
        return nullcontext()

    def run(self, work: Work[T], job: Job, listener: Listener, *, last: bool = True) -> T | None:
        return self._order(RunWork.of(work, job), listener)


@contextmanager
def leading(ranks: Ranks, out: Location) -> Iterator[Launch]:
    """For the first process. Leaving it tells the others how the run in ``out`` has ended."""
    member = _Member(ranks)
    error = None
    store = member.meeting.store

    def launch(config: Plan) -> AbstractContextManager[Launcher]:
        return nullcontext(_Leader(member, config))

    try:
        yield launch
    except BaseException as cause:
        error = first_line(cause) if isinstance(cause, Exception) else "It was stopped."
        raise
    finally:
        with suppress(dist.DistError):
            store.set(END, json.dumps([out.uri, error]))
            member.meeting.welcome(END_S if error else MEET_S)  # The run may have ended before its first order.
        member.wait_until(lambda: store.add(LEFT, 0) == ranks.size - 1)
        member.close()


def follow(ranks: Ranks, own_classes: Collection[str]) -> Location:
    """For every other process. Returns the folder of the finished run."""
    member = _Member(ranks)
    meeting = member.meeting
    try:
        with stop_on_signals() as stop:
            while not (stop or member.has(END)):
                if meeting.is_outdated():
                    raise TrainingError(
                        "The first worker has been restarted. Give torchrun --max-restarts on all nodes."
                    )
                if member.has(member.next_order):
                    member.obey(own_classes, SilentListener(stop.__bool__))
                else:
                    time.sleep(POLL_S)
            if stop:
                member.wait_until(lambda: member.has(END))
                stop.leave()
        out, error = json.loads(meeting.store.get(END))
    except DistDignnError:
        member.wait_until(lambda: member.has(END) or meeting.is_outdated())
        raise
    except dist.DistError as cause:
        raise TrainingError(f"The first worker has gone ({first_line(cause)}). Continue with --resume.") from cause
    finally:
        with suppress(dist.DistError):
            if meeting.joined():
                meeting.store.add(LEFT, 1)
        member.close()
    if error:
        raise TrainingError(f"The first worker has ended the run: {error}")
    return Location.of(out)
