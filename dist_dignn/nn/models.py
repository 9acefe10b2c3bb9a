"""DIGNN for node classification (the paper's equations 17 to 19)."""

import torch
from torch import Tensor, nn

from dist_dignn.config import Config
from dist_dignn.nn.base import Network
from dist_dignn.nn.batch import Batch
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.encoders import FeatureEncoder, LinkxEncoder
from dist_dignn.nn.implicit import ImplicitDiffusion
from dist_dignn.nn.labels import LabelLinear
from dist_dignn.nn.linear import FeatureLinear
from dist_dignn.nn.norm import GlobalBatchNorm
from dist_dignn.nn.one_hop import AdjacencyLinear, NeighborLinear, OneHop, TableLinear

BESIDE_A_TABLE = 0.3
"""The weight of a node's features. At 1, rare ones, such as a school's name, are memorized before the table learns."""


def diffusion_layer(config: Config) -> ImplicitDiffusion:
    picard = config.solver == "picard"
    return ImplicitDiffusion(
        config.hidden,
        config.mu,
        config.laplacian or ("neural" if config.model == "dignn" else "random_walk"),
        config.picard_threshold if picard else config.tol,
        solver=config.solver,
        max_sweeps=config.picard_iterations if picard else config.max_sweeps,
        backend=config.backend,
    )


class Contrast(nn.Module):
    """``relu(Linear(Z) + Linear(Z − X̃))``. The difference is ``−ΔZ/μ``: how a node stands out from its neighbors."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.level, self.difference = nn.Linear(width, width), nn.Linear(width, width, bias=False)

    def forward(self, z: Tensor, x: Tensor) -> Tensor:
        return (self.level(z) + self.difference(z - x)).relu_()


def _one_hop(config: Config, ids: Tensor, nodes: int, features: int, classes: int) -> OneHop | None:
    labels = LabelLinear(classes, config.hidden, config.label_inputs) if config.label_inputs else None
    match config.encoder:
        case "linkx":
            return AdjacencyLinear(ids, nodes, config.hidden)
        case "neighbors":
            return NeighborLinear(features, config.hidden, config.dropout if config.model == "dignn" else 0, labels)
        case "table":
            return TableLinear(ids, config.hidden, labels)
    return None


class Dignn(Network):
    """Encoder, dropout, Linear + ReLU, dropout, BatchNorm, implicit layer, BatchNorm, dropout, Linear.

    As in the authors' experiments, ``dignn-rw`` lacks the first dropout and the second BatchNorm. ``ids`` are the nodes
    that this worker owns, out of ``nodes``.
    """

    head: nn.Linear

    def __init__(self, config: Config, ids: Tensor, nodes: int, features: int, classes: int) -> None:
        super().__init__()
        hidden, full = config.hidden, config.model == "dignn"
        linkx = config.encoder == "linkx"
        self.width, self.outputs = hidden, classes
        self.adjacency = _one_hop(config, ids, nodes, features, classes)
        self._own = BESIDE_A_TABLE if config.encoder == "table" else 1
        self.encoder = LinkxEncoder(features, hidden, config.dropout) if linkx else FeatureEncoder(features)
        self.input_dropout = NodeDropout(config.dropout if full else 0, "input")
        self.embed = FeatureLinear(self.encoder.width, hidden)
        self.embed_dropout = NodeDropout(config.dropout, "embedding")
        self.embed_norm = GlobalBatchNorm(hidden)
        self.diffusion = diffusion_layer(config)
        self.head_norm = GlobalBatchNorm(hidden) if full and config.head != "residual" else None
        self.head_dropout = NodeDropout(config.dropout, "head")
        self.head = nn.Linear(hidden, classes)
        self.contrast = Contrast(hidden) if config.head == "contrast" else None

    def represent(self, batch: Batch) -> Tensor:
        """Z, or its contrast with X̃, for the rows that are scored."""
        x = self.embed_rows(batch, None if self.adjacency is None else self.adjacency(batch))
        z = self.diffusion(x, batch.graph)[: batch.outputs]
        return z if self.contrast is None else self.contrast(z, x[: batch.outputs])

    def embed_rows(self, batch: Batch, linked: Tensor | None) -> Tensor:
        """X̃, from the features and from what ``adjacency`` gave. It looks at no edge."""
        x = self.embed(self.input_dropout(self.encoder(batch, linked), batch), batch)
        if linked is not None and not isinstance(self.adjacency, AdjacencyLinear):
            x = torch.add(linked, x, alpha=self._own)
        return self.embed_norm(self.embed_dropout(x.relu_(), batch), batch)

    def classify_rows(self, z: Tensor, batch: Batch) -> Tensor:
        """The logits of the first rows of ``batch``. It looks at no edge."""
        if self.head_norm is None:
            return self.head(self.head_dropout(z, batch))
        return self.head(self.head_norm(z, batch, then=self.head_dropout))

    def folded_head(self) -> tuple[Tensor, Tensor] | None:
        """The head in evaluation as ``z @ matrix + bias``, if that is known before z is, and is narrower than z.

        The solve acts on each channel alone, so the matrix may go before it.
        """
        if self.contrast or self.outputs >= self.width or not (self.head_norm is None or self.head_norm.frozen):
            return None
        if self.head_norm is None:
            return self.head.weight.T, self.head.bias
        gain, shift = self.head_norm.stored_map()
        return (self.head.weight * gain).T, self.head(shift)
