"""GIND, IGNN, the baselines and a user's own model, against their formulas in dense matrices."""

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch.func import functional_call
from torch.testing import assert_close
from torch_geometric.nn import APPNP, GCNConv

import dist_dignn
from dist_dignn.distributed import Group
from dist_dignn.errors import ConvergenceWarning, InputError
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.models.papers.ignn import KAPPA, project_rows
from dist_dignn.nn import ImplicitDiffusion, diffuse
from dist_dignn.nn.ops.flows import tanh_flow
from dist_dignn.nn.ops.regularizers import REGULARIZERS
from dist_dignn.solvers.fixed_point import FixedPoint
from examples.heat import Heat
from tests.support import dense
from tests.support.graphs import small_data
from tests.support.models import build_model

EXACT = {"gradient": "implicit", "fixed_point": "anderson", "iterations": 2000, "tol": 1e-13}


@pytest.fixture
def built(make_job):
    """A model in float64, its batch, and the dense adjacency."""

    def build(data, **settings):
        job = make_job(data, **{"dtype": "float64", "hidden": 3, "dropout": 0, **settings})
        batch = load_worker_data(job.partition, job.config, Group(), torch.device("cpu")).whole
        model = build_model(job.config, job.partition.info.graph, batch.ids, 0)
        return model, batch, batch.graph.multiply(torch.eye(len(batch.ids), dtype=torch.float64))

    return build


def weighted(nodes=12, **more):
    return small_data(nodes, 2 * nodes, weighted=True, **more)


@pytest.mark.parametrize("directed", [False, True])
def test_the_fused_flow_and_its_gradient_are_those_of_the_formula(directed, built):
    _, batch, a = built(weighted(directed=directed))
    h = torch.randn(12, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0)).requires_grad_()
    t = (h[:, None] - h[None]).tanh()
    flow, sums = tanh_flow(h, batch)
    assert_close(flow, (a[..., None] * t).sum(1) - (a[..., None] * t).sum(0))
    assert_close(sums[:, 0], torch.stack([(a[..., None] * t**power).sum((0, 1)) for power in (1, 2)]))
    assert torch.autograd.gradcheck(lambda h: tanh_flow(h, batch), h)


@pytest.mark.parametrize("directed", [False, True])
def test_each_regularizer_gives_the_gradient_of_its_penalty(directed, built):
    _, batch, a = built(weighted(directed=directed))
    y = torch.randn(12, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0)).requires_grad_()
    cosines = F.normalize(y, dim=0).T @ F.normalize(y, dim=0)
    penalties = {
        "laplacian": (a * (y[:, None] - y[None]).square().sum(2)).sum() / 12,
        "decorrelation": (cosines - torch.eye(3)).square().mean(),
    }
    for name, penalty in penalties.items():
        assert_close(REGULARIZERS[name](y, batch), torch.autograd.grad(penalty, y)[0])


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("method", ["damped", "anderson"])
def test_ginds_equilibrium_zeroes_the_gradient_of_its_convex_objective(directed, method, built):
    settings = {**EXACT, "fixed_point": method, "edge_norm": False, "rescale": False, "double": False}
    model, batch, a = built(weighted(30, directed=directed), model="gind", **settings)
    with torch.no_grad():
        b = model.embed(batch.features, batch)
        z, n = model.equilibrium(b, batch)

    def gradient(z):
        z = z.clone().requires_grad_()
        h = n * model.implicit[0].k(z + b)
        objective = z.square().sum() / 2 + (a[..., None] * (h[:, None] - h[None]).cosh().log()).sum()
        return torch.autograd.grad(objective, z)[0].norm()

    assert model.solves.forward.converged and gradient(z) < 1e-10 < 1 < gradient(0 * z)


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "ignn"},
        {"model": "gind", "regularizer": "laplacian", "implicit_dropout": 0.2},
        {"model": "gind", "regularizer": "decorrelation", "regularizer_weight": 0.01, "edge_norm": False, "layers": 2},
    ],
)
def test_the_implicit_gradients_pass_gradcheck(settings, built):
    model, batch, _ = built(
        weighted(8, directed=True, x=torch.linspace(-2, 2, 16).sin().view(8, 2)), **EXACT, **settings
    )
    names, values = zip(*((name, p) for name, p in model.named_parameters() if "head" not in name), strict=True)

    def outputs(*values):
        return functional_call(model, dict(zip(names, values, strict=True)), batch)

    assert torch.autograd.gradcheck(outputs, values, fast_mode=True) and model.solves.backward.converged


def test_the_phantom_gradient_tends_to_the_implicit_one(built):
    def gradient(**settings):
        model, batch, _ = built(weighted(), model="gind", edge_norm=False, **EXACT | settings)
        return torch.autograd.grad(model(batch).square().sum(), model.embed.weight)[0]

    errors = [(gradient(gradient="phantom", gradient_iterations=k) - gradient()).norm() for k in (1, 20, 300)]
    assert errors[0] > errors[1] > 1e-6 > errors[2]


