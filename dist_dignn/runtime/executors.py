"""Choosing where the parts of an import run. One process loads neither Ray nor PyTorch."""

import os
from contextlib import AbstractContextManager, nullcontext

from dist_dignn.executor import Executor


def cluster_at(given: str | None) -> str | None:
    """``ray job submit`` tells a job of its cluster through ``RAY_ADDRESS``."""
    address = given or os.environ.get("RAY_ADDRESS")
    return None if address in (None, "", "local") else address


def open_executor(workers: int | None, address: str | None) -> AbstractContextManager[Executor]:
    """Ray is started or joined only on request, also inside a Ray job."""
    address = cluster_at(address) if workers or address else None
    if (workers or 1) == 1 and address is None:
        return nullcontext(Executor())
    from dist_dignn.runtime.ray.data import executor_on_ray

    return executor_on_ray(workers, address)
