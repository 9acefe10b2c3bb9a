"""Where labels or links are pure chance, every held-out score is within three standard errors of chance.

Chance is a trivial predictor that deals the same answers out at random. Its mean and its standard error come from
permuting the labels, which is exact when labels and answers are independent. Its ROC-AUC is 0.5, as a constant's is; a
constant's F1 or RMSE would be the wrong yardstick, since noise alone moves those.

Each run is evaluated once, because the best of many validation scores is above chance by construction.

About a thousand scores are compared, so a few lie beyond three standard errors by luck. Such a score is measured again
on a fresh graph, which decides: a leak recurs, and luck does not. No seed has been chosen.
"""

import copy
import math
from collections import defaultdict
from dataclasses import dataclass, field
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import torch

import dist_dignn
from dist_dignn.distributed import Group
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.pairs.config import LIST_METRICS
from dist_dignn.prediction.details import Details, keep_predictions
from dist_dignn.stages.thresholds import Thresholds
from dist_dignn.tasks.metrics import Scorer
from tests.support.workers import run_job

LIMIT = 3
PERMUTATIONS = 100
NODES = 600


@dataclass(frozen=True)
class Case:
    task: str
    split: str
    kind: str = "undirected"
    labels: str = "classes"
    settings: dict = field(default_factory=dict)

    def __str__(self):
        return "-".join([self.task, self.split, self.kind, self.labels, *self.settings])


READS_LABELS = {"encoder": "table", "label_inputs": 0.5, "linear_path": 0.5, "label_propagation": True}
CASES = [
    Case("node", "random", settings=READS_LABELS),
    Case("node", "random", "bipartite", settings={"model": "dignn-tabular", "splits": 2}),
    Case("node", "given", "directed", settings={"label_inputs": 0.5, "batch_size": 128, "epochs": 3}),
    Case("node", "node time", settings={"model": "dignn-tabular"}),
    Case("node", "both times", "directed"),
    *(
        Case("node", split, kind, labels)
        for labels in ("several", "numbers")
        for split, kind in (("random", "directed"), ("given", "bipartite"), ("both times", "undirected"))
    ),
    Case("graph", "folds", settings={"splits": 2}),
    Case("graph", "folds", labels="several"),
    Case("graph", "given", "directed", "numbers"),
    *(
        Case("link", split, kind)
        for split in ("random", "given", "edge time")
        for kind in ("undirected", "directed", "bipartite")
    ),
    Case("link", "node time"),
    Case("edge", "random"),
    Case("edge", "random", "bipartite", "numbers"),
    Case("edge", "given", "directed"),
    Case("edge", "edge time", "bipartite"),
    Case("edge", "edge time", labels="numbers"),
    Case("edge", "node time", "directed"),
]


def chance_labels(kind, count, random):
    if kind == "numbers":
        return pd.DataFrame({"y": random.normal(size=count)})
    names = ["y", "z"] if kind == "several" else ["y"]
    return pd.DataFrame({name: (random.random(count) < 0.4).astype(int) for name in names})


def chance_roles(count, random):
    return random.choice(["train", "val", "test"], count, p=[0.6, 0.2, 0.2])


def chance_edges(count, nodes, random):
    """No two rows join the same nodes, or a node to itself."""
    ends = np.column_stack(np.triu_indices(nodes, 1))
    ends = random.permuted(ends[random.choice(len(ends), count, replace=False)], axis=1)
    return pd.DataFrame(ends, columns=["source", "target"])


def node_tables(case, random):
    nodes = pd.DataFrame({"id": range(NODES), "x": random.normal(size=NODES)})
    nodes = nodes.join(labels := chance_labels(case.labels, NODES, random))
    edges = chance_edges(3 * NODES, NODES, random).assign(amount=random.normal(size=3 * NODES))
    options = {"label": list(labels), "edge_features": ["amount"]}
    if case.split == "given":
        nodes["part"] = chance_roles(NODES, random)
        options["split"] = "part"
    if case.split in ("node time", "both times"):
        nodes["opened"] = nodes.id
        options["node_time"] = "opened"
    if case.split == "both times":
        # A trap: a loop gives each node's label away, but a validation node's comes only in the test period.
        edges["time"] = edges[["source", "target"]].max(axis=1)
        told = nodes[: int(0.8 * NODES)]
        times = np.where(told.id < 0.6 * NODES, told.id, NODES)
        loops = pd.DataFrame({"source": told.id, "target": told.id, "amount": 10 * told.y, "time": times})
        edges = pd.concat([edges, loops])
        options["time"] = "time"
    return edges, nodes, options


