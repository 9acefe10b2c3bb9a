"""What has a row for each edge of a PyG object belongs to the edges."""

import pytest
import torch
from torch_geometric.data import Data, TemporalData

from dist_dignn.errors import InputError
from dist_dignn.graph.block import TEST, TRAIN, VAL
from dist_dignn.graph.pyg import graph_from_data

EDGE = torch.arange(6)
ENDS = torch.tensor([[0, 1, 2, 3, 0, 1], [1, 2, 3, 0, 2, 3]])


def edges_of(**attributes):
    return graph_from_data(Data(edge_index=ENDS, num_nodes=4, **attributes)).edges


def test_time_y_and_masks_with_a_row_for_each_edge_are_the_edges():
    rows = edges_of(time=EDGE * 10, y=EDGE % 2, train_mask=EDGE < 3, val_mask=EDGE == 3, test_mask=EDGE > 3).rows
    assert rows.times.tolist() == [0, 10, 20, 30, 40, 50]
    assert rows.labels.tolist() == [0, 1, 0, 1, 0, 1]
    assert rows.roles.tolist() == [TRAIN, TRAIN, TRAIN, VAL, TEST, TEST]


def test_with_a_row_for_each_node_they_are_not():
    assert edges_of(time=EDGE[:4], y=EDGE[:4] % 2, train_mask=EDGE[:4] < 3) is None


def test_a_time_that_may_be_the_nodes_or_the_edges_is_refused():
    with pytest.raises(InputError, match=r"time may belong to either.*name it edge_time"):
        graph_from_data(Data(edge_index=ENDS, num_nodes=6, time=EDGE))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (torch.tensor([0, 1, torch.nan, 3, 4, torch.nan]), r"edge_time is nan for edge 2 \(2 such edges\)"),
        (torch.tensor([0, torch.inf, 2, 3, 4, 5]), "edge_time is inf for edge 1"),
        (EDGE[:5], "edge_time must have a number for each of the 6 edges"),
    ],
)
def test_an_edge_without_a_time_is_refused(times, message):
    with pytest.raises(InputError, match=message):
        edges_of(edge_time=times)


def test_the_events_of_temporal_data_are_timed_edges():
    graph = graph_from_data(TemporalData(src=ENDS[0], dst=ENDS[1], t=EDGE, msg=EDGE[:, None], y=EDGE.long() % 2))
    assert graph.edges.rows.times.tolist() == EDGE.tolist()
    assert (graph.edges.info.features, graph.edges.info.classes) == (1, ["0", "1"])
