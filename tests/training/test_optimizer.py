import copy
import math
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from dist_dignn.nn.batch import TableRows
from dist_dignn.nn.one_hop import NodeTable
from dist_dignn.parallel import Group
from dist_dignn.training.optimizer import ShardedAdam


def parameters():
    torch.manual_seed(0)
    return nn.ParameterDict({"table": torch.randn(6, 3), "weight": torch.randn(3, 3)}).double()


def test_it_is_pytorchs_adam():
    ours = parameters()
    theirs = copy.deepcopy(ours)
    optimizer, reference = (
        ShardedAdam(ours, 0.05, 0.01, Group()),
        torch.optim.Adam(theirs.values(), 0.05, weight_decay=0.01),
    )
    for _ in range(20):
        reference.zero_grad()
        losses = [(model["table"] @ model["weight"]).sin().sum() for model in (ours, theirs)]
        sum(losses).backward()
        reference.step()
        assert math.isclose(optimizer.step(losses[0].detach()), losses[1].item(), rel_tol=1e-10)
    assert_close(dict(ours), dict(theirs), rtol=0, atol=1e-12)


def test_a_sparse_step_moves_only_its_rows_and_as_adam_would_on_their_own_clock():
    model = nn.ModuleDict({"nodes": NodeTable(torch.arange(6), 3, 1.0)}).double()
    table = model["nodes"].table
    first, alone = table.detach().clone(), table[4].detach().clone().requires_grad_()
    optimizer, reference = ShardedAdam(model, 0.05, 0.01, Group()), torch.optim.Adam([alone], 0.05, weight_decay=0.01)
    for rows in ([0], [0, 4], [1], [0], [4, 1]):
        places = torch.arange(len(rows))
        loss = model["nodes"].read(SimpleNamespace(table=TableRows(torch.tensor(rows), places, places)))[0].sin().sum()
        loss.backward()
        optimizer.step(loss.detach())
        if 4 in rows:
            reference.zero_grad()
            alone.sin().sum().backward()
            reference.step()
    assert_close(table[4], alone, rtol=0, atol=1e-14)
    assert torch.equal(table[[2, 3, 5]], first[[2, 3, 5]])
    assert optimizer.state["nodes.table.steps"].flatten().tolist() == [3, 2, 0, 0, 2, 0]
    assert not any(optimizer.state[f"nodes.table.{moment}"][[2, 3, 5]].any() for moment in ("mean", "square"))


@pytest.mark.parametrize("name", ["table", "weight"])
def test_a_gradient_that_is_not_finite_shows_in_the_loss(name):
    model = parameters()
    model[name].grad = torch.full_like(model[name], torch.inf)
    assert math.isnan(ShardedAdam(model, 0.1, 0, Group()).step(torch.tensor(1.0).double()))
