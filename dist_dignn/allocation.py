"""How a process of our own gets its memory. A caller's process is left as it is."""

import ctypes
import platform

HUGE_PAGES = "THP_MEM_ALLOC_ENABLE", "1"
"""With this in its environment from the start, PyTorch asks for large tensors in huge pages, which fault far less."""
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def return_large_blocks() -> None:
    """Have glibc give every freed block of 8 MiB or more back to the system. It is for a process of our own.

    By default it keeps those under 32 MiB in its heaps, where a large shard's halos fragment into hundreds of MiB.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**23)
        libc.mallopt(M_TRIM_THRESHOLD, 2**26)
