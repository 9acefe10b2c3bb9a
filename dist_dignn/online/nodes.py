"""A model of nodes, scoring new or changed nodes on a region around them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from dist_dignn.distributed.frontier import Recording, Replay, tape_of
from dist_dignn.errors import InputError
from dist_dignn.graph.block import as_rows, no_labels
from dist_dignn.graph.node_types import TYPE
from dist_dignn.graph.training_graph import NEW
from dist_dignn.loaders.batch import Batch, LabelInputs
from dist_dignn.needs import Need
from dist_dignn.nn.one_hop import sharded_embeddings
from dist_dignn.online.changes import Changes
from dist_dignn.online.overlay import Overlay, StoredGraph
from dist_dignn.online.reader import RequestReader
from dist_dignn.online.region import HUB, Region
from dist_dignn.online.served import RESIDUAL, Served
from dist_dignn.pairs.keys import index_in
from dist_dignn.prediction.model_store import load_pipeline
from dist_dignn.spill import spilled
from dist_dignn.stages.pipeline import stage_classes
from dist_dignn.tasks.node import NodeTask
from dist_dignn.tasks.node_listing import labelled_type, readable_labels

FIRST_ENTRIES = 2**11
MAX_ENTRIES = 2**17
GROWTH = 4
"""A region starts with the request's own nodes and their neighbors, or so many entries, and grows by this factor."""
MAX_ASKED_ENTRIES = 2**18
"""Those of the nodes that a request describes or asks about."""


class OnlineNodes:
    def __init__(self, served: Served, tolerance: float) -> None:
        self._served = served
        self._tolerance = tolerance
        info = served.predictor.info
        opened = served.opened
        config = served.config
        task = info.task
        assert isinstance(task, NodeTask)
        self._task = task
        self._objective = info.objective
        self._stored = StoredGraph.of(opened.store, info.graph, config.edge_features)
        self._usual_type = info.graph.examples.types[0] if info.graph.examples else labelled_type(opened)
        self._reader = RequestReader(opened.given, info.graph, self._usual_type, config.edge_features)
        nodes = np.arange(opened.store.info.nodes)
        self._keys = nodes if opened.match is None else opened.match.keys
        origins = nodes if opened.match is None else opened.match.origins
        # The last row is that of every new node.
        self._pipeline, _ = load_pipeline(served.predictor.folder, info, torch.from_numpy(np.append(origins, NEW)))
        self._known = readable_labels(opened, info.graph.outputs) if task.reads_labels(config) else None
        stages = stage_classes(config).values()
        is_local = Need.HISTORY not in task.spec(config.model).lacks
        is_local &= all(stage.works_on_regions(opened.store.info) for stage in stages)
        recording = Recording() if is_local else None
        overlay = Overlay(self._stored, Changes(len(nodes)))
        outputs, embeddings, _ = self._pass(Region.of(overlay, nodes), recording)
        self._tables = recording and recording.tables
        self._outputs = spilled(outputs.numpy())
        self._embeddings = spilled(embeddings.numpy())
        _ = self._stored.outgoing, self._stored.weighted_degrees, self._stored.degrees

    def predict(self, nodes: Any, edges: Any, at: Any, embeddings: bool) -> pa.RecordBatch:
        if at is not None:
            raise InputError("at is for a forecast, but this model's examples had no time. Leave it out.")
        changes = self._reader.read(nodes, edges)
        asked = changes.asked(self._usual_type if self._task.graph.node_types else None)
        if changes:
            outputs, z, residual = self._solve(Overlay(self._stored, changes), asked.nodes)
        else:
            outputs, z = (torch.from_numpy(own[asked.nodes]) for own in (self._outputs, self._embeddings))
            residual = 0.0
        columns = {"id": asked.ids, **self._served.columns(outputs)}
        if embeddings:
            columns["embedding"] = as_rows(z.numpy(), np.float32)
        if self._stored.info.side_checksums:
            columns[TYPE] = pa.repeat(self._reader.types[asked.node_type].name, len(asked.nodes))
        return pa.record_batch(columns | {RESIDUAL: pa.repeat(float(residual), len(asked.nodes))})

    def _solve(self, overlay: Overlay, asked: np.ndarray) -> tuple[Tensor, Tensor, float]:
        """The region grows until that no longer moves the answers, unless the first already keeps the change in."""
        region = Region.of(overlay, np.arange(overlay.nodes)) if self._tables is None else self._start(overlay, asked)
        earlier = None
        while True:
            outputs, z, replay = self._pass(region, self._tables, asked)
            answers = self._objective.expected(outputs)
            if replay is None or (earlier is not None and (answers - earlier).abs().max() <= self._tolerance):
                break
            if earlier is None and self._stored.info.symmetric and region.share_from_outside(asked) < self._tolerance:
                break
            earlier = answers
            larger = region.grown(min(GROWTH * max(region.rows.nnz, FIRST_ENTRIES), MAX_ENTRIES))
            if larger is region or region.rows.nnz > MAX_ENTRIES / 2:
                break
            region = larger
        return outputs, z, 0 if replay is None else region.residual(replay)

    def _start(self, overlay: Overlay, asked: np.ndarray) -> Region:
        needed = np.union1d(asked, overlay.changes.described)
        if (entries := overlay.stored_degrees(needed).sum()) > MAX_ASKED_ENTRIES:
            raise InputError(
                f"The nodes of this request have {entries:,} edges, over the limit of {MAX_ASKED_ENTRIES:,}. Send "
                "fewer; or for a hub, only its id and no edges."
            )
        touched = np.setdiff1d(overlay.touched, needed)
        sizes = overlay.stored_degrees(touched)
        order = np.argsort(sizes, kind="stable")
        chosen = touched[order[(sizes[order] <= HUB) & (sizes[order].cumsum() <= MAX_ENTRIES)]]
        return Region.of(overlay, np.union1d(needed, chosen)).grown(FIRST_ENTRIES)

    @torch.no_grad()
    def _pass(
        self, region: Region, tables: Recording | list[np.ndarray] | None, asked: np.ndarray | None = None
    ) -> tuple[Tensor, Tensor, Replay | None]:
        """The pipeline's outputs and the embeddings of the ``asked`` nodes, by default of all."""
        pipeline = self._pipeline
        batch = region.batch(self._served.config, tables)
        if sharded_embeddings(pipeline):
            batch = replace(batch, rows=batch.ids.clamp(max=len(self._keys)))
        rows = torch.arange(len(region.nodes)) if asked is None else torch.from_numpy(index_in(asked, region.nodes))
        view = self._task.view(batch, self._labels(region, batch), self._objective)
        view = replace(view, requested=None if asked is None else rows)
        batch = replace(batch, labels=pipeline.label_inputs(view))
        scores = pipeline.stage_scores(view, all_stages=False)
        replay = tape_of(batch.graph)
        if isinstance(replay, Replay):
            replay.written.clear()
        z = pipeline.network.represent(batch)
        with batch.autocast():
            outputs = pipeline.network.classify(z, batch).to(batch.dtype)
        return pipeline.blend(outputs[rows], scores, rows), z[rows], replay if isinstance(replay, Replay) else None

    def _labels(self, region: Region, batch: Batch) -> LabelInputs | None:
        if self._known is None:
            return None
        changes = region.overlay.changes
        old = region.nodes[region.nodes < changes.first_new]
        new = region.nodes[len(old) :] - changes.first_new
        labels = np.concatenate([self._known.labels[old], no_labels(self._known.labels, len(new))])
        keys = np.concatenate([self._keys[old], np.zeros(len(new), np.int64)])
        return self._known.inputs(labels, keys, self._objective, batch)
