"""Which pairs of nodes are joined."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.graph.block import TEST, TRAIN
from dist_dignn.graph.info import GraphInfo
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.pairs import paths
from dist_dignn.pairs.examples import PairExamples
from dist_dignn.pairs.graph import PairGraph
from dist_dignn.pairs.links import Links
from dist_dignn.pairs.splits import EdgeSplit
from dist_dignn.tasks.metrics import HITS, LinkScorer, Scorer
from dist_dignn.tasks.objective import Objective
from dist_dignn.tasks.pair import PairTask

MANY_LINKS = 2**18
"""Beyond it, each link gets half of the negatives by default."""


class LinkObjective(Objective):
    """The output is the log-odds of a link against a pair that is drawn uniformly."""

    metrics = ("roc_auc", "pr_auc", *HITS, "mrr")

    def check(self, config: Plan) -> None:
        if config.class_weights != "none":
            raise InputError("Links have no classes, so class_weights does not apply. Set negatives instead.")
        if 0 < (val := self.graph.splits[0].val) < HITS.get(config.metric, 0):
            raise InputError(f"{config.metric} is undefined for {val} validation links. Choose another --metric.")

    def fitted(self, config: Plan, labels: Tensor, group: Group) -> Self:
        return self

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(outputs[:, 0], labels.to(outputs.dtype), reduction="none")

    def answers(self, outputs: Tensor) -> Tensor:
        return outputs.double().sigmoid()

    def scorer(self, metrics: Iterable[str], device: torch.device, classes: int = 0) -> Scorer:
        return LinkScorer(metrics, device)

    def columns(self, answers: np.ndarray) -> dict[str, pa.Array]:
        return {"score": pa.array(answers[:, 0])}


class LinkTask(PairTask):
    GRAPH = Links

    def __init__(self, graph: GraphInfo) -> None:
        self.graph = graph
        self.objective = LinkObjective(graph)

    @classmethod
    def _labels(cls, graph: GraphInfo) -> dict[str, Any]:
        return {"task": "classification", "classes": ["link"], "class_sizes": [graph.edges]}

    @classmethod
    def _check(cls, graph: PairGraph, split: EdgeSplit) -> None:
        assert isinstance(graph, Links)
        if graph.unjoined < max(len(split.examples(TRAIN)) // 20, 1) + int((split.asked & ~split.visible).sum()):
            raise InputError(
                f"Only {graph.unjoined:,} of the {graph.possible:,} pairs in {graph.store.info.name} are not joined, "
                "which is too few to tell links from. Leave the weakest edges out, or predict theirs with --task edge."
            )

    def _defaults(self, config: Plan) -> dict[str, Any]:
        return super()._defaults(config) | ({"negatives": 2} if self.graph.splits[0].train > MANY_LINKS else {})

    def _subsets(self, graph: PairGraph, pairs: PairExamples) -> dict[str, np.ndarray]:
        """A new node has no training edge, so its links are a different problem: the cold start."""
        assert isinstance(graph, Links)
        new = graph.new_nodes(pairs.split)
        tested = graph.edges[pairs.split.examples(TEST)]
        if not (new[tested.sources] | new[tested.targets]).any():
            return {}
        has_new_end = new[pairs.held_out.ends].any(1)
        return {"seen_nodes": ~has_new_end, "new_nodes": has_new_end}

    def _rivals(self, graph: PairGraph, pairs: PairExamples, data: WorkerData) -> dict[str, dict[str, float]]:
        """The two sides of a bipartite graph have no common neighbors, so there the paths of three hops count too."""
        assert isinstance(graph, Links)
        columns = {"common_neighbors": paths.COMMON, "adamic_adar": paths.ADAMIC_ADAR}
        columns |= {} if graph.sides is None else {"three_step_walks": paths.THREE_STEPS}
        tested = pairs.held_out[pairs.held_out.roles == TEST]
        scores = {}
        for name, column in columns.items():
            scorer = self.objective.scorer(self.objective.metrics, data.device)
            scorer.add(data.upload(tested.paths[:, [column]]), data.upload(tested.labels))
            scores[name] = {key: score for key, score in scorer.finish(data.whole.group).items() if key != "loss"}
        return scores
