import copy
import pickle
import warnings

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from dist_dignn import ConvergenceWarning, DistDignnError
from dist_dignn.kernels import torch_backend
from dist_dignn.nn import ImplicitDiffusion
from tests.support import dense
from tests.support.allocations import Allocations

LAPLACIANS = ["neural", "random_walk", "normalized", "unnormalized"]


def random_graph(nodes=30, edges=90, channels=8, directed=False, dtype=torch.float64):
    torch.manual_seed(0)
    edge_index = torch.randint(nodes, (2, edges))
    return torch.randn(nodes, channels, dtype=dtype), edge_index if directed else both_ways(edge_index)


def both_ways(edge_index):
    return torch.cat([edge_index, edge_index.flip(0)], dim=1)


@st.composite
def awkward_graphs(draw):
    """Small graphs with self-loops, repeats, isolated nodes, hubs, zero weights, zero features and twins."""
    nodes = draw(st.integers(1, 12))
    node = st.integers(0, nodes - 1)
    pairs = draw(st.lists(st.tuples(node, node), max_size=30))
    if draw(st.booleans()):
        pairs += [(other, 0) for other in range(nodes)]
    edge_index = torch.tensor(pairs, dtype=torch.long).reshape(-1, 2).T
    torch.manual_seed(draw(st.integers(0, 2**16)))
    weights = draw(st.sampled_from(["none", "fixed", "learned"]))
    # Sixteenths add up exactly, so that repeats cannot make an undirected graph asymmetric by rounding.
    weight = torch.randint(int(weights == "learned"), 40, (len(pairs),)).double() / 16
    if draw(st.booleans()):
        edge_index, weight = both_ways(edge_index), weight.repeat(2)
    x = torch.randn(nodes, draw(st.sampled_from([1, 3, 8, 16, 40, 64])), dtype=torch.float64)
    for _ in range(draw(st.integers(0, 2))):
        x[draw(node)] = x[draw(node)] if draw(st.booleans()) else 0
    return x.requires_grad_(), edge_index, None if weights == "none" else weight.requires_grad_(weights == "learned")


def assert_matches_dense(layer, x, edge_index, weight=None):
    inputs = [t for t in (x, weight, *layer.parameters()) if t is not None and t.requires_grad]
    probe = torch.randn_like(x)
    ours, expected = layer(x, edge_index, weight), dense.equilibrium(layer, x, edge_index, weight)
    assert_close(ours, expected, rtol=0, atol=1e-8)
    gradients = [torch.autograd.grad((z * probe).sum(), inputs) for z in (ours, expected)]
    assert_close(*gradients, rtol=0, atol=1e-8)


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("mu", [2.5, 0.1])
@pytest.mark.parametrize("laplacian", LAPLACIANS)
@given(graph=awkward_graphs())
def test_output_and_gradients_match_a_dense_solve(laplacian, mu, backend, graph):
    layer = ImplicitDiffusion(graph[0].shape[1], mu, laplacian, tol=1e-12, max_sweeps=50_000, backend=backend)
    assert_matches_dense(layer.double(), *graph)


@pytest.mark.parametrize("laplacian", LAPLACIANS)
@pytest.mark.parametrize(
    ("solver", "directed"),
    [("jacobi", False), ("jacobi", True), ("chebyshev", False), ("cg", False), ("picard", False), ("picard", True)],
)
def test_every_solver_matches_a_dense_solve(solver, directed, laplacian):
    x, edge_index = random_graph(directed=directed)
    layer = ImplicitDiffusion(8, 25.0 if solver == "picard" else 0.1, laplacian, 1e-12, solver=solver).double()
    assert_matches_dense(layer, x.requires_grad_(), edge_index)
    assert layer.solves.forward.solver == layer.solves.backward.solver == solver
    assert layer.solves.forward.converged and layer.solves.backward.converged


