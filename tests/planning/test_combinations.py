"""Every component works with every other, but for the combinations that are listed here with their reasons."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from dist_dignn.config import Request
from dist_dignn.distributed import Group
from dist_dignn.graph.sources import open_graph
from dist_dignn.job import Job
from dist_dignn.pairs.graph import PairGraph
from dist_dignn.partition import ensure_partition, ensure_regions
from dist_dignn.planning.checks import check_plan, settings_without_effect
from dist_dignn.planning.needs import unmet_needs
from dist_dignn.planning.plan import make_plan
from dist_dignn.spellings import MODELS
from dist_dignn.storage import Location
from dist_dignn.tasks.registry import task_of, with_task
from dist_dignn.training.loop import SplitTrainer
from dist_dignn.training.progress import Progress
from dist_dignn.training.steps import evaluate, train_step
from tests.support.graphs import shapes, small_data
from tests.support.tables import customers, importer
from tests.support.workers import Listener

OWN_MODEL = "examples.heat:Heat"
PARTS = {"sampler": "parts", "batch_size": 12}
FEATURES = {
    "label_inputs": {"label_inputs": 0.5},
    "known_labels": {"known_labels": True},
    "label_propagation": {"label_propagation": True},
    "linear_path": {"linear_path": 0.5},
    "boosting": {"boosting": True},
    "bins": {"bins": 2},
    **{encoder: {"encoder": encoder} for encoder in ("ax", "neighbors", "table", "linkx")},
    **{head: {"head": head} for head in ("contrast", "residual")},
    "parts": PARTS,
    "channels": {"layout": "channels"},
    "class_weights": {"class_weights": "balanced"},
}
SITUATIONS = {
    **{name: (name, {}) for name in ("classes", "multilabel", "regression", "time", "graphs")},
    "links": ("rich", {"task": "link"}),
    "edges": ("rich", {"task": "edge"}),
    "parts": ("classes", PARTS),
    "inductive": ("classes", {"inductive": True}),
    "class_weights": ("classes", {"class_weights": "balanced"}),
}
"""A graph, and settings."""
OF_MODELS = ("label_inputs", "known_labels", "label_propagation", "linear_path", "table", "ax", "contrast", "parts")
PAIRWISE = {
    **{
        (situation, feature): (graph, settings | FEATURES[feature])
        for situation, (graph, settings) in SITUATIONS.items()
        for feature in FEATURES
    },
    **{
        (model, feature): ("rich" if feature == "edge_features" else "classes", {"model": model} | settings)
        for model in (*MODELS, OWN_MODEL)
        for feature, settings in (
            {name: FEATURES[name] for name in OF_MODELS} | {"edge_features": {"edge_features": True}}
        ).items()
    },
}
REFUSED = {
    "no edge leads from a training graph to a held-out one": {
        "graphs": ["label_inputs", "known_labels", "label_propagation"]
    },
    "a held-out one has no node that was trained": {"graphs": ["table", "linkx"]},
    "whose batches are whole graphs": {"graphs": ["parts"]},
    "no node has one to send": {
        "links": ["label_inputs", "label_propagation"],
        "edges": ["label_inputs", "label_propagation"],
    },
    "the known labels of links are the edges themselves": {"links": ["known_labels"]},
    "may lie in any two parts": {"links": ["parts"], "edges": ["parts"]},
    "no classes": {"links": ["class_weights"], "regression": ["class_weights"]},
    "node embeddings are not inductive": {"inductive": ["table", "linkx"]},
    "depend on both ends at every iteration": {"gind": ["parts"]},
    "reads no historical embeddings": {OWN_MODEL: ["parts"]},
    "is one solve over the whole graph": {"label-propagation": ["parts"]},
    "reads no features": {"label-propagation": ["table", "ax", "edge_features"]},
}
REASONS = {
    (other, feature): reason
    for reason, others in REFUSED.items()
    for other, features in others.items()
    for feature in features
}
LOADERS = {"full graph": {}, "neighbors": {"batch_size": 12, "fanout": "2"}, "parts": PARTS}
STAGES = {"label_inputs": 0.5, "known_labels": True, "label_propagation": True, "linear_path": 0.5}
SMALL = {"hidden": 4, "signatures": 8, "layers": 1, "ranges": 1, "iterations": 2, "tol": 0.1, "mu": 3, "epochs": 1}


@pytest.fixture(scope="module")
def job_for(tmp_path_factory):
    folder = tmp_path_factory.mktemp("combinations")
    cache = Location.of(folder / "cache")
    edges, nodes = customers(40)
    nodes["joined"] = np.arange(40)
    tiny = partial(small_data, 40, 60)
    graphs = {
        "classes": tiny(),
        "multilabel": tiny(task="multilabel"),
        "regression": tiny(task="regression"),
        "rich": tiny(rich=True),
        "graphs": shapes(12),
        "time": importer(folder)(edges, nodes, label="label", node_time="joined").path,
    }
    stores = {name: open_graph(graph, cache) for name, graph in graphs.items()}
    described = {}

    def job(graph, request):
        if (key := (graph, request["task"])) not in described:
            store = with_task(stores[graph], request, None)[0]
            regions = ensure_regions(task_of(store.info).clustered_graph(store, cache), cache)
            described[key] = replace(ensure_partition(store, 1, cache), regions=regions)
        partition = described[key]
        return Job(make_plan(request.suggest(SMALL), partition.info.graph), partition, Location.of(folder))

    return job


@pytest.fixture(autouse=True)
def short_fits(monkeypatch):
    """What is fitted before the first step is the same for every model, so it is done once, or briefly."""
    structure = PairGraph._structure
    signatures = {}

    def remembered(graph, visible, labels):
        key = type(graph), visible.tobytes(), labels
        return signatures.get(key) or signatures.setdefault(key, structure(graph, visible, labels))

    monkeypatch.setattr(PairGraph, "_structure", remembered)
    monkeypatch.setattr("dist_dignn.pairs.examples.MAX_CUTS", 1)
    monkeypatch.setattr("dist_dignn.stages.label_propagation.STEPS", 2)
    monkeypatch.setattr("dist_dignn.stages.label_propagation.FOLDS", 1)
    monkeypatch.setattr("dist_dignn.stages.ridge.PENALTY", 1e3)
    monkeypatch.setattr("dist_dignn.stages.pipeline.BLENDS", [(1, 0), (0.5, 0.5)])


def take_a_step(job):
    """And evaluate. The loss is NaN if any gradient is."""
    graph = job.partition.info.graph
    check_plan(job.config, graph)
    trainer = SplitTrainer(job, task_of(graph).load(job, Group(), torch.device("cpu")), Progress(), None, Listener())
    batches = trainer.examples.batches(0)
    loss = train_step(trainer.model, trainer.objective, trainer.optimizer, next(batches))
    batches.close()
    examples = trainer.examples.evaluated
    chooses = trainer.pipeline.to_choose(late=True)
    scores = evaluate(trainer.pipeline, trainer.objective, examples, [job.config.metric], job, chooses=chooses)
    assert math.isfinite(loss)
    assert math.isfinite(scores["val_loss"])


def test_at_most_25_combinations_are_refused():
    assert len(PAIRWISE) == 256 + 9 + 2 * 10  # With kipf-gcn as a model of its own, with boosting and with bins.
    assert len(REASONS) <= 25
    assert REASONS.keys() <= PAIRWISE.keys()


@pytest.mark.filterwarnings("ignore::dist_dignn.ConvergenceWarning")
@pytest.mark.parametrize("other", [*SITUATIONS, *MODELS, OWN_MODEL])
def test_each_feature_trains_in_each_situation_and_with_each_model_or_is_refused_for_its_reason(other, job_for):
    for (own, feature), (graph, settings) in PAIRWISE.items():
        if own != other:
            continue
        job = job_for(graph, Request.of(settings))
        info = job.partition.info.graph
        refusals = list(unmet_needs(job.config, info).values())
        if (other, feature) in REASONS:
            assert REASONS[other, feature] in "".join(refusals), feature
        else:
            assert not refusals, feature
            assert settings.keys().isdisjoint(settings_without_effect(job.config, info)), feature
            take_a_step(job)


@pytest.mark.filterwarnings("ignore::dist_dignn.ConvergenceWarning")
@pytest.mark.parametrize("task", ["classes", "multilabel", "regression", "graphs", "links", "edges"])
def test_every_task_model_and_loader_trains_with_every_stage_that_applies(task, job_for):
    graph, settings = SITUATIONS[task]
    trained = 0
    for model in (*MODELS, OWN_MODEL):
        for loader in LOADERS.values():
            job = job_for(graph, Request.of({"model": model, **settings, **loader}).suggest(STAGES))
            is_of_classes = task == "classes" or model != "label-propagation"
            if is_of_classes and not unmet_needs(job.config, job.partition.info.graph):
                take_a_step(job)
                trained += 1
    assert trained >= 2 * (len(MODELS) - 1)
