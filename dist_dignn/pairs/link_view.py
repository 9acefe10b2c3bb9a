"""What a model of links reads of a pair beyond its ``Structure``."""

from dataclasses import dataclass

import numpy as np

from dist_dignn.config import Plan
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.pairs.graph import PairView
from dist_dignn.pairs.recency import ENTRY_COLUMNS, NODE_COLUMNS, Recency
from dist_dignn.pairs.similarity import similarities, similarity_width
from dist_dignn.pairs.structure import PairFeatures


@dataclass(frozen=True, eq=False)
class LinkView(PairView):
    recency: Recency | None
    has_similarities: bool

    @staticmethod
    def own_width(config: Plan) -> int:
        compared = similarity_width(ENTRY_COLUMNS * config.recency)
        return 2 * NODE_COLUMNS * config.recency + compared * config.similarities

    @property
    def popularity(self) -> np.ndarray:
        """(nodes,), what the popular list goes by."""
        return self.recency.popularity if self.recency else self.structure.graph.degrees

    def describe(self, pairs: EdgeRows) -> PairFeatures:
        described = super().describe(pairs)
        graph = self.structure.graph
        columns = [described.features]
        if self.recency:
            columns += [*graph.owners.fetch(self.recency.of_nodes, described.ends)]
        if self.has_similarities:
            weights = self.recency.of_entries if self.recency else np.empty((len(graph.neighbors), 0), np.float32)
            columns.append(similarities(graph, described.ends, weights))
        return described._replace(features=np.hstack(columns))
