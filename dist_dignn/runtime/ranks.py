"""The processes that torchrun has started, as its environment variables describe them."""

import os
from dataclasses import dataclass

from dist_dignn.config import Plan, Request
from dist_dignn.errors import InputError
from dist_dignn.runtime.launcher import cluster_address


@dataclass(frozen=True)
class Ranks:
    rank: int
    size: int
    local_rank: int
    local_size: int

    @classmethod
    def found(cls) -> "Ranks | None":
        """Nothing for a process that is alone."""
        if not all(os.environ.get(name) for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")):
            return None
        names = {"RANK": 0, "WORLD_SIZE": 1, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}
        try:
            ranks = cls(*(int(os.environ.get(name, default)) for name, default in names.items()))
        except ValueError as error:
            raise InputError(f"{', '.join(names)} must be whole numbers ({error}). Let torchrun set them.") from None
        return ranks if ranks.size > 1 else None

    def serve(self, request: Request) -> bool:
        """Whether they are the run's workers. If one worker or a Ray cluster is asked for, each has its own run."""
        given = "workers" in request
        config = request.as_plan()
        if cluster_address(config) or (given and config.workers == 1):
            return False
        if given and config.workers != self.size:
            raise InputError(
                f"torchrun has started {self.size} processes, but workers is {config.workers}. Leave --workers out."
            )
        return True


def spans_nodes(config: Plan) -> bool:
    ranks = Ranks.found()
    return ranks is not None and ranks.local_size < ranks.size == config.workers
