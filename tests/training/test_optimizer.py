import copy
import math

import torch
from torch import nn
from torch.testing import assert_close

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


def test_a_nan_in_the_tables_gradient_stops_the_update():
    model = parameters()
    model["weight"].grad, model["table"].grad = torch.ones(3, 3).double(), torch.full((6, 3), torch.nan).double()
    assert math.isnan(ShardedAdam(model, 0.1, 0, Group()).step(torch.tensor(1.0).double()))
    assert_close(dict(model), dict(parameters()))
