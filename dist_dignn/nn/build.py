"""From the settings to a model."""

from collections.abc import Callable

from torch import Tensor, nn

from dist_dignn.config import Config
from dist_dignn.data.info import GraphInfo
from dist_dignn.nn.base import Network
from dist_dignn.nn.baselines import Appnp, Gcn, Linkx, Mlp
from dist_dignn.nn.custom import Custom
from dist_dignn.nn.gind import Gind
from dist_dignn.nn.heads import GRAPH_DROPOUT, DeepHead, GraphDignn, GraphDignnHead, Reheaded, ResidualHead
from dist_dignn.nn.ignn import Ignn
from dist_dignn.nn.models import Dignn
from dist_dignn.spellings import DIGNN

MODELS: dict[str, Callable[[Config, int, int], Network]] = {
    "ignn": Ignn,
    "mlp": Mlp,
    "gcn": Gcn,
    "appnp": Appnp,
}


def build_network(config: Config, graph: GraphInfo, ids: Tensor) -> Network:
    """``ids`` are the nodes that this worker owns."""
    hidden, outputs, reheaded = config.hidden, graph.outputs, graph.graph_level or config.head == "residual"
    if graph.graph_level and config.model in DIGNN:
        # Dropping a predicted amount would teach the model to answer too low.
        plain = graph.task == "regression"
        head = DeepHead(hidden, outputs, 3, nn.ReLU, GRAPH_DROPOUT) if plain else GraphDignnHead(hidden, outputs)
        return Reheaded(GraphDignn(config, graph.features), head, True)
    if config.model in (*DIGNN, "linkx"):
        body: Network = (Linkx if config.model == "linkx" else Dignn)(config, ids, graph.nodes, graph.features, outputs)
    elif config.model == "gind":
        body = Gind(config, graph.features, outputs, graph.graph_level)
    elif config.model in MODELS:
        body = MODELS[config.model](config, graph.features, outputs)
    else:
        body = Custom(config, graph.features, hidden if reheaded else outputs)
    if graph.graph_level:
        return Reheaded(body, DeepHead(hidden, outputs, 1, nn.ELU, config.dropout), True)
    return Reheaded(body, ResidualHead(hidden, outputs, config.dropout), False) if reheaded else body
