"""``adj_t`` as input, and torch-sparse's SpMM. ``make test-sparse`` runs these with the real library."""

from importlib.util import find_spec

import pytest
import torch
from torch.testing import assert_close

from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.graph.sources import open_graph
from dist_dignn.kernels import select_kernels, torch_backend
from dist_dignn.nn import ImplicitDiffusion
from tests.support.graphs import small_data
from tests.support.kernels import pattern, run_all
from tests.support.workers import run_job

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
INSTALLED = find_spec("torch_sparse") is not None
needs_it = pytest.mark.skipif(not INSTALLED, reason="needs torch-sparse: make test-sparse")
FORMS = pytest.mark.parametrize("form", ["coo", "csr", pytest.param("torch_sparse", marks=needs_it)])


def without_repeats():
    edge_index = small_data(directed=True).edge_index.unique(dim=1)
    return small_data(edge_index=edge_index, edge_weight=1 + edge_index[0] / 8)


def adj_t(form, data):
    sizes = (data.num_nodes,) * 2
    if form == "torch_sparse":
        from torch_sparse import SparseTensor

        return SparseTensor.from_edge_index(data.edge_index, data.edge_weight, sizes).t()
    matrix = torch.sparse_coo_tensor(data.edge_index.flip(0), data.edge_weight, sizes)
    return matrix if form == "coo" else matrix.to_sparse_csr()


@FORMS
def test_the_layer_takes_it_with_the_gradient_of_its_weights(form):
    data, layer = without_repeats(), ImplicitDiffusion(24)
    data.edge_weight.requires_grad_()
    outputs = layer(data.x, adj_t(form, data)), layer(data.x, data.edge_index, data.edge_weight)
    assert_close(*([z, *torch.autograd.grad(z.square().sum(), data.edge_weight)] for z in outputs))
    with pytest.raises(InputError, match="brings its own weights"):
        layer(data.x, adj_t(form, data), data.edge_weight)
    with pytest.raises(InputError, match=r"shape \(7, 7\), but this one has \(120, 120\)"):
        layer(data.x[:7], adj_t(form, data))


@FORMS
def test_a_data_object_may_hold_it(form, cache):
    data = without_repeats()
    sparse = small_data(edge_index=None, adj_t=adj_t(form, data))
    assert open_graph(sparse, cache).info.fingerprint == open_graph(data, cache).info.fingerprint
    assert sparse.edge_index is None


@needs_it
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_its_spmm_matches_the_reference(dtype):
    kernels = select_kernels("torch_sparse", torch.device("cpu"))
    assert_close(*(run_all(backend, pattern(), 24, dtype) for backend in (kernels, torch_backend)))


@needs_it
def test_training_with_its_spmm_gives_the_same_losses(make_job):
    graph, settings = small_data(directed=True, sparse=True), {"encoder": "linkx", "dtype": "float64"}
    ours, theirs = (run_job(Group(), make_job(graph, backend=name, **settings)) for name in ("numba", "torch_sparse"))
    assert theirs.runs[0].loss == pytest.approx(ours.runs[0].loss, abs=1e-9)


@pytest.mark.skipif(INSTALLED, reason="torch-sparse is installed")
def test_without_the_library_the_backend_says_how_to_install_it():
    with pytest.raises(InputError, match="pip install --no-build-isolation torch-sparse"):
        select_kernels("torch_sparse", torch.device("cpu"))
