"""GIND's iteration on a batch of small graphs as one compiled loop, for the iterations that need no gradient."""

import numpy as np
import torch
from torch import Tensor

from dist_dignn.kernels import flow_loops
from dist_dignn.kernels.numba_backend import use_threads
from dist_dignn.kernels.numba_loops import balanced_spans
from dist_dignn.kernels.simd import NARROWEST_TILE, as_tiles
from dist_dignn.loaders.batch import Batch


def _tiles(x: Tensor) -> np.ndarray:
    return as_tiles(x.numpy())


class GraphFlows:
    """A sequence of ``FlowBlock`` layers, each of which normalizes every graph and channel separately."""

    @staticmethod
    def serves(batch: Batch, width: int) -> bool:
        """Tell whether the compiled loop applies. The rows of each graph must be consecutive."""
        members = batch.graph_index
        if members is None or not members.is_cpu or not batch.graphs or width % NARROWEST_TILE:
            return False
        return bool((np.diff(members.numpy()) >= 0).all())

    @torch.no_grad()
    def __init__(
        self,
        batch: Batch,
        matrices: list[Tensor],
        gains: list[Tensor],
        sources: list[Tensor],
        n: Tensor,
        entries: Tensor,
        alpha: float,
        epsilon: float,
    ) -> None:
        assert batch.first_rows is not None
        graph = batch.graph
        edges = batch.graph.edges
        starts = np.append(batch.first_rows.numpy(), len(n))
        weight = None if graph.weight is None else graph.weight.detach()
        if weight is not None and graph.tied:
            weight = weight.new_empty(edges.entries).index_put_((graph.csr.half[1],), weight)
        spans = balanced_spans(starts, use_threads())
        self._graphs = batch.graphs
        scratch = n.new_empty(len(spans) - 1, 2, np.diff(starts).max(), len(matrices[0]))
        self._fixed = (
            *(spans, starts, edges.offsets.numpy(), torch.stack([edges.entry_rows().int(), edges.columns]).numpy()),
            *(None if weight is None else weight.numpy(), graph.tied, entries.flatten().numpy(), n.flatten().numpy()),
            tuple(_tiles(source.detach()) for source in sources),
            _tiles(torch.stack([torch.stack([k.T, k]) for k in matrices])),
            *(_tiles(torch.stack(gains)), float(alpha), epsilon, _tiles(scratch), scratch.numpy()),
        )

    def __call__(self, z: Tensor) -> Tensor:
        return self.measured(z)[0]

    def measured(self, z: Tensor) -> tuple[Tensor, Tensor]:
        image = torch.empty_like(z)
        squares = np.empty((self._graphs, 2))
        flow_loops.iterate_graphs(*self._fixed, _tiles(z), _tiles(image), image.numpy(), squares)
        return image, torch.from_numpy(squares.sum(0))
