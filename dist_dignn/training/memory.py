"""This process's memory, as the operating system counts it."""

import ctypes
import platform
import resource
import sys
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def return_large_blocks() -> None:
    """Have glibc give every freed block of 8 MiB or more back to the system. It is for a process of our own.

    By default it keeps those under 32 MiB in its heaps, where a large shard's halos fragment into hundreds of MiB.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**23)
        libc.mallopt(M_TRIM_THRESHOLD, 2**26)


def peak_rss_mib() -> float:
    status = Path("/proc/self/status")
    if status.exists():
        # On Linux, getrusage would report the parent's peak if that was higher.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