def graph_tables(case, random):
    """Graphs of four nodes each."""
    count = 400
    members = np.arange(count).repeat(4)
    per_graph = chance_labels(case.labels, count, random)
    options = {"label": list(per_graph), "graph_id": "graph"}
    if case.split == "given":
        per_graph["part"] = chance_roles(count, random)
        options["split"] = "part"
    nodes = pd.DataFrame({"id": range(len(members)), "graph": members, "x": random.normal(size=len(members))})
    edges = pd.DataFrame(
        4 * members[:, None] + random.integers(4, size=(len(members), 2)), columns=["source", "target"]
    )
    return edges, nodes.join(per_graph, on="graph"), options


def pair_tables(case, random):
    """So sparse that many nodes have no training edge. As in any edge list, each has some edge."""
    edges = chance_edges(1500, 1500, random)
    nodes = None
    options = {}
    if case.kind == "bipartite":
        edges = edges.assign(target=edges.target % 300).drop_duplicates(ignore_index=True)
    if case.split == "given":
        edges["part"] = chance_roles(len(edges), random)
        options["edge_split"] = "part"
    if case.split == "edge time":
        edges["time"] = range(len(edges))
        options["time"] = "time"
    if case.split == "node time":
        ids = np.unique(edges[["source", "target"]])
        nodes = pd.DataFrame({"id": ids, "opened": ids, "x": random.normal(size=len(ids)), "label": ids % 2})
        options["node_time"] = "opened"
    if case.task == "edge":
        # A trap: each edge is listed twice with its label, an undirected one in both directions.
        edges = edges.join(chance_labels(case.labels, len(edges), random))
        mirrored = {"source": "target", "target": "source"} if case.kind == "undirected" else {}
        edges = pd.concat([edges, edges.rename(columns=mirrored)])
        options["edge_label"] = "y"
    return edges, nodes, options


class ScoredSets:
    """Records what every scorer is given, so that the labels behind any reported score can be permuted.

    Args:
        copies: How many rows each independent example has. They are permuted one by one, which understates the
            standard error by the root of that number.
    """

    def __init__(self, copies, random):
        self._copies = copies
        self._random = random
        self._empty = {}
        self._pieces = defaultdict(list)
        self._scores = {}
        self._chance = {}

    def recording(self):
        def add(scorer, answers, labels, loss=None, add=Scorer.add):
            if scorer not in self._empty:
                self._empty[scorer] = copy.deepcopy(scorer)
            self._pieces[scorer].append((answers.clone(), labels.clone()))
            add(scorer, answers, labels, loss)

        def finish(scorer, group, finish=Scorer.finish):
            self._scores[scorer] = finish(scorer, group)
            return self._scores[scorer]

        return patch.multiple(Scorer, add=add, finish=finish)

    def _permuted_scores(self, scorer):
        answers, labels = map(torch.cat, zip(*self._pieces[scorer], strict=True))
        found = []
        for _ in range(PERMUTATIONS):
            fresh = copy.deepcopy(self._empty[scorer])
            fresh.add(answers, labels[self._random.permutation(len(labels))])
            found.append(fresh.finish(Group()))
        return pd.DataFrame(found)

    def z_scores(self, reported):
        """For the scores that were reported of one set, their distances from chance in standard errors."""
        scorer = next(scorer for scorer, own in reversed(self._scores.items()) if reported.items() <= own.items())
        if scorer not in self._chance:
            self._chance[scorer] = self._permuted_scores(scorer)
        chance = self._chance[scorer]
        errors = np.maximum(chance.std() * math.sqrt(self._copies), 1e-9)
        return {name: (score - chance[name].mean()) / errors[name] for name, score in reported.items()}

    def z_score_of_curve(self, curve, recall):
        """By chance, the hits among the flagged follow the hypergeometric distribution."""
        point = np.searchsorted(curve.recall, recall)
        chance = scipy.stats.hypergeom(curve.nodes, curve.hits[-1], curve.flagged[point])
        return (curve.hits[point] - chance.mean()) / max(chance.std() * math.sqrt(self._copies), 1e-9)


