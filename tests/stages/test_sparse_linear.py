"""The stage finds the few features that matter among many."""

import pytest
import torch
from safetensors.torch import load_file

import dist_dignn
from tests.support.graphs import small_data
from tests.support.models import training_set

NODES = 600
CAUSES = [3, 70]


def graph_with(label_of):
    graph = small_data(NODES, 1000)
    graph.x = 5 + 2 * torch.randn(NODES, 100, generator=torch.Generator().manual_seed(0))
    graph.y = label_of(graph.x[:, 3] - 5, graph.x[:, 70] - 5)
    graph.train_mask, graph.val_mask, graph.test_mask = (torch.arange(NODES) % 3 == role for role in range(3))
    return graph


@pytest.mark.parametrize(
    ("label_of", "metric"),
    [
        (lambda a, b: (a > b).long(), "accuracy"),
        (lambda a, b: torch.stack([a, b, -a - b]).argmax(0), "accuracy"),
        (lambda a, b: torch.stack([a > 1, b > 0], 1).long(), "micro_f1"),
        (lambda a, b: 100.5 + a - b, "r2"),
    ],
)
def test_it_finds_the_two_features_that_make_the_label(label_of, metric):
    result = dist_dignn.train(
        graph_with(label_of), model="mlp", epochs=1, sparse_linear=True, metric=metric, quiet=True
    )
    assert result.scorers["sparse_linear"].test > 0.8 and result.test > 0.8
    weight = load_file(f"{result.out}/model/weights.safetensors")["stages.sparse_linear.stage.weight"]
    assert sorted(weight.abs().sum(1).topk(2).indices.tolist()) == CAUSES
    causes = dist_dignn.load(result.out).explain(0, **{"class_name": 0} if metric == "micro_f1" else {}).to_pandas()
    assert causes[causes.kind == "column"].cause.iloc[0] in [f"x[{k}]" for k in CAUSES]


def test_it_keeps_next_to_nothing_of_noise_and_reads_no_held_out_label(make_job):
    graph = graph_with(lambda a, b: torch.randint(2, (NODES,), generator=torch.Generator().manual_seed(1)))
    changed = graph.clone()
    changed.y[~graph.train_mask] = (graph.x[~graph.train_mask, 3] > 5).long()
    first, second = (training_set(make_job(each, sparse_linear=True)).node_scores[0] for each in (graph, changed))
    assert torch.equal(first, second)
    assert first.std(0).max() < 0.1
