"""What becomes of awkward edges, labels, features and masks."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from dist_dignn.errors import InputError
from dist_dignn.graph.arrays import graph_from_arrays
from dist_dignn.graph.block import TEST, TRAIN, UNUSED, VAL
from dist_dignn.graph.describe import describe
from dist_dignn.graph.sources import open_graph
from dist_dignn.graph.store import write_store
from tests.support.graphs import adjacency, whole

EDGES = torch.tensor([[0, 0, 1, 2, 1], [1, 1, 0, 2, 2]])


def tiny(**fields):
    return Data(**{"x": torch.eye(4), "y": torch.tensor([0, 1, 0, 1]), "edge_index": EDGES, **fields})


def test_unweighted_repeats_count_once_and_self_loops_stay(cache):
    store = open_graph(tiny(), cache)
    assert adjacency(whole(store)).toarray().tolist() == [[0, 1, 0, 0], [1, 0, 0, 0], [0, 1, 1, 0], [0] * 4]
    facts = describe(store)
    assert facts["edges"] == "4 (directed, unweighted; 1 self-loops)"
    assert facts["cleaned"] == "1 duplicates merged, 0 of zero weight dropped"
    assert facts["nodes"] == "4 (1 isolated)"
    assert facts["homophily"].startswith("0.000")


def test_weighted_repeats_add_up_and_zero_means_no_edge(cache):
    store = open_graph(tiny(edge_weight=torch.tensor([1.0, 2, 3, 4, 0])), cache)
    assert adjacency(whole(store)).toarray().tolist() == [[0, 3, 0, 0], [3, 0, 0, 0], [0, 0, 4, 0], [0] * 4]
    assert (store.info.symmetric, store.info.edges, store.info.cleaning.zero_weight_edges) == (True, 2, 1)


def test_symmetry_includes_the_weights(cache):
    assert not open_graph(tiny(edge_weight=torch.tensor([1.0, 1, 3, 4, 0])), cache).info.symmetric


def test_undirected_edges_may_be_listed_one_way_or_both(cache):
    def fingerprint(sources, targets):
        edges = {"sources": np.array(sources), "targets": np.array(targets), "weights": np.full(len(sources), 2.0)}
        graph = graph_from_arrays("g", **edges, undirected=True, features=None, labels=np.arange(3))
        return write_store(graph, cache).info.fingerprint

    assert fingerprint([0, 1], [1, 2]) == fingerprint([0, 1, 2], [1, 0, 1]) != fingerprint([0, 0], [1, 2])


def test_classes_keep_their_names_and_unlabelled_nodes_have_no_role(cache):
    labels, everyone = torch.tensor([10**12, -1, 7, torch.nan], dtype=torch.float64), torch.ones(4, dtype=torch.bool)
    store = open_graph(tiny(y=labels, train_mask=everyone), cache)
    assert store.info.classes == ["7", "1000000000000"]
    assert whole(store).labels.tolist() == [1, -1, 0, -1]
    assert whole(store).roles[:, 0].tolist() == [TRAIN, UNUSED, TRAIN, UNUSED]


def test_one_mask_column_serves_every_split(cache):
    train = torch.tensor([[1, 0], [0, 1], [0, 0], [0, 0]]).bool()
    data = tiny(train_mask=train, val_mask=torch.arange(4) == 2, test_mask=torch.arange(4) == 3)
    assert whole(open_graph(data, cache)).roles.T.tolist() == [[TRAIN, UNUSED, VAL, TEST], [UNUSED, TRAIN, VAL, TEST]]


@pytest.mark.parametrize("convert", [torch.Tensor.to_sparse_coo, torch.Tensor.double, torch.Tensor.bfloat16])
def test_the_features_layout_and_type_do_not_matter(convert, cache):
    x = torch.eye(4, 9)
    plain, other = (open_graph(tiny(x=features), cache).info for features in (x, convert(x)))
    assert plain.sparse_features and plain.fingerprint == other.fingerprint


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"edge_weight": torch.tensor([1, 1, 1, 1, -2.0])}, r"Edge 4 \(1 → 2\) has weight -2"),
        ({"edge_weight": torch.tensor([1, 1, torch.nan, 1, 1])}, r"Edge 2 \(1 → 0\) has weight nan"),
        ({"edge_weight": torch.tensor([torch.inf, 1, 1, 1, 1])}, r"Edge 0 \(0 → 1\) has weight inf"),
        ({"edge_weight": torch.tensor([3e38, 3e38, 1, 1, 1])}, "add up to more than float32 holds"),
        ({"edge_weight": torch.ones(3)}, "There are 5 edges"),
        ({"edge_index": torch.tensor([[0], [4]])}, r"Edge 0 \(0 → 4\) names a node that the graph lacks"),
        ({"edge_index": EDGES.T}, r"shape \(2, edges\)"),
        ({"edge_index": EDGES.float()}, "pairs of integers"),
        ({"x": torch.eye(4).log()}, "Feature 1 of node 0 is -inf"),
        ({"x": torch.eye(3)}, r"shape \(4, features\)"),
        ({"y": torch.tensor([0, 1, torch.inf, 1])}, "row 2 has inf"),
        ({"y": 2 * torch.eye(4)}, "Row 0 has labels other than 0 and 1"),
        ({"y": torch.zeros(4, 2, 2)}, "one number for each node"),
        ({"train_mask": torch.tensor([0, 2])}, "training mask must be boolean"),
        ({"train_mask": torch.arange(4) < 2, "test_mask": torch.arange(4) > 0}, "Node 1 is in more than one"),
        ({"val_mask": torch.arange(4) < 2}, "no train_mask"),
    ],
)
def test_bad_data_is_refused(fields, message, cache):
    with pytest.raises(InputError, match=message):
        open_graph(tiny(**fields), cache)
