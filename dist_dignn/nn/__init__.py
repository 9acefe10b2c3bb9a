"""Layers. What this module exports is public; the rest serves our own models."""

from dist_dignn.nn.implicit import ImplicitDiffusion
from dist_dignn.nn.linear import FeatureLinear
from dist_dignn.nn.norm import BatchNorm
from dist_dignn.nn.worker_graph import WorkerGraph, diffuse

__all__ = ["BatchNorm", "FeatureLinear", "ImplicitDiffusion", "WorkerGraph", "diffuse"]
