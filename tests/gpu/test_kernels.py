"""The compiled kernels and the layer on a device, against plain PyTorch."""

import pytest
import torch
from torch.testing import assert_close

from dist_dignn.distributed.meter import Stopwatch
from dist_dignn.nn import ImplicitDiffusion
from tests.support.graphs import small_data
from tests.support.kernels import assert_kernels_match, assert_layer_matches, pattern

pytestmark = pytest.mark.gpu
COMPILED = {"cuda": "triton", "cpu": "numba"}
"""By name, since `auto` would fall back on the reference."""


@pytest.mark.parametrize(("channels", "dtype"), [(5, torch.float32), (64, torch.float32), (70, torch.float64)], ids=str)
def test_the_kernels_match_the_reference(channels, dtype, device):
    assert_kernels_match(COMPILED[device.type], device, pattern(700, width=800), channels, dtype)


def test_the_layer_matches_the_reference(device):
    assert_layer_matches(COMPILED[device.type], device)


@pytest.mark.parametrize("laplacian", ["neural", "random_walk", "normalized", "unnormalized"])
@pytest.mark.parametrize("directed", [False, True])
def test_the_layer_gives_the_result_of_the_cpu(laplacian, directed, device):
    graph = small_data(directed=directed)
    torch.manual_seed(0)
    layer = ImplicitDiffusion(24, laplacian=laplacian, tol=1e-12).double()
    results = []
    for place, layer.backend in (("cpu", "torch"), (device, COMPILED[device.type])):
        x = graph.x.to(place, torch.float64).requires_grad_()
        z = layer.to(place)(x, graph.edge_index.to(place))
        gradients = torch.autograd.grad(z.square().sum(), [x, *layer.parameters()])
        results.append([tensor.cpu() for tensor in (z, *gradients)])
    assert_close(*results)


def test_the_kernels_run_on_a_gpu_that_is_not_the_current_one():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    assert_kernels_match("triton", "cuda:1", pattern(700, width=800), 5, torch.float32)


def test_a_stopwatch_covers_the_work_that_was_queued():
    matrix = torch.ones(4096, 4096, device="cuda")
    done = torch.cuda.Event()
    with Stopwatch(matrix.device) as stopwatch:
        for _ in range(50):
            matrix @ matrix
        done.record()
    assert stopwatch.seconds > 0
    assert done.query()
