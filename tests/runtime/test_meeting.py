"""torchrun's store keeps the keys of earlier attempts."""

import pytest
import torch.distributed as dist

from dist_dignn.runtime import meeting
from dist_dignn.runtime.meeting import Meeting
from dist_dignn.runtime.ranks import Ranks


@pytest.fixture
def start(monkeypatch):
    """``start(rank)`` is a new process, whose agent has counted restarts of its own."""
    agent = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": agent.port, "TORCHELASTIC_USE_AGENT_STORE": True}

    def process(rank):
        for name, value in (shared | {"WORLD_SIZE": 2, "RANK": rank, "TORCHELASTIC_RESTART_COUNT": rank}).items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(meeting, "_calls", iter([0]))
        return Meeting(Ranks(rank, 2, 0, 1))

    yield process
    del agent


def meet(first, second):
    first.welcome(0)
    return second.joined() and first.welcome(0)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_restarted_processes_share_new_keys_whichever_comes_first(order, start):
    old = start(0), start(1)
    assert meet(*old)
    old[0].store.set("end", "failed")
    new = {order[0]: start(order[0])}
    assert old[0].welcome(0)  # As it does on its way out.
    assert not (new[0].welcome(0) if 0 in new else new[1].joined())
    new[order[1]] = start(order[1])
    assert meet(new[0], new[1])
    new[0].store.set("order", "train")
    assert new[1].store.get("order") == b"train"
    assert not new[1].store.check(["end"])
    assert old[1].is_outdated()
    assert not new[1].is_outdated()


def test_agents_on_one_host_use_loopback(start):
    first = start(0)
    assert meet(first, start(1))
    assert first.own_address() == "127.0.0.1"
