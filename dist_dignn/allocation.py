"""How a process of our own gets its memory, and how much it has had. A caller's process is left as it is."""

import ctypes
import gc
import platform
import sys
from contextlib import suppress
from pathlib import Path

HUGE_PAGES = "THP_MEM_ALLOC_ENABLE", "1"
"""With this in its environment from the start, PyTorch asks for large tensors in huge pages, which fault far less."""
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
FULL_COLLECTION_EVERY = 1000
"""In collections of the middle generation. A run's imports cause under 200 of those."""


def collect_fully_less_often() -> None:
    """The libraries make some 650,000 objects that live to the end, and each full collection would walk them all again.

    Short-lived cycles are collected as often as before.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, FULL_COLLECTION_EVERY)


def reuse_blocks(*, beside_halos: bool = False) -> None:
    """Have glibc keep freed blocks for the next step, since memory that goes back to the system must fault in again.

    It can keep those under 32 MiB. A large shard's halos would fragment its heaps by hundreds of MiB, so there the
    limit is lower.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**23 if beside_halos else 2**25)
        libc.mallopt(M_TRIM_THRESHOLD, 2**28)


def release_blocks() -> None:
    """Give the freed blocks back to the system. glibc does not reuse PyTorch's aligned ones well, so they pile up."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def memory_room(processes: int = 1) -> float:
    """The bytes for each, within the machine's memory, a container's, and the limits of a process."""
    import resource

    import psutil

    shared = [psutil.virtual_memory().total]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            shared.append(int(Path(path).read_text()))
    own = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS)]
    return min([min(shared) / processes, *(limit for limit in own if limit != resource.RLIM_INFINITY)])


def peak_rss_mib() -> float:
    status = Path("/proc/self/status")
    if status.exists():
        # On Linux, getrusage would report the parent's peak if that was higher.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 2**10
    import resource  # Windows lacks it, and must come as far as the sentence that says so.

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
