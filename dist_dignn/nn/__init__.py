"""Layers and models. What this module exports is public; the rest serves the trainer."""

from dist_dignn.nn.implicit import ImplicitDiffusion
from dist_dignn.nn.worker_graph import WorkerGraph, diffuse

__all__ = ["ImplicitDiffusion", "WorkerGraph", "diffuse"]
