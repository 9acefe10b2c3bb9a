"""The DIGNN paper's theorems, as numerical facts."""

import math

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.utils import to_undirected

from dist_dignn import analysis
from dist_dignn.errors import InputError
from dist_dignn.nn import ImplicitDiffusion, diffuse

NODES = 20


@pytest.fixture(params=range(3))
def graph(request):
    """A connected graph that is not bipartite, features, a neural layer, and the geometry that it gives them."""
    torch.manual_seed(request.param)
    ring = torch.stack([torch.arange(NODES), torch.arange(1, NODES + 1) % NODES])
    edges = to_undirected(torch.cat([ring, torch.tensor([[0], [2]]), torch.randint(NODES, (2, 25))], dim=1))
    x, layer = torch.randn(NODES, 3).double(), ImplicitDiffusion(3, tol=1e-13).double().requires_grad_(False)
    return x, layer, *layer.geometry(x, edges)


def as_matrix(edges, weight, chi):
    return analysis.laplacian(torch.eye(len(chi)).double(), edges, weight, chi)


def test_divergence_is_the_negative_adjoint_of_the_gradient(graph):
    f, _, edges, weight, chi = graph
    g, varphi = torch.randn(len(weight), 3).double(), weight**0.3
    phi = weight / varphi**2
    on_edges = (analysis.gradient(f, edges, varphi) * g * phi[:, None]).sum() / 2
    assert_close(on_edges, -(f * analysis.divergence(g, edges, varphi, phi, chi) * chi[:, None]).sum())
    composed = -analysis.divergence(analysis.gradient(f, edges, varphi), edges, varphi, phi, chi)
    assert_close(composed, analysis.laplacian(f, edges, weight, chi))
    assert_close(analysis.dirichlet_energy(f, edges, weight), (f * composed * chi[:, None]).sum())


def test_the_spectrum_lies_within_the_bound_of_theorem_3(graph):
    x, layer, edges, weight, chi = graph
    spectrum = torch.linalg.eigvals(as_matrix(edges, weight, chi)).real
    c_chi, c_phi = (float(torch.linalg.matrix_norm(theta.weight, 2)) for theta in (layer.theta_chi, layer.theta_phi))
    reach = c_chi * float(x.norm(dim=1).max())
    assert spectrum.min() > -1e-12 and spectrum.max() <= 2 * c_phi**2 * reach * math.cosh(reach)
    assert analysis.largest_eigenvalue(edges, weight, chi) == pytest.approx(float(spectrum.max()), rel=1e-6)


@pytest.mark.parametrize("known", [torch.ones(NODES, dtype=torch.bool), torch.arange(NODES) % 4 == 0])
def test_the_fixed_point_minimizes_the_energy(known, graph):
    y, layer, edges, weight, chi = graph
    f = analysis.solve_constrained(y, known, edges, weight, chi, layer.mu, tol=1e-13).requires_grad_()

    def energy(f):  # Equation 13
        return analysis.dirichlet_energy(f, edges, weight) + layer.mu * ((f - y).square().sum(1) * chi)[known].sum()

    assert torch.autograd.grad(energy(f), f)[0].norm() < 1e-9 and energy(f) < energy(f + 0.01 * torch.randn_like(f))
    if known.all():
        assert_close(layer(y, edges), f)


def picard_errors(x, edges, weight, chi, mu):
    solution, z = diffuse(x, edges, weight, chi, mu, tol=1e-14), torch.zeros_like(x)
    for step in range(1, 12):
        z = x - analysis.laplacian(z, edges, weight, chi) / mu
        yield step, z - solution, solution


def test_the_rate_of_corollary_7_holds_in_the_norm_of_definition_1(graph):
    x, _, edges, weight, chi = graph
    top = analysis.largest_eigenvalue(edges, weight, chi)
    for step, error, solution in picard_errors(x, edges, weight, chi, 1.3 * top):
        assert (error * chi[:, None].sqrt()).norm() <= (solution * chi[:, None].sqrt()).norm() / 1.3**step


def test_in_the_plain_norm_a_star_breaks_that_rate():
    edges = to_undirected(torch.stack([torch.zeros(50).long(), torch.arange(1, 51)]))
    weight, degree, x = torch.ones(100).double(), edges[1].bincount().double(), torch.eye(51, 1).double()
    assert analysis.largest_eigenvalue(edges, weight, degree) == pytest.approx(2)
    assert any(e.norm() > z.norm() * (2 / 2.5) ** step for step, e, z in picard_errors(x, edges, weight, degree, 2.5))


def iterate(start, targets, known, edges, weight, chi, mu, steps=4000):
    """Equation 15."""
    delta, outflow = as_matrix(edges, weight, chi), torch.zeros_like(chi).index_add(0, edges[1], weight)
    c = torch.where(known[:, None], -delta / mu, torch.eye(NODES) - delta * (chi / outflow)[:, None])
    for _ in range(steps):
        start = targets * known[:, None] + c @ start
    return start


def test_over_smoothing_in_training_vanishes_once_the_geometry_depends_on_the_features(graph):
    x, layer, edges, *_ = graph
    y, known, other = torch.randn(NODES, 3).double(), torch.arange(NODES) % 4 == 0, torch.randn(NODES, 3).double()

    def equilibrium(layer, x):
        found = iterate(x, y, known, *layer.geometry(x, edges), mu=10)
        assert_close(found, analysis.solve_constrained(y, known, *layer.geometry(x, edges), mu=10))
        return found

    fixed = ImplicitDiffusion(3, laplacian="random_walk")
    assert_close(equilibrium(fixed, x), equilibrium(fixed, other))
    assert (equilibrium(layer, x) - equilibrium(layer, other)).norm() > 0.1


def test_over_smoothing_in_inference_vanishes_once_every_node_is_constrained(graph):
    x, layer, edges, weight, chi = graph
    nobody = torch.zeros(NODES, dtype=torch.bool)
    limit = iterate(x, x, nobody, edges, weight, chi, layer.mu, steps=20_000)
    assert limit.std(0).max() < 1e-7 < 0.3 < layer(x, edges).std(0).min()
    assert_close(analysis.solve_constrained(x, nobody, edges, weight, chi, layer.mu), limit)


def test_a_directed_graph_is_refused():
    with pytest.raises(InputError, match="both directions"):
        analysis.largest_eigenvalue(torch.tensor([[0], [1]]), torch.ones(1), torch.ones(2))
