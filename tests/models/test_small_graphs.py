"""The short ways through a batch of small graphs give what the plain ones do."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from dist_dignn.distributed import Group
from dist_dignn.kernels import select_kernels
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.models.papers.dignn import GraphDignn
from dist_dignn.nn.kinds import kinds_of
from dist_dignn.nn.ops.graph_flows import GraphFlows
from tests.support.graphs import molecules
from tests.support.models import build_model

pytestmark = pytest.mark.filterwarnings("ignore::dist_dignn.errors.ConvergenceWarning")
EDGES = [{}, {"weighted": True}, {"directed": True}, {"directed": True, "weighted": True}]


@pytest.fixture
def built(make_job):
    def build(graphs, **settings):
        job = make_job(graphs, **{"dtype": "float64", "dropout": 0, **settings})
        data = load_worker_data(job.partition, job.config, Group(), torch.device("cpu"))
        return build_model(job.config, job.partition.info.graph, data.whole.ids, 0), data

    return build


def outputs_and_gradients(model, data):
    """In training, then in evaluation with the statistics that it leaves, and then with those frozen."""
    outputs = model.train()(data.whole)
    found = [outputs, *torch.autograd.grad(outputs.square().sum(), list(model.parameters()))]
    with torch.no_grad():
        found += [model.eval()(data.for_evaluation(0)), *(buffer.clone() for buffer in model.buffers())]
        for norm in model.norms():
            norm.frozen = True
        return [*found, model(data.whole)]


@pytest.mark.parametrize("edges", EDGES)
@pytest.mark.parametrize(
    "settings",
    [{"hidden": 24, "self_loops": True, "double": False}, {"rescale": False, "fixed_point": "anderson"}, {}],
)
def test_ginds_compiled_iteration_is_its_plain_one(edges, settings, built, monkeypatch):
    settings = {"model": "gind", "layers": 2, "iterations": 5, "gradient_iterations": 1, **settings}
    model, data = built(molecules(**edges), **settings)
    assert GraphFlows.serves(data.whole, model.width)
    found, stats = outputs_and_gradients(model, data), model.body.solves.forward
    monkeypatch.setattr(GraphFlows, "serves", lambda batch, width: False)
    assert_close(found, outputs_and_gradients(model, data))
    assert (stats.sweeps, stats.error) == pytest.approx(
        (model.body.solves.forward.sweeps, model.body.solves.forward.error)
    )


def test_gind_on_a_set_is_the_published_model_written_edge_by_edge(built):
    settings = {"layers": 3, "alpha": 0.15, "iterations": 4, "gradient_iterations": 1, "double": True, "rescale": True}
    model, data = built(molecules(), model="gind", **settings)
    batch, gind, csr = data.whole, model.body, data.whole.graph.csr
    rows, columns, n = csr.entry_rows(), csr.columns.long(), (2 * batch.graph.degree[:, None].clamp(min=1)) ** -0.5
    in_graph = (batch.graph_index[rows] == torch.arange(batch.graphs)[:, None]).double()
    nodes = torch.eye(csr.rows, dtype=torch.float64)
    differences, x = nodes[rows] - nodes[columns], gind.embed(batch.features, batch)

    z = torch.zeros_like(x)
    for _ in range(settings["iterations"]):
        z = z.detach()
        for block in gind.implicit:
            e = (differences @ (n * (block.k(z) + block.u(x) / n))).tanh()
            variance = in_graph.T @ (in_graph @ e.square() / in_graph.sum(1, keepdim=True).clamp(min=1))
            z = 0.85 * z - 0.15 * n * (differences.T @ (block.gain * e / (variance + 1e-5).sqrt())) @ block.k.weight
    pooled = (batch.graph_index == torch.arange(batch.graphs)[:, None]).double() @ (x + n * z)
    expected = model.head(pooled, batch.per_graph())

    gradients = torch.autograd.grad(expected.square().sum(), list(model.parameters()))
    assert_close(outputs_and_gradients(model, data)[: 1 + len(gradients)], [expected, *gradients])


def test_graphs_whose_rows_are_mixed_take_the_plain_iteration(built):
    batch = built(molecules(), model="gind")[1].whole
    assert not GraphFlows.serves(replace(batch, graph_index=batch.graph_index.flip(0)), 8)


def test_the_tanh_of_float32_is_good_to_rounding_and_keeps_nan(built):
    graph, kernels = built(molecules(), model="gind")[1].whole.graph, select_kernels("numba", torch.device("cpu"))
    h = torch.randn(graph.csr.rows, 16, generator=torch.Generator().manual_seed(0)) * torch.logspace(-12, 3, 16)
    h[graph.csr.columns[0], 3] = torch.nan
    found = kernels.tanh_flows(graph.csr, None, h)[1]
    exact = select_kernels("torch", h.device).tanh_flows(graph.csr, None, h)[1]
    assert_close(found, exact, rtol=2e-6, atol=0, equal_nan=True)
    assert found.isnan().any()


@pytest.mark.parametrize("edges", EDGES)
@pytest.mark.parametrize("laplacian", ["neural", "normalized"])
def test_dignn_by_kinds_of_node_is_dignn_by_nodes(edges, laplacian, built, monkeypatch):
    graphs, settings = molecules(**edges), {"model": "dignn", "laplacian": laplacian, "tol": 1e-12}
    model, data = built(graphs, **settings)
    assert model.body._by_kinds(data.whole) is not None
    found = outputs_and_gradients(model, data)
    monkeypatch.setattr(GraphDignn, "_by_kinds", lambda self, batch: None)
    assert_close(found, outputs_and_gradients(*built(graphs, **settings)))


def test_kinds_are_the_distinct_rows_if_there_are_few(built):
    features = built(molecules())[1].whole.features
    table, kinds = kinds_of(features)
    assert len(table) == 6 and torch.equal(table[kinds], features.to_dense())
    assert kinds_of(torch.arange(200.0)[:, None]) is None
    assert kinds_of(torch.tensor([[1e30, 0], [1e30, 1]])) is None, "Rounding gives these two rows one key."
