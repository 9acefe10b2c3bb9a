"""One evaluator for every model."""

import copy

import pytest
import torch
from torch.testing import assert_close

from dist_dignn.models.layerwise import infer, plan_evaluation
from dist_dignn.spellings import MODELS
from tests.support.allocations import Allocations
from tests.support.graphs import shapes, small_data, tissue
from tests.support.models import build_model, training_set

pytestmark = pytest.mark.filterwarnings("ignore::dist_dignn.ConvergenceWarning")
GRAPHS = {
    "one graph": lambda: small_data(directed=True, weighted=True, sparse=True),
    "labelled graphs": shapes,
    "nodes of many graphs": lambda: [tissue(seed, 20) for seed in range(10)],
}


def build(job):
    batch = training_set(job).evaluated[0].batch
    model = build_model(job.config, job.partition.info.graph, batch.ids, 0)
    return model, batch


@pytest.mark.parametrize(
    ("name", "graph", "head"),
    [
        (name, graph, head)
        for name in [*MODELS, "examples.attention:SageGat"]
        for graph, head in (
            ("one graph", "linear"),
            ("labelled graphs", "linear"),
            ("nodes of many graphs", "residual"),
        )
        if name not in ("linkx", "label-propagation") or graph == "one graph"
    ],
)
@torch.no_grad()
def test_chunks_give_the_outputs_and_statistics_of_a_plain_pass(name, graph, head, make_job):
    settings = {"model": name, "encoder": "auto", "head": head, "layers": 3, "hidden": 20, "iterations": 3}
    settings |= {"norm": "batch", "residual": True} if name in ("sage", "gat") else {}
    model, batch = build(
        make_job(GRAPHS[graph](), dtype="float64", **settings | ({} if graph == "one graph" else {"encoder": "mlp"}))
    )
    plain = copy.deepcopy(model).eval()
    pieces = list(infer(model, batch, budget=2**14, most_rows=len(batch.ids)))
    assert len(pieces) > 2
    assert_close(torch.cat([piece.outputs for piece in pieces]), plain(batch), rtol=0, atol=1e-10)
    assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=1e-10)
    rows = torch.cat([batch.ids[piece.rows] for piece in pieces])
    assert torch.equal(rows, plain.head_rows(batch).ids)


@pytest.mark.parametrize(
    "settings", [{"model": "kipf-gcn", "layers": 16}, {"model": "appnp"}, {"model": "mlp", "head": "residual"}]
)
def test_a_deep_model_evaluates_within_eval_memory(settings, make_job):
    nodes, budget = 4000, 3 * 2**20
    model, batch = build(make_job(small_data(nodes, 10_000), hidden=128, **settings))
    peaks = []
    for allowed in (budget, 2**40):
        with Allocations() as made:
            assert sum(len(piece.outputs) for piece in infer(model, batch, allowed, nodes)) == nodes
        peaks.append(made.peak)
    estimate = plan_evaluation(model, nodes, 4, budget).peak_bytes
    assert peaks[0] <= estimate <= budget < peaks[1]
    # The estimate allows for chunks of columns, which only a model that mixes over the edges has.
    assert peaks[0] > 0.75 * estimate or settings["model"] == "mlp"
