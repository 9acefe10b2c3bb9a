"""The model against the same network built from PyTorch's own dense layers."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from dist_dignn.distributed import Group
from dist_dignn.loaders.batch import SparseRows
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.models.layerwise import infer
from dist_dignn.prediction.model_store import MODEL_FOLDER
from tests.support import dense
from tests.support.allocations import Allocations
from tests.support.graphs import small_data
from tests.support.models import build_model, stored_model, training_set
from tests.support.workers import run_job


def reference_logits(model, config, data):
    def linear(layer, x):
        return x @ layer.weight + layer.bias

    def norm(layer, x):
        return F.batch_norm(x, None, None, layer.weight, layer.bias, training=True)

    x, weight = data.x.double(), data.edge_weight.double()
    a = dense.adjacency(len(x), data.edge_index, weight)
    if config.normalize_features:
        x = F.normalize(x, p=1)
    if config.encoder == "ax":
        x = a @ x
    if config.encoder == "linkx":
        linkx = model.encoder
        from_a, from_x = a @ model.adjacency.table + model.adjacency.bias, linear(linkx.features, x)
        mixed = linkx.reduce(norm(linkx.mix_norm, linkx.mix(torch.cat([from_a, from_x], 1)).relu()))
        x = mixed.relu() + from_a / 2 + from_x / 2
    z = dense.equilibrium(
        model.diffusion, norm(model.embed_norm, linear(model.embed, x).relu()), data.edge_index, weight
    )
    return model.head(norm(model.head_norm, z) if config.model == "dignn" else z)


def build(job):
    batch = load_worker_data(job.partition, job.config, Group(), torch.device("cpu")).whole
    return build_model(job.config, job.partition.info.graph, batch.ids, split=0), batch


@pytest.mark.parametrize("name", ["dignn", "dignn-rw"])
@pytest.mark.parametrize("encoder", ["mlp", "ax", "linkx"])
@pytest.mark.parametrize("sparse", [False, True])
def test_logits_and_gradients_match_dense_layers(name, encoder, sparse, make_job):
    data = small_data(directed=sparse, weighted=True, sparse=sparse)
    job = make_job(data, model=name, encoder=encoder, normalize_features=sparse, dtype="float64", tol=1e-13)
    model, batch = build(job)
    ours, expected = model.eval()(batch), reference_logits(model, job.config, data)
    assert_close(ours, expected, rtol=0, atol=1e-9)
    gradients = [torch.autograd.grad(logits.sin().sum(), list(model.parameters())) for logits in (ours, expected)]
    assert_close(*gradients, rtol=1e-8, atol=1e-8)
    assert encoder == "ax" or isinstance(batch.features, SparseRows) == sparse


def test_the_table_label_inputs_and_the_contrast_match_dense_layers(make_job):
    data = small_data(edges=200, directed=True, weighted=True)
    settings = {"encoder": "table", "linear_path": 0, "head": "contrast", "hidden": 20}
    job = make_job(data, dtype="float64", tol=1e-13, **settings)
    model, _ = build(job)
    batch = training_set(job).evaluated[0].batch

    a = dense.adjacency(120, data.edge_index, data.edge_weight.double())
    root = (a > 0).sum(1, keepdim=True).double().clamp(min=1).sqrt()
    labels = torch.where(batch.labels.known[:, None], F.one_hot(data.y.clamp(min=0)).double() - 1 / 3, 0)
    table = model.adjacency.table
    x = root * F.normalize(a, p=1) @ (table + 3 * labels @ model.adjacency.labels.weight) + table / root
    x = x + 0.3 * (data.x.double() @ model.embed.weight + model.embed.bias)
    x = F.batch_norm(x.relu(), None, None, training=True)
    z = dense.equilibrium(model.diffusion, x, data.edge_index, data.edge_weight.double())
    z = (model.contrast.level(z) + model.contrast.difference(z - x)).relu()
    expected = model.head(F.batch_norm(z, None, None, training=True))
    assert_close(model.eval()(batch), expected, rtol=0, atol=1e-9)
    pieces = [piece.outputs for piece in infer(model, batch, budget=2**15, most_rows=120)]
    assert len(pieces) > 3
    assert_close(torch.cat(pieces), expected, rtol=0, atol=1e-9)


def test_backward_uses_the_dropout_masks_of_forward(make_job):
    model, batch = build(make_job(small_data(sparse=True), encoder="linkx", dropout=0.3, dtype="float64", tol=1e-13))

    def logits(bias):
        return torch.func.functional_call(model, {"encoder.features.bias": bias}, (batch,)).sin().sum()

    assert torch.autograd.gradcheck(logits, torch.randn(8, dtype=torch.float64, requires_grad=True))


@pytest.mark.parametrize("encoder", ["mlp", "linkx"])
@pytest.mark.parametrize(("name", "laplacian"), [("dignn", None), ("dignn-rw", None), ("dignn", "normalized")])
@pytest.mark.parametrize("directed", [False, True])
def test_a_pass_in_pieces_gives_the_plain_passes_logits_and_statistics(encoder, name, laplacian, directed, make_job):
    data = small_data(directed=directed, weighted=True, sparse=directed)
    model, batch = build(make_job(data, model=name, encoder=encoder, laplacian=laplacian, hidden=20, dtype="float64"))
    plain = copy.deepcopy(model).eval()
    pieces = [piece.outputs for piece in infer(model, batch, budget=2**15, most_rows=120)]
    assert len(pieces) > 3
    assert_close(torch.cat(pieces), plain(batch), rtol=0, atol=1e-11)
    assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=1e-11)


@pytest.mark.parametrize("encoder", ["mlp", "linkx"])
def test_a_pass_in_pieces_keeps_to_its_budget(encoder, make_job):
    nodes, width, budget = 4000, 128, 2**20
    model, batch = build(make_job(small_data(nodes, 10_000), encoder=encoder, hidden=width))
    peaks = []
    for allowed in (budget, 2**40):
        with Allocations() as made:
            assert sum(len(piece.outputs) for piece in infer(model, batch, allowed, nodes)) == nodes
        peaks.append(made.peak)
    promised = 4 * (nodes * width + 3 * batch.graph.csr.entries) + budget
    assert peaks[0] <= promised < peaks[1] / 2


def test_evaluation_stores_its_own_statistics(make_job):
    model, batch = build(make_job(small_data(), dtype="float64"))
    model.eval()(batch)
    embedded = model.embed(batch.features, batch).relu().detach().numpy()
    np.testing.assert_allclose(model.embed_norm.mean, embedded.mean(0))
    np.testing.assert_allclose(model.embed_norm.variance, embedded.var(0))


@pytest.mark.parametrize("budget", [2**30, 20_000])
@pytest.mark.parametrize("model", ["dignn", "dignn-rw"])
def test_a_stored_model_solves_for_its_classes_alone(model, budget, make_job, monkeypatch):
    job = make_job(small_data(), model=model, encoder="neighbors", hidden=20, dtype="float64", epochs=3)
    run_job(Group(), job)
    batch = load_worker_data(job.partition, job.config, Group(), torch.device("cpu")).whole
    stored, widths, sweep = stored_model(job.out / MODEL_FOLDER, batch.ids), set(), batch.graph.kernels.relax
    expected = stored(batch)
    monkeypatch.setattr(batch.graph.kernels, "relax", lambda *given: (widths.add(given[2].shape[1]), sweep(*given)))
    torch.testing.assert_close(torch.cat([piece.outputs for piece in infer(stored, batch, budget, 120)]), expected)
    assert widths == {3}


@pytest.mark.parametrize("settings", [{"encoder": "linkx"}, {"model": "sage", "batch_size": 60}], ids=str)
def test_products_in_bfloat16_change_the_loss_a_little(settings, make_job):
    jobs = (make_job(small_data(), **settings, matmul=kind, epochs=3) for kind in ("exact", "bfloat16"))
    exact, rounded = (run_job(Group(), job).runs[0].loss for job in jobs)
    assert rounded != exact and rounded == pytest.approx(exact, abs=0.02)
