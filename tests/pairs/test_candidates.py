"""The lists of a two-sided graph join users to items, however its edges are listed."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from dist_dignn.config import Plan
from dist_dignn.graph.sources import open_graph
from dist_dignn.pairs.candidates import Candidates
from dist_dignn.pairs.links import Links


@pytest.mark.parametrize("size", [10, 40], ids=["every node is a candidate", "walks and degrees"])
@pytest.mark.parametrize("both_ways", [False, True])
def test_separate_shops_give_no_candidate_of_the_sources_own_kind(both_ways, size, cache):
    random = np.random.default_rng(0)
    users, items = random.permutation(12 * size).reshape(2, -1)
    buyers = random.integers(len(users), size=5 * len(users))
    edges = np.stack([users[buyers], items[buyers // size * size + random.integers(size, size=len(buyers))]])
    edge_index = torch.tensor(np.hstack([edges, edges[::-1]]) if both_ways else edges)
    store = open_graph(Data(edge_index=edge_index, num_nodes=12 * size), cache)
    links = Links(store, store.info, Plan(signatures=8))
    sources = np.unique(edges[0])

    shortlist = Candidates(links, links.view(np.ones(len(links.edges), bool)), 5).of(sources)
    assert np.isin(shortlist.pairs.targets, items).all()
    assert len(np.unique(shortlist.indices)) > 0.9 * len(sources)
