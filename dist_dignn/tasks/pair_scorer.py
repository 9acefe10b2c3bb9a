"""A trained model's answer for any pair."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.models.layerwise import infer
from dist_dignn.models.pair_head import PairModel
from dist_dignn.pairs.graph import PairGraph, PairView
from dist_dignn.pairs.structure import PairFeatures
from dist_dignn.stages.stage import View
from dist_dignn.tasks.query import Inference

PAIRS_AT_ONCE = 2**18
HEAD_ROWS = 2**12
"""The head takes as many as stay in the cache."""


class PairScorer:
    """Scores any pair on the graph of the ``visible`` rows of the edge table.

    All workers make one together. Each then holds every node's embedding, and scores pairs by itself.
    """

    def __init__(self, inference: Inference, graph: PairGraph, visible: np.ndarray) -> None:
        network = inference.pipeline.network
        assert isinstance(network, PairModel)
        data = inference.data
        job = inference.job
        self._inference = inference
        self._head = network.head
        self._embeddings = torch.empty(graph.nodes, 0, dtype=data.whole.dtype, device=data.device)
        if network.width:
            whole = data.restricted(visible, graph.store.info).whole
            pieces = infer(network, whole, job.eval_budget, job.partition.info.most_rows)
            z = torch.cat([piece.outputs for piece in pieces])
            self._embeddings = whole.group.sum(z.new_zeros(graph.nodes, z.shape[1]).index_copy_(0, whole.ids, z))
        self._graph = graph
        self._visible = visible

    @cached_property
    def view(self) -> PairView:
        return self._graph.view(self._visible)

    @torch.no_grad()
    def outputs(self, described: PairFeatures) -> list[Tensor]:
        """Those of the network and of each stage, each (pairs, outputs)."""
        pipeline = self._inference.pipeline
        data = self._inference.data
        z = self._embeddings
        features = data.upload(described.features).to(z.dtype)
        ends = data.upload(described.ends).long()
        chunks = zip(features.split(HEAD_ROWS), ends.split(HEAD_ROWS, 1), strict=True)
        with data.whole.autocast():
            outputs = torch.cat([self._head(some, *z[their]) for some, their in chunks]).to(z.dtype)
        view = View(lambda: self._head.standardized(features), None, self._inference.objective, data.whole.group)
        return [outputs, *pipeline.stage_scores(view)]

    def blended(self, outputs: list[Tensor]) -> np.ndarray:
        """(pairs, outputs), the model's answers."""
        inference = self._inference
        return inference.objective.answers(inference.pipeline.blend(outputs[0], outputs[1:])).cpu().numpy()

    def values_of(self, described: PairFeatures) -> np.ndarray:
        return self.blended(self.outputs(described))

    def values(self, pairs: EdgeRows) -> np.ndarray:
        """(pairs, outputs)."""
        chunks = (pairs[first : first + PAIRS_AT_ONCE] for first in range(0, max(len(pairs), 1), PAIRS_AT_ONCE))
        return np.concatenate([self.values_of(self.view.describe(chunk)) for chunk in chunks])
