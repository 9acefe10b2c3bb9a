"""One driver at a time in a run's folder on an object store, which has no locks.

A driver writes an object of its own and then lists them all. S3 and GCS list what was written before, so at most one
driver finds itself alone. It renews its object for as long as it lives.
"""

import itertools
import logging
import random
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dist_dignn.storage import Location

log = logging.getLogger(__name__)
LEASES = ".leases"
RENEW_S = 3
EXPIRE_S = 30
"""A lease that is watched for this long and never renewed is a killed driver's. No two clocks are compared."""


def holders(out: Location) -> list[str]:
    """The names of the leases. A local folder has a file lock in their place."""
    return [] if out.is_local else [lease.name for lease in (out / LEASES).children()]


@contextmanager
def leased(out: Location) -> Iterator[bool]:
    """Yields whether this driver has got the folder."""
    lease = out / LEASES / uuid.uuid4().hex
    released = threading.Event()
    renewer = threading.Thread(target=_renew, args=(lease, released), name="lease", daemon=True)
    try:
        if acquired := _acquire(out, lease):
            renewer.start()
        yield acquired
    finally:
        released.set()
        if renewer.is_alive():
            renewer.join()
        with suppress(OSError):  # It expires.
            lease.remove()


def _acquire(out: Location, lease: Location) -> bool:
    while _others_end(out):
        lease.write_bytes(b"0")
        if holders(out) == [lease.name]:
            return True
        # Two have come at once. Both step back, and the one that returns first gets the folder.
        lease.remove()
        time.sleep(random.SystemRandom().uniform(0, RENEW_S))
    return False


def _others_end(out: Location) -> bool:
    """Wait until the leases are released or have expired, unless one of them is renewed."""
    seen = _read(out)
    if seen:
        log.info("Waiting up to %d s to see whether another driver still uses %s", EXPIRE_S, out)
    deadline = time.monotonic() + EXPIRE_S
    while seen and time.monotonic() < deadline:
        time.sleep(RENEW_S / 2)
        now = _read(out)
        seen = {name: count for name, count in seen.items() if name in now}
        if any(now[name] != count for name, count in seen.items()):
            return False
    for name in seen:
        (out / LEASES / name).remove()
    return True


def _read(out: Location) -> dict[str, bytes]:
    """How often each lease has been renewed."""
    counts = {}
    for name in holders(out):
        lease = out / LEASES / name
        try:
            counts[name] = lease.read_bytes()
        except OSError:
            # Arrow reads an object in two requests, between which it may have been renewed or released.
            if lease.is_file():
                counts[name] = lease.read_bytes()
    return counts


def _renew(lease: Location, released: threading.Event) -> None:
    for count in itertools.count(1):
        if released.wait(RENEW_S):
            return
        with suppress(OSError):  # The next try may get through.
            if not lease.is_file():  # Another driver has taken over, which the next checkpoint notices.
                return
            lease.write_bytes(str(count).encode())
