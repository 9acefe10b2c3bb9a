"""How a process of our own gets its memory. A caller's process is left as it is."""

import ctypes
import platform

HUGE_PAGES = "THP_MEM_ALLOC_ENABLE", "1"
"""With this in its environment from the start, PyTorch asks for large tensors in huge pages, which fault far less."""
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def reuse_blocks(*, beside_halos: bool = False) -> None:
    """Have glibc keep freed blocks for the next step, since memory that goes back to the system must fault in again.

    It can keep those under 32 MiB. A large shard's halos would fragment its heaps by hundreds of MiB, so there the
    limit is lower.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**23 if beside_halos else 2**25)
        libc.mallopt(M_TRIM_THRESHOLD, 2**28)
