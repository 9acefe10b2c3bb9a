"""A trained model's answer for any pair."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.models.layerwise import infer
from dist_dignn.models.pair_head import PairModel, head_rows_on
from dist_dignn.pairs.graph import PairGraph, PairView
from dist_dignn.pairs.structure import PairFeatures
from dist_dignn.stages.stage import View
from dist_dignn.tasks.query import Inference

PAIRS_AT_ONCE = 2**18


class PairScorer:
    """Scores any pair on the graph of the ``visible`` rows of the edge table.

    All workers make one together, and make the same calls. Each holds its own nodes' embeddings, and fetches others.
    """

    def __init__(self, inference: Inference, graph: PairGraph, visible: np.ndarray) -> None:
        network = inference.pipeline.network
        assert isinstance(network, PairModel)
        data = inference.data
        job = inference.job
        self._inference = inference
        self._head = network.head
        self.embeddings = torch.empty(len(data.shard.ids), 0, dtype=data.whole.dtype, device=data.device)
        if network.width:
            pieces = infer(network, graph.shard_with(visible).whole, job.eval_budget, job.partition.info.most_rows)
            self.embeddings = torch.cat([piece.outputs for piece in pieces])
        self._graph = graph
        self._visible = visible

    @cached_property
    def view(self) -> PairView:
        return self._graph.view(self._visible)

    def _at(self, ends: np.ndarray) -> tuple[Tensor, Tensor]:
        """Embeddings, and the row of each of these ``ends`` among them."""
        data = self._inference.data
        z = self.embeddings
        if not z.shape[1]:
            return z.new_empty(1, 0), data.upload(np.zeros(ends.shape, np.int64))
        halo, rows = self._graph.owners.halo_of(ends)
        return halo.to(data.device).extend(z), data.upload(rows).long()

    @torch.no_grad()
    def outputs(self, described: PairFeatures) -> list[Tensor]:
        """Those of the network and of each stage, each (pairs, outputs)."""
        pipeline = self._inference.pipeline
        data = self._inference.data
        z, ends = self._at(described.ends)
        features = data.upload(described.features).to(z.dtype)
        size = head_rows_on(data.device)
        chunks = zip(features.split(size), ends.split(size, 1), strict=True)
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
        return self.values_of(self.view.describe(pairs))
