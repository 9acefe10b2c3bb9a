import pytest
import torch
from torch.autograd import gradgradcheck
from torch.func import functional_call

from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.nn import ImplicitDiffusion
from dist_dignn.tasks.registry import task_of
from tests.support.graphs import small_data


@pytest.mark.parametrize("laplacian", ["neural", "random_walk", "normalized"])
@pytest.mark.parametrize(("directed", "learned_weights"), [(False, False), (True, False), (False, True)])
def test_they_match_finite_differences(laplacian, directed, learned_weights):
    torch.manual_seed(0)
    edges = small_data(7, 9, directed=directed).edge_index
    layer = ImplicitDiffusion(4, [0.7, 2], laplacian, tol=1e-13, learn_mu=True).double()
    names, weight = dict(layer.named_parameters()), torch.ones(edges.shape[1], dtype=torch.float64)

    def call(x, weight, *parameters):
        return functional_call(layer, dict(zip(names, parameters, strict=True)), (x, edges, weight))

    inputs = (
        torch.randn(7, 4, dtype=torch.float64).requires_grad_(),
        weight.requires_grad_(learned_weights),
        *names.values(),
    )
    assert gradgradcheck(call, inputs, fast_mode=True)
    plain, again = (
        torch.autograd.grad(call(*inputs).square().sum(), inputs[0], create_graph=c)[0] for c in (False, True)
    )
    torch.testing.assert_close(again, plain)


def test_an_operation_of_the_trainer_refuses_them(make_job):
    job = make_job(small_data())
    batch = load_worker_data(job.partition, job.config, Group(), torch.device("cpu")).whole
    model = task_of(job.partition.info.graph).build(job.config, batch.ids, 0).network
    with pytest.raises(InputError, match="create_graph"):
        torch.autograd.grad(model(batch).sum(), list(model.parameters()), create_graph=True)


def test_a_mu_that_has_left_its_range_is_an_error():
    data, layer = small_data(), ImplicitDiffusion(24, learn_mu=True)
    layer.mu_shift.data.fill_(torch.nan)
    with pytest.raises(InputError, match="must stay positive"):
        layer(data.x, data.edge_index)
    layer = ImplicitDiffusion(24)
    layer.mu = torch.nn.Parameter(torch.tensor(-0.3))
    with pytest.raises(InputError, match="must stay positive"):
        layer(data.x, data.edge_index)
