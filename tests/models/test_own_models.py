"""What a user's own model can do with its ``WorkerGraph``."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import dist_dignn
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.job import Epoch
from dist_dignn.loaders.batch import SparseRows
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.nn import WorkerGraph
from dist_dignn.training.worker import run_trial
from examples.attention import SageGat
from tests.support.graphs import small_data
from tests.support.models import build_model
from tests.support.workers import Listener, run_job

OWN = "tests.support.models"


@pytest.fixture
def built(make_job):
    """The model, its batch, and which pairs (target, source) are joined."""

    def build(model, **graph):
        job = make_job(small_data(30, 90, **graph), model=model, dtype="float64")
        batch = load_worker_data(job.partition, job.config, Group(), torch.device("cpu")).whole
        joined = batch.graph.multiply(torch.eye(30, dtype=torch.float64)) > 0
        return build_model(job.config, job.partition.info.graph, batch.ids, 0).eval(), batch, joined

    return build


def assert_same_with_gradients(ours, expected, model):
    gradients = [torch.autograd.grad(outputs.sin().sum(), list(model.parameters())) for outputs in (ours, expected)]
    assert_close([ours, gradients[0]], [expected, gradients[1]], rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("directed", [False, True])
def test_attention_along_the_edges_is_masked_dense_attention(directed, built):
    model, batch, joined = built(f"{OWN}:Attention", directed=directed)
    queries, keys, values = model.module.project(batch.features).view(30, 3, 2, 4).permute(1, 2, 0, 3)
    shares = (queries @ keys.mT).masked_fill(~joined, -1e30).softmax(2) * joined
    x = (shares @ values).transpose(0, 1).flatten(1)
    assert_same_with_gradients(model(batch), model.module.head(x + ((x @ x.T).sigmoid() * joined) @ x), model)


def test_pygs_convolutions_give_what_they_give_on_the_plain_graph_from_sparse_features(built):
    model, batch, joined = built("examples.attention:SageGat", directed=True, sparse=True)
    module, given = model.module, []
    module.embed.register_forward_pre_hook(lambda _, inputs: given.append(type(inputs[0])))
    x = batch.features.to_dense() @ module.embed.weight + module.embed.bias
    for conv, norm in zip(module.convs, module.norms, strict=True):
        x = x + F.batch_norm(conv(x, joined.T.nonzero().T), None, None, norm.weight, norm.bias, training=True).relu()
    assert_same_with_gradients(model(batch), module.head(x), model)
    assert given == [SparseRows]


def test_the_example_learns_and_its_stored_model_scores_the_same(demo_graph):
    result = dist_dignn.train(demo_graph, model=SageGat, hidden=16, epochs=30, dropout=0.1)
    assert dist_dignn.load(result.out).score()["test_accuracy"] == result.test > 0.6


@pytest.mark.parametrize("model", ["Checkpointed", "Reentrant"])
@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_a_checkpoint_repeats_the_dropout_masks(model, make_job):
    plain, checkpointed = (
        run_job(Group(), make_job(small_data(), model=f"{OWN}:{name}", dtype="float64"))
        for name in ("TwoLayers", model)
    )
    np.testing.assert_allclose(checkpointed.runs[0].loss, plain.runs[0].loss, rtol=0, atol=1e-12)


def test_a_checkpoint_that_cannot_repeat_them_is_refused(make_job):
    with pytest.raises(InputError, match="preserve_rng_state"):
        run_job(Group(), make_job(small_data(), model=f"{OWN}:WithoutRngState"))


def test_every_solve_of_a_step_is_logged(make_job):
    run_trial(
        make_job(small_data(), model=f"{OWN}:ThreeSolves", epochs=1), Group(), torch.device("cpu"), heard := Listener()
    )
    (epoch,) = (event.metrics for event in heard.events if isinstance(event, Epoch))
    assert (epoch["forward_sweeps"], epoch["backward_sweeps"], epoch["forward_converged"]) == (7, 7, False)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda graph, x: graph.with_halo(x[:5]), "a row for each of 30 nodes"),
        (lambda graph, x: graph.aggregate(x, x[:, 0]), "a weight for each of"),
        (lambda graph, x: graph.edge_dot(x, x[:, :2]), "of one shape"),
        (lambda graph, x: graph.edge_softmax(x), "a score for each of"),
    ],
)
def test_a_wrong_shape_is_refused_before_a_kernel_reads_past_it(call, message, built):
    _, batch, _ = built("mlp")
    with pytest.raises(InputError, match=message):
        call(WorkerGraph(**vars(batch.graph), _batch=batch, _log=None, _training=False), batch.features)
