"""Layers and models. ``ImplicitDiffusion`` is public; the rest serves the trainer."""

from dist_dignn.nn.implicit import ImplicitDiffusion

__all__ = ["ImplicitDiffusion"]
