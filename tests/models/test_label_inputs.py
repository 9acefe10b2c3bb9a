"""Training labels as inputs: they are used, and no other label is."""

import numpy as np
import pytest
import torch

import dist_dignn
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.models.layerwise import infer
from dist_dignn.nn.labels import shown
from dist_dignn.training.loop import SplitTrainer
from dist_dignn.training.progress import Progress
from tests.support.graphs import shapes, small_data
from tests.support.models import training_set
from tests.support.workers import Listener, run_job

NODES = torch.arange(120)
MASKS = {"train_mask": NODES < 60, "val_mask": (NODES >= 60) & (NODES < 90), "test_mask": NODES >= 90}
MODES = {"full graph": {}, "sampled": {"batch_size": 32, "fanout": "3,2"}}


def relabelled(nodes):
    graph = small_data(**MASKS)
    graph.y = torch.where(nodes & (graph.y >= 0), (graph.y + 1) % 3, graph.y)
    return graph


def trained(job):
    """The model of the last epoch, whichever was the best, and what it is evaluated on."""
    data = load_worker_data(job.partition, job.config, Group(), torch.device("cpu"))
    trainer = SplitTrainer(job, data, Progress(), None, Listener())
    trainer.run()
    return trainer.model.eval(), trainer.examples.evaluated[0]


def answers(model, data):
    return next(infer(model, data.batch, 2**30, 120)).outputs


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("encoder", ["neighbors", "table"])
def test_validation_and_test_labels_change_no_prediction(encoder, mode, make_job):
    settings = {"encoder": encoder, "label_inputs": 0.5, "linear_path": 0.5, "epochs": 4, "patience": 0, **MODES[mode]}
    (model, data), (other, other_data) = (
        trained(make_job(relabelled(nodes), **settings)) for nodes in (NODES < 0, NODES >= 60)
    )
    expected = answers(model, data)
    assert not torch.equal(data.labels, other_data.labels)
    assert torch.equal(answers(other, other_data), expected)
    assert torch.equal(other_data.stage_scores[0], data.stage_scores[0])

    # The same weights do notice the label of a training node.
    _, changed = trained(make_job(relabelled(NODES == 0), **settings))
    assert not torch.equal(answers(model, changed), expected)


@pytest.mark.parametrize("mode", MODES)
def test_a_node_that_is_asked_for_its_label_does_not_show_it(mode, make_job):
    settings = {"encoder": "table", "label_inputs": 0.5, "epochs": 1, **MODES[mode]}

    def first_batch(graph):
        return next(training_set(make_job(graph, **settings)).batches(0))

    model, _ = trained(make_job(relabelled(NODES < 0), **settings))
    labeled = first_batch(relabelled(NODES < 0))
    asked = torch.isin(NODES, labeled.batch.ids[labeled.rows][~shown(labeled.batch, labeled.shown)[labeled.rows]])
    assert 0.25 < asked.sum() / labeled.count < 0.75
    outputs = [model.train()(first_batch(relabelled(nodes)).batch) for nodes in (NODES < 0, asked, NODES < 60)]
    assert torch.equal(outputs[0], outputs[1]) and not torch.equal(outputs[0], outputs[2])


def test_neighbors_labels_tell_what_no_feature_does(make_job):
    """Each node's class is that of its clique, and all have the same features."""
    y = NODES % 12 % 2
    edges = (NODES[:, None] % 12 == NODES % 12).fill_diagonal_(False).nonzero().T
    graph = small_data(y=y, edge_index=edges, x=torch.ones(120, 4), **MASKS)
    scores = [run_job(Group(), make_job(graph, encoder="neighbors", label_inputs=s, epochs=30)).test for s in (0, 0.5)]
    assert scores == [0.5, 1]


def test_a_stored_model_is_not_scored_on_the_labels_that_another_graph_shows_it():
    graph = small_data(**MASKS)
    result = dist_dignn.train(graph, label_inputs=0.5, epochs=5, quiet=True)
    model = dist_dignn.load(result.out)
    assert model.score()["test_accuracy"] == result.test
    assert np.isfinite(model.geometry()[1]["chi"]).all()
    assert "train_accuracy" not in (scores := model.score(small_data(130))) and "test_accuracy" in scores


def test_a_table_is_refused_for_an_inductive_model():
    with pytest.raises(InputError, match=r"encoder=table does not apply, since .* not inductive"):
        dist_dignn.train(small_data(), encoder="table", inductive=True, quiet=True)


@pytest.mark.parametrize(
    ("graph", "settings"), [(small_data, {"inductive": True, "encoder": "neighbors"}), (shapes, {})]
)
def test_a_presets_label_inputs_give_way(graph, settings):
    result = dist_dignn.train(graph(), preset="cornell5", epochs=1, quiet=True, **settings)
    assert dist_dignn.load(result.out)._predictor.info.config.label_inputs == 0