@pytest.mark.parametrize("solver", ["jacobi", "chebyshev", "cg"])
@pytest.mark.parametrize("mu", [2.5, 0.05])
@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-7])
def test_the_reported_bound_holds_in_its_norm(solver, mu, tol):
    x, edge_index = random_graph()
    layer = ImplicitDiffusion(8, mu, "random_walk", tol, solver=solver)
    exact = dense.equilibrium(layer, x, edge_index)
    error = layer(x, edge_index) - exact
    # Under the random walk, both χ and μχ + d are multiples of the degree.
    root = dense.adjacency(len(x), edge_index).sum(1, keepdim=True).sqrt()
    relative = (
        error.abs().max() / exact.abs().max() if solver == "jacobi" else (root * error).norm() / (root * exact).norm()
    )
    assert relative <= layer.solves.forward.error <= tol


def test_chebyshev_needs_five_sweeps_at_the_papers_mu():
    layer = ImplicitDiffusion(8, 2.5, "random_walk")
    layer(*random_graph())
    assert (layer.solves.forward.solver, layer.solves.forward.sweeps) == ("chebyshev", 5)


@pytest.mark.parametrize("laplacian", LAPLACIANS)
def test_float32_is_as_good_as_its_tolerance(laplacian):
    x, edge_index = random_graph(channels=32)
    layer = ImplicitDiffusion(32, laplacian=laplacian)
    z = layer(x.float(), edge_index)
    exact = dense.equilibrium(layer.double(), x, edge_index)
    assert z.dtype == torch.float32
    assert (z - exact).norm() / exact.norm() < 1e-4


@pytest.mark.parametrize("laplacian", LAPLACIANS)
def test_isolated_node_keeps_its_input(laplacian):
    x = torch.randn(4, 8)
    z = ImplicitDiffusion(8, laplacian=laplacian)(x, torch.tensor([[0, 1], [1, 0]]))
    assert_close(z[2:], x[2:], rtol=3e-7, atol=0)
    assert not torch.allclose(z[:2], x[:2])


def test_messages_flow_from_the_first_row_to_the_second():
    z = ImplicitDiffusion(1, 1.0, "random_walk")(torch.tensor([[1.0], [0.0]]), torch.tensor([[0], [1]]))
    assert z.flatten().tolist() == [1.0, 0.5]


def test_parameters_get_gradients_in_eval_mode_from_an_input_without_any():
    x, edge_index = random_graph()
    layer = ImplicitDiffusion(8, tol=1e-12).double().eval()
    assert_matches_dense(layer, x, edge_index)
    layer(x, edge_index).relu_().sum().backward()
    assert all(theta.grad.abs().sum() > 0 for theta in layer.parameters())


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("directed", [False, True])
def test_no_tensor_of_edges_by_channels_exists(backend, directed, monkeypatch):
    monkeypatch.setattr(torch_backend, "CPU_PIECE", 2**12)
    x, edge_index = random_graph(200, 5000, 32, directed)
    with Allocations() as made:
        ImplicitDiffusion(32, backend=backend).double()(x.requires_grad_(), edge_index).sum().backward()
    assert x.numel() <= made.largest <= 2 * edge_index.shape[1]


def test_what_backward_keeps_does_not_grow_with_the_sweeps():
    x, edge_index = random_graph()
    kept = {}
    for tol in (1e-1, 1e-12):
        layer, sizes = ImplicitDiffusion(8, tol=tol).double(), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t, sizes=sizes: sizes.append(t.nbytes) or t, lambda t: t):
            layer(x, edge_index)
        kept[layer.solves.forward.sweeps] = sum(sizes)
    assert len(kept) == 2 and len(set(kept.values())) == 1


def test_picard_reports_divergence_where_the_default_converges():
    x, edge_index = random_graph()
    with pytest.raises(DistDignnError, match=r"diverges.*residual.*Raise mu"):
        ImplicitDiffusion(8, 0.1, "random_walk", solver="picard")(x, edge_index)
    assert ImplicitDiffusion(8, 0.1, "random_walk")(x, edge_index).isfinite().all()


@pytest.mark.parametrize("solver", ["jacobi", "chebyshev", "cg", "picard"])
def test_reaching_the_cap_warns_once(solver):
    x, edge_index = random_graph()
    layer = ImplicitDiffusion(8, 2.5, "random_walk", 1e-9, solver=solver, max_sweeps=3)
    with pytest.warns(ConvergenceWarning, match=r"after 3 sweeps at .* short of the tolerance 1e-09"):
        layer(x, edge_index)
    with warnings.catch_warnings(action="error"):
        layer(x, edge_index)
    assert not layer.solves.forward.converged


