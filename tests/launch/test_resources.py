import pytest

from dist_dignn.config import Config
from dist_dignn.launch.resources import Node, decide, room


@pytest.mark.parametrize(
    ("nodes", "workers", "threads", "gpus"),
    [
        ([Node(2, 0)], 1, 2, 0),
        ([Node(2, 0)], 3, 1, 0),
        ([Node(0, 0), Node(8, 0), Node(6, 0)], 3, 4, 0),
        ([Node(4, 0), Node(16, 2)], 2, 8, 1),
        ([Node(16, 1)], 2, 8, 0),
    ],
)
def test_defaults_are_a_gpu_each_if_there_are_enough_and_an_even_share_of_cores(nodes, workers, threads, gpus):
    config = decide(Config(workers=workers), nodes)
    assert (config.threads, config.gpus) == (threads, gpus)


def test_a_worker_spans_neither_nodes_nor_gpus():
    assert room([Node(3, 0), Node(3, 0)], threads=2, gpus=0) == 2
    assert room([Node(64, 2)], threads=1, gpus=0.4) == 4
    assert room([Node(64, 1)], threads=1, gpus=0.1) == 10
