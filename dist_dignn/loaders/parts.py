"""Batches of whole parts of the graph. An epoch visits each node and each edge once, whatever the model's reach."""

from dataclasses import replace

import numpy as np
import torch

from dist_dignn.distributed import Halo, LocalGraph
from dist_dignn.distributed.graph import ClusterBoundary
from dist_dignn.graph.block import TRAIN, offsets_of
from dist_dignn.jit import cached_njit
from dist_dignn.kernels import Csr, counter_rng
from dist_dignn.loaders.worker_data import WorkerData

PARTS = 16
"""In a batch. Fewer would have less boundary. More make batches alike, and spread a batch over the workers."""
REMEMBERED_STEPS = 10
"""BatchNorm's sums span about an epoch, but no more steps than these, since the weights move on."""
UNSEEN = -1


class _ByPart:
    """The indices in an array that hold each part."""

    def __init__(self, parts: np.ndarray, count: int) -> None:
        self._indices = np.argsort(parts, kind="stable")
        self._offsets = offsets_of(np.bincount(parts, minlength=count))

    def __getitem__(self, parts: np.ndarray) -> np.ndarray:
        return np.sort(np.concatenate([self._indices[self._offsets[k] : self._offsets[k + 1]] for k in parts]))


class PartSampler:
    """Every worker knows the parts of its halo, so a batch is planned without a message."""

    def __init__(self, data: WorkerData, split: int, steps: int) -> None:
        assert data.regions is not None
        self._data = data
        self._steps = steps
        halo = data.whole.graph.halo
        regions = data.regions.info.count
        self._count = min(regions, steps * PARTS)
        own = data.regions.load()[data.shard.ids].astype(np.int64) * self._count // regions
        send_rows = halo.send_rows.cpu()
        parts = replace(halo, send_rows=send_rows).extend(torch.from_numpy(own)).numpy()
        self._nodes = _ByPart(parts, self._count)
        self._sent = _ByPart(own[send_rows.numpy()], self._count)
        training = np.bincount(own[data.shard.block.roles[:, split] == TRAIN], minlength=self._count)
        self.training_nodes = halo.group.sum(torch.from_numpy(training)).numpy()
        """In each part, on all workers."""
        self._send_rows = send_rows.numpy()
        self._number = np.full(len(parts), UNSEEN, np.int32)

    def epoch(self, stream: int) -> list[np.ndarray]:
        """The parts of each step."""
        order = np.argsort(counter_rng.row_keys(stream, np.arange(self._count)), kind="stable")
        return np.array_split(order, self._steps)

    def sample(self, parts: np.ndarray) -> tuple[np.ndarray, LocalGraph]:
        """This worker's rows in those parts, and the graph among them, which has the other edges as its boundary."""
        data = self._data
        whole = self._data.whole.graph
        block = self._data.shard.block
        inside = self._nodes[parts]
        sent = self._sent[parts]
        rows, remote = np.split(inside, [np.searchsorted(inside, whole.halo.owned)])
        self._number[inside] = np.arange(len(inside))
        halo = replace(
            whole.halo,
            owned=len(rows),
            send_rows=data.upload(self._number[self._send_rows[sent]].astype(np.int64)),
            send_counts=_counts(sent, whole.halo.send_counts),
            receive_counts=_counts(remote - whole.halo.owned, whole.halo.receive_counts),
        )
        weighted = block.weights is not None or whole.edge_attr is not None or whole.relations is not None
        offsets, columns, entries, outside = _split_entries(
            rows, block.offsets, block.neighbors, self._number, weighted
        )
        self._number[inside] = self._number[outside] = UNSEEN

        degree = whole.degree[data.upload(rows)]
        sides = []
        for side, width in enumerate((len(inside), len(rows) + len(outside))):
            end = offsets[side, -1]
            csr = Csr(torch.from_numpy(offsets[side]), torch.from_numpy(columns[side, :end]), width)
            if not side and not degree.is_cpu:
                _ = whole.symmetric and csr.half, halo.codec and csr.remote
            own = entries[side, :end]
            weight = None if whole.weight is None else whole.weight[data.upload(own)]
            sides.append((csr.to(data.device), weight, whole.edge_attr_of(own), whole.relations_of(own, csr)))
        (inner, weight, summary, relations), (cut, cut_weight, cut_summary, cut_relations) = sides
        boundary = ClusterBoundary(
            csr=cut,
            weight=degree.new_ones(cut.entries) if cut_weight is None else cut_weight,
            degree=degree,
            symmetric=False,
            halo=Halo.empty(len(rows)),
            kernels=whole.kernels,
            edge_attr=cut_summary,
            relations=cut_relations,
            history=data.history,
            written=data.upload(inside),
            batch_halo=halo,
            outside=data.upload(outside),
            decay=1 - 1 / min(self._steps, REMEMBERED_STEPS),
        )
        graph = replace(whole, csr=inner, weight=weight, degree=degree, halo=halo, edge_attr=summary)
        return rows, replace(graph, layout=None, boundary=boundary, relations=relations)


def _counts(indices: np.ndarray, counts: list[int]) -> list[int]:
    """How many of the ascending ``indices`` fall into each run of ``counts``."""
    return np.diff(np.searchsorted(indices, np.cumsum([0, *counts]))).tolist()


@cached_njit(nogil=True)
def _split_entries(
    rows: np.ndarray, offsets: np.ndarray, neighbors: np.ndarray, number: np.ndarray, weighted: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Side 0 gets the entries of ``rows`` whose neighbor has a ``number``, and side 1 the others.

    Returns each side's offsets, columns and, if ``weighted``, positions in the shard; and the nodes outside, in the
    order of their columns, which follow the rows. It leaves those marked in ``number``.
    """
    total = (offsets[rows + 1] - offsets[rows]).sum()
    ends = np.zeros((2, len(rows) + 1), np.int64)
    columns = np.empty((2, total), np.int32)
    entries = np.empty((2, total * weighted), np.int64)
    outside = np.empty(min(total, len(number)), np.int64)
    inner = cut = found = 0
    for index, row in enumerate(rows):
        for entry in range(offsets[row], offsets[row + 1]):
            node = neighbors[entry]
            if number[node] >= 0:
                side = 0
                end = inner
                column = number[node]
                inner += 1
            else:
                if number[node] == UNSEEN:
                    number[node] = -2 - found
                    outside[found] = node
                    found += 1
                side = 1
                end = cut
                column = len(rows) - 2 - number[node]
                cut += 1
            columns[side, end] = column
            if weighted:
                entries[side, end] = entry
        ends[0, index + 1] = inner
        ends[1, index + 1] = cut
    return ends, columns, entries, outside[:found]