def test_conjugate_gradients_say_when_rounding_is_the_limit():
    with pytest.warns(ConvergenceWarning, match="float64"):
        ImplicitDiffusion(8, 0.1, "random_walk", 1e-10, solver="cg")(*random_graph(dtype=torch.float32))


@pytest.mark.parametrize("solver", ["auto", "jacobi", "cg", "picard"])
@pytest.mark.parametrize("laplacian", ["neural", "random_walk"])
def test_nan_comes_out_as_nan(solver, laplacian):
    x, edge_index = random_graph(dtype=torch.float32)
    x[edge_index[0, 0]] = torch.nan
    assert ImplicitDiffusion(8, laplacian=laplacian, solver=solver)(x, edge_index).isnan().any()


@pytest.mark.parametrize("solver", ["chebyshev", "cg"])
def test_symmetric_solvers_refuse_unequal_weights(solver):
    with pytest.raises(ValueError, match=r"directed.*jacobi"):
        ImplicitDiffusion(1, solver=solver)(torch.ones(2, 1), torch.tensor([[0, 1], [1, 0]]), torch.tensor([1.0, 2.0]))


@pytest.mark.parametrize("weight", [-1.0, torch.nan, torch.inf])
def test_bad_weight_is_refused_by_its_edge(weight):
    with pytest.raises(ValueError, match=r"Edge 1 \(2 → 0\) has weight"):
        ImplicitDiffusion(1)(torch.ones(3, 1), torch.tensor([[0, 2], [1, 0]]), torch.tensor([1.0, weight]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mu": 0}, "mu must be positive"),
        ({"laplacian": "randomwalk"}, "Did you mean 'random_walk'"),
        ({"solver": "jacoby"}, "Did you mean 'jacobi'"),
        ({"backend": "numbs"}, "Did you mean 'numba'"),
        ({"tol": 0}, "between 0 and 1"),
        ({"max_sweeps": 0}, "at least 1"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        ImplicitDiffusion(4, **arguments)


@pytest.mark.parametrize(
    ("x", "edge_index", "message"),
    [
        (torch.ones(3, 5), torch.tensor([[0], [1]]), r"shape \(nodes, 4\)"),
        (torch.ones(3, 4).half(), torch.tensor([[0], [1]]), "float32 or float64"),
        (torch.ones(3, 4), torch.tensor([[0], [3]]), "x has 3 rows"),
        (torch.ones(3, 4), torch.tensor([[-1], [0]]), "x has 3 rows"),
        (torch.ones(3, 4), torch.tensor([[0, 1]]), r"shape \(2, edges\)"),
        (torch.ones(3, 4), torch.ones(2, 1), "integer"),
    ],
)
def test_bad_inputs_are_refused(x, edge_index, message):
    with pytest.raises(ValueError, match=message):
        ImplicitDiffusion(4)(x, edge_index)


def test_layer_drops_into_a_pyg_model():
    from torch_geometric import EdgeIndex
    from torch_geometric.nn import GCNConv, Sequential

    x, edge_index = random_graph(dtype=torch.float32)
    steps = [(GCNConv(8, 16), "x, edge_index -> x"), (ImplicitDiffusion(16), "x, edge_index -> x")]
    model = Sequential("x, edge_index", steps)
    expected = model(x, edge_index)
    with torch.autocast("cpu"):
        assert_close(model(x, edge_index), expected, atol=0.05, rtol=0)
    for twin in (copy.deepcopy(model[1]), pickle.loads(pickle.dumps(model[1]))):
        assert_close(twin(model[0](x, edge_index), EdgeIndex(edge_index)), expected)
    model.reset_parameters()
    assert not torch.allclose(model(x, edge_index), expected)


def test_evaluation_keeps_its_tolerance_where_training_has_a_looser_one():
    layer = ImplicitDiffusion(8, 2.1, "random_walk", 1e-4, train_tol=0.02)
    edges = torch.combinations(torch.arange(9)).T
    sweeps = []
    for training in (True, False):
        layer.train(training)(torch.randn(9, 8), torch.cat([edges, edges.flip(0)], 1))
        sweeps.append(layer.solves.forward.sweeps)
    assert sweeps == [2, 5]
