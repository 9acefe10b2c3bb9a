"""``train --init``: the driver's part in starting from an earlier model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xxhash

from dist_dignn.api.prediction import model_folder
from dist_dignn.config import PLACEMENT, Request
from dist_dignn.errors import InputError
from dist_dignn.graph.store import GraphStore
from dist_dignn.ingest.converter import Converter
from dist_dignn.migrations.models import LAST_VERSION
from dist_dignn.prediction.model_store import ModelInfo
from dist_dignn.prediction.predictor import Predictor
from dist_dignn.storage import Location
from dist_dignn.tasks.query import Query
from dist_dignn.training.config import LoopConfig, OptimizerConfig
from dist_dignn.training.warm_start import shrinks_weights, write_origins

MAY_CHANGE = frozenset(
    {*PLACEMENT, *LoopConfig.model_fields, *OptimizerConfig.model_fields, "batch_size", "sampler", "fanout"}
    | {"table_fanout", "seed", "dropout", "metric", "class_weights", "tol", "train_tol", "negatives"}
) - {"splits"}
"""The settings that do not decide which weights a model has."""
SHORTER = 5
SLOWER = 3
"""By default, it takes a fifth of the earlier epochs; and unless the weights shrink, a third of the learning rate."""


@dataclass(frozen=True)
class EarlierModel:
    predictor: Predictor

    @classmethod
    def of(cls, request: Request) -> "EarlierModel | None":
        if request["init"] is None:
            return None
        predictor = Predictor.load(model_folder(request["init"]))
        if predictor.info.version <= LAST_VERSION:
            raise InputError(f"{request['init']} is from a release whose models do not keep their split. Train anew.")
        return cls(predictor)

    def request(self, request: Request) -> Request:
        """With the earlier plan, for a shorter run."""
        plan = self.predictor.info.config
        kept = plan.model_dump(exclude={*PLACEMENT, "init"}) | {"splits": 1}
        for key in sorted(request.typed.keys() - MAY_CHANGE):
            if request.typed[key] != (1 if key == "splits" else getattr(plan, key)):
                raise InputError(
                    f"With --init, {key} is that of the earlier model. Leave it out, or train without --init."
                )
        shorter: dict[str, Any] = {"preset": "none", "eval_every": 1}
        if plan.init is None:
            shorter["epochs"] = max(plan.epochs // SHORTER, 2)
            if not shrinks_weights(plan, request.typed.get("epochs", shorter["epochs"])):
                shorter |= {"lr": plan.lr / SLOWER, "patience": max(plan.patience // SHORTER, 2)}
        typed = {**request.typed, "init": self.predictor.folder.uri}
        return replace(request, typed=typed).suggest(kept | shorter)

    def stores(self, graph: Any, request: Request, cache: Location) -> tuple[GraphStore, GraphStore]:
        """The graph with the earlier model's features and split, in the cache; and what the run trains on of that."""
        predictor = self.predictor
        task = predictor.info.task
        config = predictor.placed({key: value for key, value in request.typed.items() if key in PLACEMENT})
        given = predictor.open_as_given(graph, config, cache)
        content = (predictor.folder / ModelInfo.FILE).read_bytes() + given.info.model_dump_json().encode()
        place = cache / "graphs" / f"{given.info.name}-continued-{xxhash.xxh3_64_hexdigest(content)}"
        was_labelled = given.info.labelled and task.nodes_an_example == 1
        converter = Converter(task.trained_on, place)
        given = predictor.open_as_trained(given.location.uri, config, cache, place, Query())
        if was_labelled and not given.info.labelled:
            raise InputError(f"The labels of {given.info.name} are not for the model's task. Leave --init out.")
        training = predictor.stored_training_graph()
        continued = task.continued(given, training, predictor.as_trained_sides(given), config, converter)
        if len(continued.trained.info.classes) > len(task.graph.classes) and continued.trained.info.labelled:
            raise InputError(f"{given.info.name} has a class that the earlier model lacks. Train without --init.")
        write_origins(continued.trained, np.asarray(continued.origins))
        return continued.given, continued.trained
