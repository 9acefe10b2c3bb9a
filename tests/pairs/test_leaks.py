"""No pair is judged by a graph that holds it."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.graph.block import TEST, TRAIN, VAL
from dist_dignn.pairs.examples import PairExamples
from dist_dignn.pairs.labelled_edges import LabelledEdges
from dist_dignn.pairs.links import Links
from tests.support.edges import purchases
from tests.support.graphs import small_data
from tests.support.workers import run_job

SETTINGS = {"task": "link", "signatures": 32, "epochs": 6}
NOISE = 0.06
"""Three standard errors of the area, for 400 links against 400 other pairs."""


def random_graph(**more):
    ends = torch.randint(1000, (2, 4000), generator=torch.Generator().manual_seed(0))
    return Data(edge_index=torch.cat([ends, ends.flip(0)], 1), num_nodes=1000, **more)


def test_a_random_graph_scores_a_half_and_a_planted_leak_far_more(make_job):
    assert run_job(Group(), make_job(random_graph(), embeddings=True, **SETTINGS)).test == pytest.approx(0.5, abs=NOISE)

    def see_all(links, visible, *labels, view=Links.view):
        return view(links, np.ones_like(visible), *labels)

    with patch.object(Links, "view", see_all):
        assert run_job(Group(), make_job(random_graph(), embeddings=True, **SETTINGS)).test > 0.9


def test_random_labels_of_edges_score_a_half(make_job):
    labels = torch.randint(2, (4000,), generator=torch.Generator().manual_seed(1)).repeat(2)
    result = run_job(Group(), make_job(random_graph(edge_label=labels), **SETTINGS | {"task": "edge"}))
    assert result.test == pytest.approx(0.5, abs=1.5 * NOISE)


@pytest.mark.parametrize("directed", [False, True])
def test_no_batch_has_an_edge_between_the_ends_of_a_pair_that_it_asks_for(directed, make_job):
    asked = []

    def checked(examples, data, pairs, *more, batch=PairExamples._batch):
        block = data.shard.block
        ends = data.shard.ids[np.stack([np.repeat(np.arange(len(block)), block.degrees), block.neighbors], 1)]
        assert not set(map(frozenset, ends.tolist())) & set(map(frozenset, pairs.nodes.tolist()))
        assert len(data.whole.edge_rows.groups) == 2 * len(set(data.edges.numbers)) < 2000 / (1 + directed)
        asked.append(len(pairs))
        return batch(examples, data, pairs, *more)

    with patch.object(PairExamples, "_batch", checked):
        run_job(Group(), make_job(small_data(directed=directed, rich=True), **SETTINGS | {"epochs": 1}))
    assert len(asked) >= 12 and min(asked) > 50


def test_a_split_by_time_trains_on_the_past_and_negatives_are_unjoined_pairs_of_both_sides(imported):
    store = imported(purchases()[0], bipartite=True, time="date").store
    links = Links(store, store.info, Plan(signatures=8))
    split, edges, sides = links.split(0), links.edges, store.types()
    train, val, test = (edges.times[split.examples(role)] for role in (TRAIN, VAL, TEST))
    assert edges.times[split.visible].max() < val.min() and val.max() < test.min()
    assert np.array([len(val), len(test)]) / (len(train) + len(val) + len(test)) == pytest.approx([0.05, 0.1], abs=0.01)

    held_out, rows = links.held_out(split, 0)[0], split.examples(TRAIN)[:200]
    view = links.view(split.visible & ~np.isin(split.groups, split.groups[rows]))
    training = links.training(view, rows, held_out, links.draws())
    drawn = [
        set(zip(p.sources[p.labels == 0], p.targets[p.labels == 0], strict=True)) for p in (held_out, training.pairs)
    ]
    assert not (drawn[0] | drawn[1]) & set(zip(edges.sources, edges.targets, strict=True)) and not drawn[0] & drawn[1]
    assert {(sides[a], sides[b]) for a, b in drawn[0] | drawn[1]} == {(0, 1)}

    easy = Links(store, store.info, Plan(signatures=8, hard_negatives=0))
    uniform = easy.training(view, rows, held_out, easy.draws())
    near = [(q.described.paths[q.pairs.labels == 0, 3] > 0).mean() for q in (uniform, training)]
    assert near[1] > near[0] + 0.1


def test_the_users_split_is_kept_and_a_link_that_is_tested_in_any_row_is_never_seen(imported):
    graph = imported("a,b,part\n1,2,train\n2,1,test\n2,3,train\n3,4,val\n", directed=True, edge_split="part")
    split = Links(graph.store, graph.info, Plan()).split(0)
    assert split.roles.tolist() == [TEST, TEST, TRAIN, VAL] and split.visible.tolist() == [False, False, True, False]


def test_a_row_that_is_hidden_with_a_tested_one_is_no_example(imported):
    graph = imported("a,b,y,part\n1,2,x,train\n1,2,x,test\n1,2,x,\n2,3,z,train\n", edge_split="part", edge_label="y")
    split = LabelledEdges(graph.store, graph.info, Plan()).split(0)
    assert [split.examples(role).tolist() for role in (TRAIN, TEST)] == [[3], [1]] and split.visible.sum() == 1
