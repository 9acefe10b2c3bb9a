"""Two hosts, each in network and mount namespaces of its own, joined by a veth pair."""

import contextlib
import shutil
from pathlib import Path

import pytest

from tests.support.processes import background, run, succeeds, wait_until

ADDRESSES = "10.213.0.1", "10.213.0.2"


@contextlib.contextmanager
def two_hosts(unshared, log):
    """Yields what to put before a command to run it on each. Each has its own content in the folder ``unshared``."""
    if not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        pytest.skip("needs ip (iproute2), unshare and nsenter (util-linux)")
    if (refusal := run("unshare", "--net", "--mount", "true")).returncode:
        pytest.skip(f"namespaces are not allowed here: {refusal.stderr.strip()}")
    with contextlib.ExitStack() as stack:
        holders = [
            stack.enter_context(background("unshare", "--net", "--mount", "sleep", "3600", log=log)) for _ in ADDRESSES
        ]
        wait_until(lambda: all(Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n" for holder in holders))
        hosts = [["nsenter", "--target", holder.pid, "--net", "--mount"] for holder in holders]
        succeeds(run(*hosts[0], "ip", "link", "add", "wire0", "type", "veth", "peer", "wire1", "netns", holders[1].pid))
        for number, (host, address) in enumerate(zip(hosts, ADDRESSES, strict=True)):
            network = f"ip link set lo up; ip address add {address}/24 dev wire{number}; ip link set wire{number} up"
            succeeds(run(*host, "sh", "-ec", f"{network}; mount -t tmpfs none {unshared}"))
        yield hosts
