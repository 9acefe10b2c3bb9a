"""What workers on several machines need of them: shared storage, and the right network interface."""

import os
import time
import uuid
from collections.abc import Callable

import psutil

from dist_dignn.errors import InputError
from dist_dignn.storage import Location


def finder() -> Callable[[str], bool]:
    # A nested function travels by value, so a Ray node need not import this package, and PyTorch with it.
    def appears(path: str) -> bool:
        deadline = time.monotonic() + 3  # A network file system may take a moment.
        while not os.path.exists(path) and time.monotonic() < deadline:
            time.sleep(0.2)
        return os.path.exists(path)

    return appears


def require_shared(folder: Location, what: str, blind_nodes: Callable[[str], list[str]]) -> None:
    """Every node must see a file written just now: an equal path proves nothing.

    ``blind_nodes`` names those on which a ``finder`` misses the path.
    """
    if not folder.is_local:
        return
    folder = folder.nearest()
    writable = folder.is_writable()
    marker = folder / f".shared-{uuid.uuid4().hex}" if writable else folder
    try:
        if writable:
            marker.write_bytes(b"")
        blind = blind_nodes(marker.uri)
    finally:
        if writable:
            marker.remove()
    if blind:
        raise InputError(
            f"{what} is in {folder}, which the node at {blind[0]} does not share with this one. "
            "Put it on storage that every node mounts at the same path, or on s3:// or gs://."
        )


def use_interface_of(address: str) -> None:
    """Gloo listens where the host's name resolves to, which is often loopback, and out of the other nodes' reach."""
    for interface, addresses in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
