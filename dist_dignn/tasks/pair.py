"""What the tasks on pairs of nodes share."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.distributed.layout import MAX_ENTRIES
from dist_dignn.errors import InputError
from dist_dignn.graph.block import TEST, TRAIN, UNUSED, VAL
from dist_dignn.graph.info import GraphInfo, SplitSizes
from dist_dignn.graph.splits import RANDOM_SPLITS
from dist_dignn.graph.store import GraphStore
from dist_dignn.job import Job
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.models.pair_head import NoEmbeddings, PairModel
from dist_dignn.models.spec import ModelSpec
from dist_dignn.models.stack import Stack
from dist_dignn.pairs.examples import PairExamples
from dist_dignn.pairs.graph import PairGraph
from dist_dignn.pairs.splits import FOLDS, EdgeSplit
from dist_dignn.tasks.task import Examples, Task

MIN_EDGES = 20
SLOW_START = 10**5
WIDEST = 1024
NARROWEST = 32
SIGNATURE_NUMBERS = 2**26
SIGNATURE_WORK = 2**29
"""Signatures are as wide as keeps nodes × width, and entries × width, below the last two."""
BATCH = 2**11
BATCH_WITH_EMBEDDINGS = 2**14
"""By default, a fold with more training edges is cut into batches."""
STEPS = 3000
PATIENT_STEPS = 400


class PairTask(Task):
    GRAPH: ClassVar[type[PairGraph]]
    labels_nodes = False

    @classmethod
    def _labels(cls, graph: GraphInfo) -> dict[str, Any]:
        """What takes the place of the nodes' labels in the graph's manifest."""
        raise NotImplementedError

    @classmethod
    def _check(cls, graph: PairGraph, split: EdgeSplit) -> None:
        """Raises an ``InputError`` if there is nothing to learn."""

    @classmethod
    def check_size(cls, info: GraphInfo, config: Plan) -> None:
        if info.graphs:
            raise InputError(f"--task {config.task} needs one graph, but {info.name} is a set of them. Give one.")
        if info.entries > MAX_ENTRIES:
            raise InputError(
                f"For --task {config.task} every worker holds all edges, up to {MAX_ENTRIES:,} neighbors, but "
                f"{info.name} has {info.entries:,}. Train on a part of it."
            )

    @classmethod
    def described(cls, store: GraphStore, config: Plan) -> GraphInfo:
        """The store's manifest, with the labels and the splits of the task's pairs."""
        info = store.info
        table = store.info.edge_table
        cls.check_size(info, config)
        task = {"pair_task": config.task, "node_fingerprint": info.fingerprint, **cls._labels(info)}
        graph = cls.GRAPH(store, info, config)
        split = graph.split(0)
        by = table and (table.split or table.time)
        if (size := int(np.count_nonzero(np.bincount(split.groups[split.asked])))) < MIN_EDGES:
            raise InputError(
                f"{info.name} has too few edges to split: --task {config.task} can learn from {size}, and needs at "
                f"least {MIN_EDGES}. Give a larger graph."
            )
        if (size := split.count_groups(TRAIN)) < FOLDS:
            remedy = "Mark more as train." if table and table.split else "Give more different times, or no --time."
            raise InputError(f"The split by {by!r} leaves {size} edges to train on, and {FOLDS} are needed. {remedy}")
        cls._check(graph, split)
        train, val, test = (len(split.examples(role)) for role in (TRAIN, VAL, TEST))
        sizes = SplitSizes(train=train, val=val, test=test, untrained_classes=0)
        labelled = {"labelled_nodes": int(split.asked.sum()), "splits": [sizes] * (1 if by else RANDOM_SPLITS)}
        return info.model_copy(update=task | labelled)

    def spec(self, config: Plan) -> ModelSpec:
        """``A X`` is computed once, and so would keep the hidden edges."""
        spec = super().spec(config)
        encoders = tuple(encoder for encoder in spec.encoders if encoder != "ax")
        return replace(
            spec,
            settings=spec.settings - {"head"} if config.embeddings else frozenset(),
            encoders=encoders,
            default_encoder=lambda config, graph: "neighbors" if "neighbors" in encoders else encoders[0],
            defaults=lambda config, graph: {**spec.defaults(config, graph), **self._defaults(config)},
            heads=("linear",),
            takes_parts=False,
            edge_features=spec.edge_features or "messages",
            search_space=spec.search_space if config.embeddings else lambda config: {},
        )

    def _defaults(self, config: Plan) -> dict[str, Any]:
        graph = self.graph
        given = config.model_fields_set
        inputs = not graph.featureless or graph.weighted or graph.edge_features > 0
        embeddings = config.embeddings if "embeddings" in given else inputs or bool(given & {"model", "encoder"})
        fold = -(-graph.splits[0].train // FOLDS)
        batch = BATCH_WITH_EMBEDDINGS if embeddings else BATCH
        steps = FOLDS * -(-fold // (config.batch_size or batch))
        room = min(WIDEST, SIGNATURE_NUMBERS // graph.nodes, SIGNATURE_WORK // max(graph.entries, 1))
        return {
            "embeddings": embeddings,
            "signatures": 2 ** (max(room, NARROWEST).bit_length() - 1),
            "batch_size": batch if fold > batch else None,
            "epochs": max(STEPS // steps, 5),
            "patience": max(PATIENT_STEPS // steps, 2),
        }

    def _with_head(self, config: Plan, ids: Tensor) -> Stack:
        body = self.spec(config).build(config, self._shape(config, ids, True)) if config.embeddings else NoEmbeddings()
        return PairModel(body, config, self.GRAPH.width(self.graph, config), self.graph.outputs)

    def examples(self, job: Job, data: WorkerData, split: int, model: Stack) -> Examples:
        assert job.partition.store is not None and isinstance(model, PairModel)
        graph = self.GRAPH(job.partition.store, self.graph, job.config)
        pairs = PairExamples(graph, data, split)
        model.head.standardize(*(values.to(data.device) for values in pairs.statistics()))
        evaluated = pairs.evaluated()
        rivals = self._rivals(graph, pairs, data)
        subsets = {
            name: replace(evaluated[-1], roles=data.upload(np.where(chosen, pairs.held_out.roles, UNUSED)))
            for name, chosen in self._subsets(graph, pairs).items()
        }
        return Examples(pairs.steps, pairs.labels(), pairs.batches, evaluated, rivals, subsets)

    def _subsets(self, graph: PairGraph, pairs: PairExamples) -> dict[str, np.ndarray]:
        """Masks of this worker's held-out pairs. Every worker gives the same names."""
        return {}

    def _rivals(self, graph: PairGraph, pairs: PairExamples, data: WorkerData) -> dict[str, dict[str, float]]:
        return {}

    def note(self) -> str | None:
        table = self.graph.edge_table
        split = self.graph.splits[0]
        how = f"by {table.split or table.time!r}" if table and (table.split or table.time) else "at random"
        sizes = f"{split.train:,} to train, {split.val:,} to validate, {split.test:,} to test"
        wait = ". Diffusing each fold's signatures comes before the first step" if split.train > SLOW_START else ""
        return f"The edges are split {how}: {sizes}{wait}"
