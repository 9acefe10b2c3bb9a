"""The graphs of pairs, whole in one process."""

import numpy as np
import scipy.sparse

from dist_dignn.distributed.owners import Owners
from dist_dignn.pairs.adjacency import Adjacency


def adjacency_of(nodes, sources, targets):
    return Adjacency.of(Owners.alone(nodes), np.arange(nodes), sources, targets)


def as_matrix(graph):
    shape = graph.nodes, graph.nodes
    return scipy.sparse.csr_array((np.ones(len(graph.neighbors)), graph.neighbors, graph.offsets), shape).toarray()
