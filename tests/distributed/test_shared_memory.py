import os
from unittest.mock import patch

import pytest
import torch

from dist_dignn.distributed import shared_memory


def rows(sender, receiver, turn):
    """Some are empty, and their number changes with every turn."""
    count = (3 * sender + receiver + turn) % 4 * 50
    return torch.arange(count * 3).view(count, 3).double() + 1000 * sender + 100 * receiver + turn


def exchange_many(group, fault):
    group = group.sibling(30)
    ranks = range(group.size)
    patches = {
        "none": patch.object(shared_memory, "MAX_KEPT_BYTES", 2000),
        "another machine": patch.object(shared_memory, "_place", lambda: [group.rank]),
        "no access": patch.object(os, "open", side_effect=PermissionError if group.rank else os.open),
    }
    with patches[fault]:
        for turn in range(30):
            sent = [rows(group.rank, other, turn) for other in ranks]
            received, _ = group.route(torch.cat(sent), list(map(len, sent)))
            assert torch.equal(received, torch.cat([rows(other, group.rank, turn) for other in ranks]))
    return group._shared_memory is not None


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="It needs Linux.")
@pytest.mark.parametrize("fault", ["none", "another machine", "no access"])
def test_rows_arrive_through_memory_if_all_workers_share_it_and_else_through_gloo(fault, workers):
    assert workers(2).call(exchange_many, fault) == [fault == "none"] * 2
