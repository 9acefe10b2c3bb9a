"""Workers that each hold a share of the edges and the signatures find what one worker does that holds them all."""

from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch

import dist_dignn
from dist_dignn.distributed import Group
from dist_dignn.graph.block import TRAIN
from dist_dignn.pairs import adjacency, alike, signatures
from dist_dignn.pairs.candidates import Candidates
from dist_dignn.pairs.links import Links
from dist_dignn.tasks.registry import task_of
from tests.support.graphs import small_data

NODES = 1500
SMALL_BUDGETS = (adjacency, "FETCHED_ENTRIES", 1), (signatures, "FETCHED_NUMBERS", 10_000), (alike, "CELL", 400)


def with_a_hub(random):
    edges = random.integers(NODES, size=(6000, 2))
    return np.vstack([edges, np.column_stack([np.full(NODES, 5), np.arange(NODES)])])


def in_pieces(random):
    """Long paths with a few shortcuts, whose solve is an elimination with a large core."""
    starts = random.permutation(3 * NODES)[: 3 * NODES - 20]
    return np.vstack([np.column_stack([starts, starts + 1]), random.integers(3 * NODES, size=(2 * NODES, 2))])


GRAPHS = {
    "undirected": (with_a_hub, {}, {"task": "link"}),
    "directed": (with_a_hub, {"directed": True}, {"task": "link", "matched_negatives": False}),
    "timed shop": (with_a_hub, {"bipartite": True, "time": "time"}, {"task": "link"}),
    "roads": (in_pieces, {}, {"task": "link"}),
    "labels": (with_a_hub, {"edge_label": "y"}, {"task": "edge"}),
    "timed labels": (with_a_hub, {"edge_label": "y", "directed": True, "time": "time"}, {"task": "edge"}),
}


def worked_out(group, job):
    """A fold's training pairs, the held-out pairs and some candidates, each with the numbers that order them."""
    task = task_of(job.partition.info.graph)
    data = task.load(job, group, torch.device("cpu"))
    with ExitStack() as stack:
        for budget in SMALL_BUDGETS:
            stack.enter_context(patch.object(*budget))
        graph = task.GRAPH(job.partition.store, task.graph, job.config, data=data)
        split = graph.split(0)
        folds = graph.folds(split)
        view = graph.view(split.visible & ~folds.hidden(4))
        held_out, order = graph.held_out(split, 0)
        rows = split.examples(TRAIN)
        training = graph.training(view, rows[folds.numbers[rows] == 4], held_out, graph.draws())
        pairs = training.pairs
        turns = group.rank + group.size * np.arange(len(pairs))
        found = {
            "rows": (graph.rows.numbers, split.roles, split.asked, folds.numbers),
            "training": (turns, pairs.sources, pairs.targets, pairs.roles, training.log_q, training.described.features),
            "held out": (order, held_out.sources, held_out.targets, view.describe(held_out).features),
        }
        if isinstance(graph, Links):
            sources = np.arange(0, graph.nodes, 5)
            listed = Candidates(graph, view, 3).of(sources[graph.owners.owns(sources)]).pairs
            found["candidates"] = graph.keys.directed(listed.sources, listed.targets), listed.targets
        else:
            asked = graph.store.edges()[:300]
            asked = asked if asked.times is None else replace(asked, times=asked.times + np.arange(300) / 100)
            own = np.arange(group.rank, 300, group.size)
            found["given"] = own, graph.folds_of(asked)[own]
    return found, len(view.structure.graph.neighbors)


@pytest.mark.parametrize("name", GRAPHS)
def test_three_workers_describe_and_draw_what_one_does(name, imported, make_job, workers):
    draw, options, settings = GRAPHS[name]
    random = np.random.default_rng(0)
    edges = pd.DataFrame(draw(random), columns=["source", "target"])
    edges = edges.assign(time=random.integers(200, size=len(edges)), y=random.integers(3, size=len(edges)))
    nodes = pd.DataFrame(random.normal(size=(NODES, 12))).add_prefix("x").assign(source=range(NODES))
    graph = imported(edges, **options) if name == "roads" else imported(edges, nodes, id="source", **options)
    settings = settings | {"signatures": 8, "dtype": "float64"}
    one, entries = worked_out(Group(), make_job(graph.path, **settings))
    shares, held = zip(*workers(3).call(worked_out, make_job(graph.path, 3, **settings)), strict=True)

    assert sum(held) == entries and max(held) < 0.5 * entries
    for what, (order, *columns) in one.items():
        their_order, *theirs = (np.concatenate(column) for column in zip(*(s[what] for s in shares), strict=True))
        assert len(order) >= 300
        np.testing.assert_array_equal(np.sort(their_order), np.sort(order), what)
        for own, other in zip(columns, theirs, strict=True):
            expected = own[np.argsort(order)].astype(float)
            found = other[np.argsort(their_order)]
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6 * (name == "roads"), err_msg=what)


def test_a_slow_start_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setattr("dist_dignn.long_steps.PROGRESS_S", -1)
    dist_dignn.train(small_data(), task="link", signatures=8, epochs=1, embeddings=False)
    said = capsys.readouterr().err
    assert said.count("Describing the training pairs: 50%") == 1
    assert said.index("pairs: 50%") < said.index("pairs: 100%") < said.index("epoch 1/1")
