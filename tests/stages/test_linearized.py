"""What the linear stages tell `explain`, against the scores that they give when an input is changed."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import dist_dignn
from dist_dignn.prediction.attribution import IntegrationPath, attribute_stage
from dist_dignn.tasks.query import Query
from tests.support.graphs import small_data

STEP = 1e-4


def log_odds(scores):
    return scores[:, 0] - scores[:, 1:].logsumexp(1)


def margin(scores):
    return scores[:, 0] - scores[:, 1]


@pytest.mark.parametrize("graph", [{"sparse": True}, {"directed": True, "weighted": True}])
@pytest.mark.parametrize("setting", [{"label_propagation": True}, {"linear_path": 0.5}])
def test_shares_add_up_and_edges_have_their_slopes(graph, setting, caplog):
    result = dist_dignn.train(small_data(**graph), model="mlp", epochs=1, dtype="float64", quiet=True, **setting)
    model = dist_dignn.load(result.out)
    model.explain(3)
    assert "held fixed" not in caplog.text
    with model._whole_graph(None, Query(), {}) as whole:
        inference, question = whole.inference, whole.question
        batch, view = question.inputs(inference, inference.data)
        batch, stage = replace(batch, labels=view.labels), inference.pipeline.blended[0].stage
        path = IntegrationPath(inference.pipeline.network, batch, aggregated=False)

        def view_of(varied):
            return question.task.view(varied, varied.labels, inference.objective)

        @torch.no_grad()
        def score(score_of, row, gates=None):
            return score_of(stage(view_of(path.batch(path.at(1), gates))))[row].item()

        for row in (int(view.known.nonzero()[0]), int((~view.known).nonzero()[0])):
            found, typical = attribute_stage(stage, path, view_of, row, log_odds)
            assert found.change == pytest.approx(score(log_odds, row) - log_odds(typical[None]).item(), rel=1e-4)
            assert not found.shares["labels"][~view.known].any() and found.shares["labels"].any()
            found, _ = attribute_stage(stage, path, view_of, row, margin)
            # An undirected edge is two entries.
            ends = np.stack([batch.graph.csr.entry_rows(), batch.graph.csr.columns])
            ends = np.sort(ends, 0) if batch.graph.symmetric else ends
            edge = (ends[:, abs(found.entries).argmax()] == ends.T).all(1)
            up, down = (score(margin, row, 1 + step * torch.from_numpy(edge).double()) for step in (STEP, -STEP))
            assert found.entries[edge].sum() == pytest.approx((up - down) / (2 * STEP), rel=1e-3)
