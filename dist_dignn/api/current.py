"""The model that a server answers with, which follows what its address names."""

import itertools
import logging
import threading
import time
from dataclasses import dataclass

import xxhash

from dist_dignn.api.online import Scorer
from dist_dignn.api.prediction import is_mlflow_address, load, model_folder
from dist_dignn.errors import first_line
from dist_dignn.graph.info import GraphInfo
from dist_dignn.prediction.model_store import ModelInfo
from dist_dignn.storage import Location

log = logging.getLogger(__name__)
POLL_S = 2
RETRY_EVERY = 10
"""In polls. A load that fails can take as long as one that succeeds."""


@dataclass(frozen=True)
class Loaded:
    version: str
    scorer: Scorer


class CurrentModel:
    """A request reads ``loaded`` once, so it is answered by one model even while the next takes its place.

    Attributes:
        failure: Why the latest version could not be loaded, if it could not.
    """

    def __init__(self, model: str, graph: str | None, allow_drift: bool = False) -> None:
        self._model = model
        self._graph = graph
        self._allow_drift = allow_drift
        self.failure: str | None = None
        self._tried: str | None = None
        self.loaded = self._load(self._version())

    def _version(self) -> str:
        if is_mlflow_address(self._model):
            from dist_dignn.report.models import run_of

            content = run_of(self._model).encode()
        else:
            content = (model_folder(self._model) / ModelInfo.FILE).read_bytes()
        if self._graph is not None:
            graph = Location.of(self._graph)
            content += (
                (graph / GraphInfo.FILE).read_bytes() if GraphInfo.is_in(graph) else repr(graph.versions()).encode()
            )
        return xxhash.xxh3_64_hexdigest(content)

    def _load(self, version: str) -> Loaded:
        """If the version changes meanwhile, the files that were read may be of either."""
        while True:
            scorer = load(self._model).online(self._graph, allow_drift=self._allow_drift)
            if (now := self._version()) == version:
                return Loaded(version, scorer)
            version = now

    def refresh(self, *, retries: bool = True) -> None:
        """Unless it ``retries``, a version that could not be loaded is not tried again."""
        try:
            if (version := self._version()) != self.loaded.version:
                if version == self._tried and self.failure and not retries:
                    return
                self._tried = version
                self.loaded = self._load(version)
            self.failure = None
        except Exception as error:  # Whatever is wrong with the next model, the present one goes on answering.
            if self.failure != (cause := first_line(error)):
                log.warning("%s cannot be loaded, so the model before it goes on answering: %s", self._model, cause)
            self.failure = cause

    def follow(self) -> None:
        """Refresh in the background, for as long as this process lives."""

        def poll() -> None:
            for polls in itertools.count(1):
                time.sleep(POLL_S)
                self.refresh(retries=polls % RETRY_EVERY == 0)

        threading.Thread(target=poll, name="model watcher", daemon=True).start()
