"""Cooperative neighbor sampling: all workers build one small partitioned graph around one global batch of seeds."""

from dist_dignn.sampling.graph_batches import ShardGraphs
from dist_dignn.sampling.sampler import NeighborSampler, Subgraph
from dist_dignn.sampling.seeds import seed_batches

__all__ = ["NeighborSampler", "ShardGraphs", "Subgraph", "seed_batches"]
