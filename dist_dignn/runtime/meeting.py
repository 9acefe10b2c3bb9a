"""How torchrun's processes find each other again after a restart, and on which network.

torchrun's store outlives the processes, so each attempt needs keys of its own. ``TORCHELASTIC_RESTART_COUNT`` cannot
name them, since an agent does not count the restarts that another node has caused. So the first process numbers the
attempts. Each of the others leaves a random ticket in the store, and the first answers it with that number.
"""

import itertools
import os
import socket
import time
import uuid
from datetime import timedelta
from ipaddress import ip_address

import torch.distributed as dist
from pydantic import BaseModel

from dist_dignn.errors import TrainingError, first_line
from dist_dignn.runtime.ranks import Ranks

MEET_S = 600
"""How long the processes wait for each other to start."""
POLL_S = 0.02
ATTEMPTS = "attempts"
_calls = itertools.count()


class Arrival(BaseModel):
    ticket: str
    master: str
    """The address that ``MASTER_ADDR`` has on this process's host."""


class Meeting:
    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks
        self._all_joined = False
        try:
            store, _, _ = next(dist.rendezvous("env://", timeout=timedelta(seconds=MEET_S)))
            self._port = int(os.environ["MASTER_PORT"])
            with socket.create_connection((os.environ["MASTER_ADDR"], self._port), MEET_S) as connection:
                self._arrival = Arrival(ticket=uuid.uuid4().hex, master=connection.getpeername()[0])
        except (RuntimeError, OSError) as error:
            raise TrainingError(
                f"The processes did not meet: {first_line(error)}. Check MASTER_ADDR and MASTER_PORT."
            ) from error
        self._store = dist.PrefixStore(f"dist-dignn/{next(_calls)}", store)
        self._store.set(f"arrival/{ranks.rank}", self._arrival.model_dump_json())
        self._attempt = self._store.add(ATTEMPTS, 1) if ranks.rank == 0 else None

    @property
    def store(self) -> dist.Store:
        """The keys of this attempt."""
        assert self._attempt is not None
        return dist.PrefixStore(str(self._attempt), self._store)

    def welcome(self, seconds: float) -> bool:
        """For the first process: answer tickets until all the others have joined. Returns whether they have."""
        deadline = time.monotonic() + seconds
        # Once all have joined, a new ticket is that of a restarted process, and belongs to the next attempt.
        while not self._all_joined:
            answers = [self._answer(rank) for rank in range(1, self._ranks.size)]
            self._all_joined = all(answers)
            if time.monotonic() > deadline:
                break
            time.sleep(POLL_S)
        return self._all_joined

    def _answer(self, rank: int) -> bool:
        """Returns whether that process has read the answer. The ticket may still be that of one that has ended."""
        if not self._store.check([f"arrival/{rank}"]):
            return False
        ticket = self._arrival_of(rank).ticket
        self._store.set(f"welcome/{ticket}", str(self._attempt))
        return self.store.check([f"joined/{ticket}"])

    def joined(self) -> bool:
        """For every other process: whether the first has answered yet."""
        if self._attempt is None and self._store.check([answer := f"welcome/{self._arrival.ticket}"]):
            self._attempt = int(self._store.get(answer))
            self.store.set(f"joined/{self._arrival.ticket}", "")
        return self._attempt is not None

    def is_outdated(self) -> bool:
        """Whether the first process has been started again since it answered."""
        return self._attempt is not None and self._store.add(ATTEMPTS, 0) != self._attempt

    def own_address(self) -> str:
        """The address at which the other processes reach this one, once all have joined.

        Debian and Ubuntu resolve a host's own name to 127.0.1.1. So on the master's host, the route to ``MASTER_ADDR``
        is loopback, and the address that the other hosts have for it is used in its place.
        """
        if self._ranks.local_size == self._ranks.size:
            return "127.0.0.1"
        masters = (self._arrival_of(rank).master for rank in (self._ranks.rank, *range(self._ranks.size)))
        master = next((address for address in masters if not ip_address(address).is_loopback), "127.0.0.1")
        # Connecting a datagram socket chooses the route, and sends nothing.
        with socket.socket(socket.AF_INET6 if ":" in master else socket.AF_INET, socket.SOCK_DGRAM) as route:
            route.connect((master, self._port))
            return route.getsockname()[0]

    def _arrival_of(self, rank: int) -> Arrival:
        return Arrival.model_validate_json(self._store.get(f"arrival/{rank}"))