def reported_sets(result, stored_scores):
    """The validation and test scores of the result and of the stored model, a dict for each scored set."""
    sets = {}
    for run in result.runs:
        sets[f"split {run.split} val"] = {result.metric: run.val}
        sets[f"split {run.split} test"] = {result.metric: run.test}
        sets |= {f"split {run.split} {method}": scores for method, scores in run.scores.items()}
    for role in ("val", "test"):
        own = {key.removeprefix(f"{role}_"): score for key, score in stored_scores.items() if key.startswith(role)}
        sets[f"stored {role}"] = own
        if result.features_alone:
            sets[f"features alone {role}"] = {result.metric: result.features_alone[role]}
    # A list has no labels to permute. The tests of recommenders compare its metrics with chance.
    sets = {where: {name: own[name] for name in own.keys() - set(LIST_METRICS)} for where, own in sets.items()}
    return {where: own for where, own in sets.items() if own}


@pytest.fixture
def beyond_chance(imported, make_job, monkeypatch):
    """Gives the scores of a case that lie beyond the limit, with their distances in standard errors."""
    monkeypatch.setattr("dist_dignn.pairs.examples.MAX_CUTS", 1)  # Two epochs need no more folds.

    def z_scores(case, seed):
        random = np.random.default_rng(seed)
        edges, nodes, options = {"node": node_tables, "graph": graph_tables}.get(case.task, pair_tables)(case, random)
        options |= {} if case.kind == "undirected" else {case.kind: True}
        if case.kind == "bipartite" and nodes is not None:
            nodes = nodes.rename(columns={"id": "target"})
            options["id"] = "target"
        graph = imported(edges, nodes, **options)
        settings = {"encoder": "auto", "lr": 0.03, "metric": "r2" if case.labels == "numbers" else "roc_auc"}
        settings |= {"task": case.task, "signatures": 8, "epochs": 2} if case.task in ("link", "edge") else {}
        settings |= {"epochs": 15} if case.task == "node" else {}
        job = make_job(graph.path, eval_every=1000, **settings | case.settings)

        scored = ScoredSets(2 if case.task == "edge" else 1, random)
        with scored.recording():
            result = run_job(Group(), job)
            keep_predictions(job, job.partition.store)
            stored_scores = dist_dignn.load(job.out.uri).score(graph.path)
        found = {
            f"{where} {metric}": z
            for where, scores in reported_sets(result, stored_scores).items()
            for metric, z in scored.z_scores(scores).items()
        }
        if case.task != "link" and case.labels != "numbers":
            curves = {"report": Details.read(job.out).curve, **Thresholds.read(job.out / "model").curves}
            assert len(curves) == 3
            for name, curve in curves.items():
                found |= {f"curve {name} at {at}": scored.z_score_of_curve(curve, at) for at in (0.25, 0.5, 0.75)}
        return found

    def check(case):
        suspects = [name for name, z in z_scores(case, 0).items() if not abs(z) <= LIMIT]
        again = z_scores(case, 1) if suspects else {}
        return {name: again[name] for name in suspects if not abs(again[name]) <= LIMIT}

    return check


@pytest.mark.parametrize("case", CASES, ids=str)
def test_chance_scores_as_chance(case, beyond_chance):
    assert beyond_chance(case) == {}


def test_uniform_negatives_are_found_to_leak(beyond_chance):
    found = beyond_chance(Case("link", "edge time", "bipartite", settings={"matched_negatives": False}))
    assert found["split 0 model roc_auc"] > LIMIT


def test_edges_of_the_test_period_are_found_to_leak_into_scores_and_curves(beyond_chance):
    with patch.object(WorkerData, "restricted", lambda data, visible, info: data):
        found = beyond_chance(Case("node", "both times", "directed"))
    assert found["stored val roc_auc"] > LIMIT
    assert found["curve 1 at 0.5"] > LIMIT
