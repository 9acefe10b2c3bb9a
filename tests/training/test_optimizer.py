import copy
import math
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.loaders.batch import EmbeddingRows
from dist_dignn.nn.one_hop import AdjacencyLinear
from dist_dignn.training.optimizer import ShardedAdam

RATES = {"lr": 0.05, "weight_decay": 0.01}
REFERENCES = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}


def with_a_table():
    torch.manual_seed(0)
    return nn.ModuleDict({"nodes": AdjacencyLinear(torch.arange(6), 6, 3), "dense": nn.Linear(3, 3)}).double()


@pytest.mark.parametrize("settings", [{}, {"optimizer": "adamw", "schedule": "cosine", "clip_norm": 0.5}])
def test_it_is_pytorchs_optimizer_schedule_and_clipping(settings):
    ours, config = with_a_table(), Plan(**RATES, **settings)
    theirs = copy.deepcopy(ours)

    def groups(model):
        return [{"params": list(model["dense"].parameters()), "lr": 0.002, "weight_decay": 0.3}]

    optimizer = ShardedAdam(ours, config, Group(), groups(ours))
    reference = REFERENCES[config.optimizer]([*groups(theirs), {"params": theirs["nodes"].parameters()}], **RATES)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(reference, 20 if settings else math.inf)
    for step in range(20):
        reference.zero_grad()
        losses = [model["dense"](model["nodes"].table + model["nodes"].bias).sin().sum() for model in (ours, theirs)]
        sum(losses).backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), config.clip_norm or math.inf)
        reference.step()
        schedule.step()
        assert math.isclose(optimizer.step(losses[0].detach(), step / 20), losses[1].item(), rel_tol=1e-10)
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=1e-12)


@pytest.mark.parametrize("kind", REFERENCES)
def test_a_sampled_step_moves_only_its_rows_and_as_adam_would_on_their_own_clock(kind):
    model = with_a_table()
    table = model["nodes"].table
    first, alone = table.detach().clone(), table[4].detach().clone().requires_grad_()
    optimizer = ShardedAdam(model, Plan(**RATES, optimizer=kind), Group(), lazy=True)
    reference = REFERENCES[kind]([alone], **RATES)
    for rows in ([0], [0, 4], [1], [0], [4, 1]):
        places = torch.arange(len(rows))
        loss = (
            model["nodes"].message(SimpleNamespace(table=EmbeddingRows(torch.tensor(rows), places, places))).sin().sum()
        )
        loss.backward()
        optimizer.step(loss.detach())
        if 4 in rows:
            reference.zero_grad()
            alone.sin().sum().backward()
            reference.step()
    assert_close(table[4], alone, rtol=0, atol=1e-14)
    assert torch.equal(table[[2, 3, 5]], first[[2, 3, 5]])
    state = optimizer.state_dict()
    assert state["nodes.table.steps"].flatten().tolist() == [3, 2, 0, 0, 2, 0]
    assert not any(state[f"nodes.table.{moment}"][[2, 3, 5]].any() for moment in ("mean", "square"))


@pytest.mark.parametrize("name", ["nodes.table", "dense.weight"])
def test_a_gradient_that_is_not_finite_shows_in_the_loss(name):
    model = with_a_table()
    model.get_parameter(name).grad = torch.full_like(model.get_parameter(name), torch.inf)
    assert math.isnan(ShardedAdam(model, Plan(), Group()).step(torch.tensor(1.0).double()))
