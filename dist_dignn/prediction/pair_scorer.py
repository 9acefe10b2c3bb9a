"""A stored model's answer for any pair of nodes."""

import numpy as np
import torch
from torch import Tensor

from dist_dignn.errors import TrainingError
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.job import Job
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.models.layerwise import infer
from dist_dignn.models.pair_head import PairModel
from dist_dignn.pairs.graph import PairGraph
from dist_dignn.tasks.objective import Objective

PAIRS_AT_ONCE = 2**18
HEAD_ROWS = 2**12
"""The head takes as many as stay in the cache."""


class PairScorer:
    """All workers make one together. Each then holds every node's embedding, and scores pairs by itself."""

    def __init__(
        self, model: PairModel, objective: Objective, graph: PairGraph, visible: np.ndarray, job: Job, data: WorkerData
    ) -> None:
        self._head = model.head
        self._objective = objective
        self._data = data
        self._embeddings = torch.empty(graph.nodes, 0, dtype=data.whole.dtype, device=data.device)
        if model.width:
            whole = data.restricted(visible, graph.store.info).whole
            z = torch.cat(
                [piece.outputs for piece in infer(model, whole, job.eval_budget, job.partition.info.most_rows)]
            )
            self._embeddings = whole.group.sum(z.new_zeros(graph.nodes, z.shape[1]).index_copy_(0, whole.ids, z))
        self.view = graph.view(visible)

    @torch.no_grad()
    def _outputs(self, pairs: EdgeRows) -> Tensor:
        described = self.view.describe(pairs)
        z = self._embeddings
        features = self._data.upload(described.features).to(z.dtype)
        ends = self._data.upload(described.ends).long()
        chunks = zip(features.split(HEAD_ROWS), ends.split(HEAD_ROWS, 1), strict=True)
        with self._data.whole.autocast():
            return torch.cat([self._head(some, *z[their]) for some, their in chunks]).to(z.dtype)

    def answers(self, pairs: EdgeRows) -> np.ndarray:
        chunks = (pairs[first : first + PAIRS_AT_ONCE] for first in range(0, max(len(pairs), 1), PAIRS_AT_ONCE))
        answers = self._objective.answers(torch.cat([self._outputs(chunk) for chunk in chunks])).cpu().numpy()
        if not np.isfinite(answers).all():
            raise TrainingError(
                "The model's output for a pair is NaN or infinite. Check that the features and edge weights have the "
                "scale of those that the model was trained on."
            )
        return answers
