"""The known labels, as the constrained problem spreads them."""

import pytest
import torch
from torch.testing import assert_close

from dist_dignn.nn.constrained import propagate_labels
from tests.support import dense
from tests.support.graphs import small_data
from tests.support.models import training_set
from tests.support.roads import road_data


@pytest.mark.parametrize("directed", [False, True])
def test_propagated_labels_are_the_harmonic_function(directed, make_job):
    job = make_job(small_data(directed=directed, weighted=True), dtype="float64")
    graph, labels = (
        training_set(job).evaluated[0].batch.graph,
        torch.where(torch.arange(120) < 30, torch.arange(120) % 3, -1),
    )
    a = dense.adjacency(120, torch.stack([graph.csr.columns.long(), graph.csr.entry_rows()]), graph.weight)
    laplacian = torch.diag((a + a.T).sum(1)) - a - a.T
    harmonic = torch.linalg.solve(laplacian[30:, 30:], -laplacian[30:, :30] @ torch.eye(3).double()[labels[:30]])
    centered = torch.eye(3).double()[labels] - 1 / 3
    assert_close(propagate_labels(graph, centered, labels >= 0)[30:] + 1 / 3, harmonic, rtol=0, atol=0.01)


def test_no_held_out_label_is_propagated_and_no_training_node_sees_its_own(make_job):
    def propagated_logits(graph):
        return training_set(make_job(graph, label_propagation=True)).node_scores[0]

    logits = propagated_logits(graph := road_data(600))
    assert (logits.argmax(1) == graph.y)[graph.test_mask].float().mean() > 0.75
    graph.y = torch.where(graph.train_mask, graph.y, (graph.y + 1) % 4)
    assert torch.equal(propagated_logits(graph), logits)
    graph.y = torch.randint(4, (600,), generator=torch.Generator().manual_seed(0))
    by_chance = propagated_logits(graph).argmax(1) == graph.y
    assert by_chance[graph.train_mask].float().mean() < 0.6
