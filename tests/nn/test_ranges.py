"""A μ for each group of channels, learned μ, small μ in float32, and the direct solver."""

import pytest
import torch
from hypothesis import given
from torch.testing import assert_close

from dist_dignn.distributed import Group
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.nn import ImplicitDiffusion
from dist_dignn.nn.implicit import LEEWAY, range_in_hops
from dist_dignn.solvers import DiffusionSystem, elimination
from tests.nn.test_implicit import LAPLACIANS, assert_matches_dense, awkward_graphs, both_ways, random_graph
from tests.support import dense
from tests.support.graphs import small_data
from tests.support.roads import road_edges


def dense_groups(layer, x, edge_index, weight):
    delta = dense.laplacian(layer, x, dense.adjacency(len(x), edge_index, weight))
    parts = zip(x.chunk(layer.groups, 1), layer.current_mu(), strict=True)
    return torch.cat([torch.linalg.solve(torch.eye(len(x)) + delta / mu, part) for part, mu in parts], 1)


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("laplacian", LAPLACIANS)
def test_groups_and_the_gradient_of_their_mu_match_dense_solves(laplacian, directed, backend):
    x, edge_index = random_graph(channels=6, directed=directed)
    weight = torch.full((edge_index.shape[1],), 0.5).double().requires_grad_()
    layer = ImplicitDiffusion(6, [3.0, 0.5, 0.1], laplacian, 1e-12, learn_mu=True, backend=backend).double()
    layer.mu_shift.data.normal_()
    inputs, probe = [x.requires_grad_(), weight, *layer.parameters()], torch.randn_like(x)
    ours, expected = layer(x, edge_index, weight), dense_groups(layer, x, edge_index, weight)
    assert_close(ours, expected, rtol=0, atol=1e-8)
    gradients = [torch.autograd.grad((z * probe).sum(), inputs) for z in (ours, expected)]
    assert_close(*gradients, rtol=0, atol=1e-8)
    assert gradients[0][2].abs().min() > 1e-4


def test_each_group_is_solved_for_as_long_as_it_needs():
    x, edge_index = random_graph()
    alone = [ImplicitDiffusion(4, mu, "random_walk") for mu in (0.05, 2.5)]
    both = ImplicitDiffusion(8, [0.05, 2.5], "random_walk")
    expected = torch.cat([layer(part, edge_index) for layer, part in zip(alone, x.chunk(2, 1), strict=True)], 1)
    assert torch.equal(both(x, edge_index), expected)
    assert both.solves.forward == alone[0].solves.forward != alone[1].solves.forward


def test_a_learned_mu_finds_the_one_that_made_the_target_and_stays_in_its_bounds():
    x, edge_index = random_graph()
    target = ImplicitDiffusion(8, [0.2, 3.0], "random_walk")(x, edge_index)
    layer = ImplicitDiffusion(8, [1.0, 1.0], "random_walk", learn_mu=True)
    optimizer = torch.optim.Adam(layer.parameters(), 0.1)
    for _ in range(150):
        optimizer.zero_grad()
        (layer(x, edge_index) - target).square().sum().backward()
        optimizer.step()
    assert layer.current_mu().tolist() == pytest.approx([0.2, 3.0], rel=0.02)
    layer.mu_shift.data = torch.tensor([-1e30, 1e30])
    assert layer.current_mu().tolist() == pytest.approx([1 / LEEWAY, LEEWAY])


def test_influence_falls_to_one_over_e_within_the_range():
    node, mu = torch.arange(400), 1 / 800
    x = (node == 200).double()[:, None]
    z = ImplicitDiffusion(1, mu, "random_walk")(x, both_ways(torch.stack([node[1:], node[:-1]])))
    assert range_in_hops(mu) == pytest.approx(20) and float(z[200] / z[220]) == pytest.approx(torch.e, rel=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", ["auto", "cg", "chebyshev"])
@pytest.mark.parametrize("mu", [1e-3, 1e-5])
def test_a_small_mu_reaches_the_default_tolerance_in_float32(mu, solver):
    x, edge_index = torch.randn(400, 8), road_edges(400)
    z = (layer := ImplicitDiffusion(8, mu, "random_walk", solver=solver))(x, edge_index)
    exact = dense.equilibrium(layer, x.double(), edge_index)
    assert z.dtype == torch.float32 and (z - exact).norm() / exact.norm() < 1e-4
    assert layer.solves.forward.solver == solver.replace("auto", "elimination")


@pytest.mark.parametrize("laplacian", LAPLACIANS)
@given(graph=awkward_graphs())
def test_elimination_matches_a_dense_solve(laplacian, graph):
    x, edge_index, weight = graph
    weight = None if weight is None else weight.detach().repeat(2).requires_grad_(weight.requires_grad)
    layer = ImplicitDiffusion(x.shape[1], 0.01, laplacian, 1e-12, solver="elimination")
    assert_matches_dense(layer.double(), x, both_ways(edge_index), weight)


@pytest.mark.parametrize("small_core", [0, 512])
def test_what_elimination_leaves_of_an_expander_is_solved_too(small_core, monkeypatch):
    monkeypatch.setattr(elimination, "SMALL_CORE", small_core)
    x, edge_index = random_graph(400, 1600)
    layer = ImplicitDiffusion(8, 0.01, "neural", 1e-11, solver="elimination").double()
    assert_matches_dense(layer, x.requires_grad_(), edge_index)
    assert layer.solves.forward.converged and (layer.solves.forward.sweeps > 0) == (small_core == 0)


def test_a_tightened_rate_still_bounds_the_spectral_radius(make_job):
    job = make_job(small_data(), 1, dtype="float64")
    graph = load_worker_data(job.partition, job.config, Group(), torch.device("cpu")).whole.graph
    mass = graph.degree.clone()
    mass[graph.degree.argmax()] = 1e-6
    system = DiffusionSystem(graph, None, mass)
    loose = system.rate
    system.tighten(elimination.BOUND_STEPS)
    step = graph.multiply(torch.eye(len(mass), dtype=torch.float64)) / system.diagonal[:, None]
    radius = torch.linalg.eigvals(step).abs().max()
    assert loose > 0.999 and radius <= system.rate < 1.05 * radius


@pytest.mark.parametrize(
    ("mu", "message"), [([1, 2, 3], "cannot be cut into 3 equal groups"), ([], "positive"), ([1, -1], "positive")]
)
def test_a_list_of_mu_that_does_not_fit_is_refused(mu, message):
    with pytest.raises(ValueError, match=message):
        ImplicitDiffusion(4, mu)
