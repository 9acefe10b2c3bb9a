"""Which pairs of nodes are joined."""

import logging
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F
from torch import Tensor

from dist_dignn.config import Plan, Request
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.graph.block import TEST
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import TARGET_SIDE, GraphStore
from dist_dignn.ingest.converter import Converter
from dist_dignn.ingest.node_lookup import NodeLookup
from dist_dignn.ingest.pair_table import read_nodes
from dist_dignn.ingest.query_tables import as_file, nodes_table
from dist_dignn.loaders.batch import LabelInputs
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.needs import Lacks, Need
from dist_dignn.pairs import paths
from dist_dignn.pairs.components import Sides, linked_nodes, possible_pairs
from dist_dignn.pairs.config import LIST_METRICS, LinkConfig
from dist_dignn.pairs.examples import PairExamples
from dist_dignn.pairs.graph import PairGraph
from dist_dignn.pairs.links import Links
from dist_dignn.pairs.rows import EdgeSplit
from dist_dignn.pairs.table import FirstSplit, SplitCounts
from dist_dignn.storage import Location
from dist_dignn.tasks.classification import SUREST_ESTIMATE
from dist_dignn.tasks.list_scores import ListScores
from dist_dignn.tasks.metrics import HITS, LinkScorer, Scorer
from dist_dignn.tasks.objective import Objective
from dist_dignn.tasks.pair import PairTask
from dist_dignn.tasks.pair_questions import HeldOutLinks, NodeEmbeddings, PairListing, TopK
from dist_dignn.tasks.query import Inference, Listing, Query, Question
from dist_dignn.tasks.task import OtherScores

log = logging.getLogger(__name__)
MANY_LINKS = 2**18
"""Beyond it, each link gets half of the negatives by default."""


class LinkObjective(Objective):
    """The output is the log-odds of a link against a pair that is drawn uniformly."""

    metrics = ("roc_auc", "pr_auc", *HITS, "mrr", *LIST_METRICS)

    @property
    def lacks(self) -> Lacks:
        return {Need.CLASSES: "links have no classes, and the log-Q correction already sets their odds"}

    def check(self, config: Plan) -> None:
        if 0 < (val := self.graph.splits[0].val) < HITS.get(config.metric, 0):
            raise InputError(f"{config.metric} is undefined for {val} validation links. Choose another --metric.")

    def fitted(self, config: Plan, labels: Tensor, group: Group) -> Self:
        return self

    def label_inputs(self, labels: Tensor, readable: Tensor, keys: Tensor, dtype: torch.dtype) -> LabelInputs:
        return LabelInputs(torch.where(readable, labels.to(dtype), torch.nan)[:, None], keys)

    def expected(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def from_estimates(self, estimates: Tensor) -> Tensor:
        return estimates.logit(SUREST_ESTIMATE)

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

    examples = "links"
    settings = PairTask.settings.union(LinkConfig.model_fields)

    def _objective(self) -> Objective:
        return LinkObjective(self.graph)

    @classmethod
    def _usual_relation(cls, info: GraphInfo) -> int | None:
        tables = [number for number, relation in enumerate(info.relations) if not relation.foreign_key]
        return tables[0] if len(tables) == 1 else None

    @classmethod
    def _labels(cls, graph: GraphInfo) -> dict[str, Any]:
        return {"task": "classification", "classes": ["link"], "class_sizes": [graph.edges]}

    @classmethod
    def _facts(cls, split: FirstSplit, counts: SplitCounts) -> dict[str, Any]:
        info = split.store.info
        sides = Sides.find(split.store, split.keys.positions, counts.groups)
        possible = possible_pairs(len(linked_nodes(split.store)), sides)
        if (unjoined := possible - counts.groups) < max(counts.train // 20, 1) + counts.val + counts.test:
            raise InputError(
                f"Only {unjoined:,} of the {possible:,} pairs in {info.name} are not joined, which is too few to tell "
                "links from. Leave the weakest edges out, or predict theirs with --task edge."
            )
        return {"two_sided": sides is not None}

    @property
    def default_metric(self) -> str:
        return "ndcg_at_20" if self.graph.two_sided else super().default_metric

    def defaults(self, request: Request) -> dict[str, Any]:
        graph = self.graph
        own = {"matched_negatives": True, "similarities": graph.two_sided, "recency": graph.timed_edges}
        fewer = {"negatives": 2} if graph.splits[0].train > MANY_LINKS else {}
        return super().defaults(request) | own | fewer

    def own_question(self) -> Question:
        return HeldOutLinks(self.GRAPH, self.graph)

    def _other_scores(self, graph: PairGraph, split: EdgeSplit, inference: Inference) -> OtherScores | None:
        assert isinstance(graph, Links)
        return ListScores(inference, graph, split) if graph.scores_lists else None

    def lacks(self, config: Plan) -> Lacks:
        edges = "the known labels of links are the edges themselves, which every pair's features count"
        return {**super().lacks(config), Need.LABELLED_NEIGHBORS: edges}

    def check_query(self, query: Query) -> None:
        super().check_query(query)
        of_pairs = any(given is not None for given in (query.pairs, query.examples, query.top_k))
        if query.embeddings and of_pairs:
            raise InputError("--embeddings gives a row for each node, and not for pairs. Ask for it by itself.")
        if not (of_pairs or query.embeddings or query.scores_only):
            raise InputError(
                "This model predicts links. Give --pairs FILE to score some, --top-k K for the best, or --embeddings."
            )

    def convert(self, store: GraphStore, config: Plan, converter: Converter) -> GraphStore:
        if config.recency and self.graph.timed_edges and not store.info.timed_edges:
            log.warning("The model reads the edges' times, but %s has none. Import it with --time.", store.info.name)
        return super().convert(store, config, converter)

    def _without_pairs(
        self, query: Query, lookup: NodeLookup, side: int | None, listing: PairListing, scratch: Location
    ) -> tuple[Question, Listing]:
        if query.top_k is None:
            return NodeEmbeddings(self.GRAPH, self.graph), listing
        if query.nodes is None:
            sources = lookup.members[(lookup.node_types[lookup.members] == TARGET_SIDE) == (side == TARGET_SIDE)]
        else:
            file = as_file(query.nodes, scratch / "nodes.parquet", nodes_table)
            sources, new = read_nodes(file, lookup, query.id_column, side)
            if len(new):
                listing = listing.with_sources(new)
                lacking = f"{lookup.info.name} lacks {len(new):,} of the {len(sources):,} nodes"
                log.warning("%s, such as %r. They get the popular list.", lacking, new[0].as_py())
        return TopK(self.GRAPH, self.graph, query.top_k, sources), listing

    def _subsets(self, graph: PairGraph, pairs: PairExamples) -> dict[str, np.ndarray]:
        """A new node has no training edge, so its links are a different problem: the cold start."""
        assert isinstance(graph, Links)
        if not graph.tests_new_nodes(pairs.split):
            return {}
        has_new_end = graph.new_nodes(pairs.split)[pairs.held_out.nodes].any(axis=1)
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
