"""Workers that torchrun has started. The first is also the driver, and the others follow its orders.

The group's store says when an order comes and how the run has ended, since writing to it waits for nobody.
"""

import itertools
import json
import os
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import timedelta
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

from dist_dignn.allocation import reuse_blocks
from dist_dignn.config import Config
from dist_dignn.errors import DistDignnError, InputError, TrainingError, first_line
from dist_dignn.job import Job, Listener, SilentListener, T, Work
from dist_dignn.launch.gpus import gpu_fault
from dist_dignn.launch.in_process import DirectReporter
from dist_dignn.launch.launcher import Launch, Launcher
from dist_dignn.launch.nodes import finder, require_shared, use_interface_of
from dist_dignn.launch.ranks import Ranks
from dist_dignn.launch.resources import decide_locally
from dist_dignn.launch.signals import stop_on_signals
from dist_dignn.parallel import Group
from dist_dignn.parallel.group import NCCL
from dist_dignn.storage import Location

MEET_S = 600
"""How long the processes wait for each other to start."""
POLL_S = 0.02
END_S = 10
"""How long a process that is done waits for the others, since torchrun ends all once one has failed."""
END, LEFT = "end", "left"
_calls = itertools.count()


class _Member:
    """One process's part in the group."""

    def __init__(self, ranks: Ranks) -> None:
        self.ranks, self.orders, self._owns = ranks, 0, False
        self._group: Group | None = None
        try:
            store, _, _ = next(dist.rendezvous("env://", timeout=timedelta(seconds=MEET_S)))
        except RuntimeError as error:
            raise TrainingError(
                f"The processes did not meet: {first_line(error)}. Check MASTER_ADDR and MASTER_PORT."
            ) from error
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", 0)
        self.store = dist.PrefixStore(f"dist-dignn/{attempt}/{next(_calls)}", store)

    def group(self, config: Config) -> Group:
        if self._group is None:
            backend, timeout = NCCL if config.gpus == 1 else "gloo", timedelta(seconds=config.timeout)
            use_interface_of(self._own_address())
            if not dist.is_initialized():
                store, self._owns = dist.PrefixStore("group", self.store), True
                dist.init_process_group(backend, None, timeout, self.ranks.size, self.ranks.rank, store)
            # The caller's own group may have another backend.
            self._group = Group(dist.group.WORLD if self._owns else dist.new_group(None, timeout, backend))
        return self._group

    def _own_address(self) -> str:
        if self.ranks.local_size == self.ranks.size:
            return "127.0.0.1"
        with socket.create_connection((os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))) as connection:
            return connection.getsockname()[0]

    def obey(self, config: Config, order: Callable[..., T] | None, listener: Listener) -> T:
        """Only the first process has the ``order``."""
        self.orders += 1
        try:
            group = self.group(config)
            first = group.gather(order)[0]
            assert first is not None
            return first(self, group, listener)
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


def _work(work: Work[T], job: Job, member: _Member, group: Group, listener: Listener) -> T:
    device, share = torch.device("cpu"), job.config.gpus
    if share:
        device = torch.device("cuda", member.ranks.local_rank // int(1 / share + 1e-9))
        if fault := next(filter(None, group.gather(gpu_fault(device))), None):
            raise InputError(f"The run asks for a GPU for each process, but {fault}")
        torch.cuda.set_device(device)
    reuse_blocks(beside_halos=job.config.batch_size is None)
    outcome = work(job, group, device, DirectReporter(listener))
    group.gather(None)  # All have written their files.
    return outcome


def _blind_nodes(path: str, member: _Member, group: Group, listener: Listener) -> list[str]:
    return list(filter(None, group.gather(None if finder()(path) else socket.gethostname())))


class _Leader:
    def __init__(self, member: _Member, config: Config) -> None:
        ranks, self._member = member.ranks, member
        local = decide_locally(config.model_copy(update={"workers": ranks.local_size}), in_process=True)
        self.config, self.on_cluster = local.model_copy(update={"workers": ranks.size}), ranks.local_size < ranks.size

    def _order(self, order: Callable[..., T], listener: Listener) -> T:
        self._member.store.set(f"order{self._member.orders}", self.config.model_dump_json())
        return self._member.obey(self.config, order, listener)

    def check_shared(self, folder: Location, what: str) -> None:
        if self.on_cluster:
            require_shared(folder, what, lambda path: self._order(partial(_blind_nodes, path), SilentListener(bool)))

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        return map(function, items)

    def workers(self, out: Location) -> AbstractContextManager[None]:
        return nullcontext()

    def run(self, work: Work[T], job: Job, listener: Listener, *, last: bool = True) -> T | None:
        return self._order(partial(_work, work, job), listener)


@contextmanager
def leading(ranks: Ranks, out: Location) -> Iterator[Launch]:
    """For the first process. Leaving it tells the others how the run in ``out`` has ended."""
    member, error = _Member(ranks), None

    def launch(config: Config) -> AbstractContextManager[Launcher]:
        return nullcontext(_Leader(member, config))

    try:
        yield launch
    except BaseException as cause:
        error = first_line(cause) if isinstance(cause, Exception) else "It was stopped."
        raise
    finally:
        with suppress(dist.DistError):
            member.store.set(END, json.dumps([out.uri, error]))
        member.wait_until(lambda: member.store.add(LEFT, 0) == ranks.size - 1)
        member.close()


def follow(ranks: Ranks) -> Location:
    """For every other process. Returns the folder of the finished run."""
    member = _Member(ranks)
    store = member.store
    try:
        with stop_on_signals() as stop:
            while not (stop or store.check([END])):
                if store.check([order := f"order{member.orders}"]):
                    member.obey(Config.model_validate_json(store.get(order)), None, SilentListener(stop.__bool__))
                else:
                    time.sleep(POLL_S)
            if stop:
                member.wait_until(lambda: store.check([END]))
                stop.leave()
        out, error = json.loads(store.get(END))
    except DistDignnError:
        member.wait_until(lambda: store.check([END]))
        raise
    except dist.DistError as cause:
        raise TrainingError(f"The first worker has gone ({first_line(cause)}). Continue with --resume.") from cause
    finally:
        with suppress(dist.DistError):
            store.add(LEFT, 1)
        member.close()
    if error:
        raise TrainingError(f"The first worker has ended the run: {error}")
    return Location.of(out)
