"""Cooperative neighbor sampling: all workers build one small partitioned graph around one global batch of seeds."""

from dist_dignn.sampling.sampler import NeighborSampler, Subgraph
from dist_dignn.sampling.seeds import seed_batches

__all__ = ["NeighborSampler", "Subgraph", "seed_batches"]