def test_ignn_solves_its_equation_and_keeps_its_weights_projected(built):
    model, batch, a = built(weighted(30), model="ignn", **EXACT)
    x, scale = model.embed(batch.features, batch), (a.sum(1) + 1).rsqrt()
    z = model.equilibrium(x, batch)
    assert_close(z, (model.implicit(scale[:, None] * (a + torch.eye(30)) * scale @ z) + x).relu())
    assert_close(
        project_rows(torch.tensor([[3.0, -2, 0.5], [0.2, -0.3, 0]]), 2), torch.tensor([[1.5, -0.5, 0], [0.2, -0.3, 0]])
    )
    run = dist_dignn.train(small_data(), model="ignn", hidden=4, lr=0.5, epochs=3)
    weight = safetensors.torch.load_file(f"{run.out}/model/weights.safetensors")["network.implicit.weight"]
    assert weight.abs().sum(1).max() == pytest.approx(KAPPA)


def test_anderson_needs_fewer_iterations_and_falling_short_is_said(built):
    rates = torch.linspace(0, 0.95, 6, dtype=torch.float64)[:, None]
    solved = [
        FixedPoint(name, 1e-9, 999)(lambda z: rates * z + 1, 0 * rates, Group()) for name in ("damped", "anderson")
    ]
    for z, _ in solved:
        assert_close(z, 1 / (1 - rates))
    damped, anderson = (outcome[0] for _, outcome in solved)
    assert anderson < damped / 3
    model, batch, _ = built(weighted(), model="gind", iterations=1)
    with pytest.warns(ConvergenceWarning, match="not at a fixed point"):
        model(batch)


def test_gcn_and_appnp_are_pygs(built):
    data = small_data(30, 60)
    data.edge_index = torch.unique(data.edge_index[:, data.edge_index[0] != data.edge_index[1]], dim=1)
    gcn, batch, _ = built(data, model="kipf-gcn")
    x, convs = batch.features, [GCNConv(24, 3).double(), GCNConv(3, 3).double()]
    for conv, weight, bias in zip(
        convs,
        (gcn.linears[0].weight.T, gcn.head.linear.weight),
        (gcn.linears[0].bias, gcn.head.linear.bias),
        strict=True,
    ):
        conv.lin.weight.data, conv.bias.data = weight, bias
    assert_close(gcn(batch), convs[1](convs[0](x, data.edge_index).relu(), data.edge_index))
    appnp = built(data, model="appnp")[0]
    assert_close(appnp.represent(batch), APPNP(10, 0.1)(appnp.linears[0](x, batch).relu(), data.edge_index))


def test_diffuse_solves_for_any_weights_and_the_layers_geometry_gives_back_its_output():
    data, random = small_data(9, 20, directed=True), torch.Generator().manual_seed(0)
    x, weight, chi = (torch.rand(shape, generator=random).double().requires_grad_() for shape in ((9, 2), 20, 9))
    w = dense.adjacency(9, data.edge_index, weight)
    expected = torch.linalg.solve(torch.eye(9) + (w.sum(1).diag() - w) / (0.7 * chi[:, None]), x)
    assert_close(diffuse(x, data.edge_index, weight, chi, 0.7, tol=1e-12), expected)
    assert torch.autograd.gradcheck(lambda x, w, c: diffuse(x, data.edge_index, w, c, tol=1e-13), (x, weight, chi))
    layer = ImplicitDiffusion(2, tol=1e-12).double()
    assert_close(diffuse(x, *layer.geometry(x, data.edge_index), tol=1e-12), layer(x, data.edge_index))
    with pytest.raises(InputError, match="must not be negative"):
        diffuse(x, data.edge_index, weight, -chi)


def test_a_users_class_trains_predicts_and_gives_its_geometry(demo_graph):
    result = dist_dignn.train(demo_graph, model=Heat, epochs=60, dropout=0.1, mu=0.5)
    model = dist_dignn.load(result.out)
    assert model.score()["test_accuracy"] == result.test > 0.6
    edges, nodes = (table.to_pandas() for table in model.geometry())
    np.testing.assert_array_equal(nodes["chi"], np.bincount(edges["target"], minlength=500))
    assert len(edges) == 8000 and edges["weight"].between(0, 1).all() and edges["weight"].std() > 0.01


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "nowhere:Net"}, "Cannot find the model nowhere:Net"),
        ({"model": "json:JSONDecoder"}, "must be a subclass of torch.nn.Module"),
        ({"model": "torch.nn:ReLU"}, r"must take \(features, outputs, settings\)"),
        ({"model": "linkx", "inductive": True}, "not inductive"),
    ],
)
def test_a_model_that_cannot_be_built_is_explained(settings, message):
    with pytest.raises(InputError, match=message):
        dist_dignn.train(small_data(), **settings)
