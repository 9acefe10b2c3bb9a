"""The driver's side of a run: it takes the workers' events, and records how the run ended."""

import logging

from dist_dignn import __version__
from dist_dignn.tracking.display import Display
from dist_dignn.tracking.journal import METRICS_FILE, Journal
from dist_dignn.tracking.mlflow_run import Experiment, MlflowRun
from dist_dignn.training.job import Caution, Epoch, Event, Job
from dist_dignn.training.model_store import MODEL_FOLDER
from dist_dignn.training.result import RESULT_FILE, Result
from dist_dignn.training.run_folder import RunInfo

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, job: Job, experiment: Experiment) -> None:
        config, graph = job.config, job.partition.info.graph
        self._out, self._cautioned = job.out, False
        self._journal, self._display = Journal(job.out), Display(config)
        tags = {
            "dist_dignn.version": __version__,
            "dist_dignn.out": str(job.out),
            "graph.fingerprint": graph.fingerprint,
        }
        parameters = {**config.model_dump(), "graph": graph.name, "nodes": graph.nodes, "edges": graph.edges}
        self._mlflow = MlflowRun(experiment, job.out.name, parameters, tags)
        RunInfo(config=config, graph=graph.name, fingerprint=graph.fingerprint, mlflow_run_id=self._mlflow.id).write(
            job.out
        )

    def report(self, event: Event) -> None:
        if isinstance(event, Epoch):
            self._journal.add(event)
            prefix = f"split{event.split}/" if event.split else ""
            self._mlflow.log({prefix + name: value for name, value in event.metrics.items()}, event.epoch)
            self._display.show(event)
        elif isinstance(event, Caution) and not self._cautioned:
            self._cautioned = True
            log.warning("%s", event.text)

    def finish(self, result: Result) -> Result:
        result = result.model_copy(update={"mlflow_run_id": self._mlflow.id})
        (self._out / RESULT_FILE).write_bytes(result.model_dump_json(indent=1).encode() + b"\n")
        summary = result.model_dump(include={"val", "test", "test_std"}, exclude_none=True)
        self._mlflow.log({**summary, "peak_rss_mib": max(result.peak_rss_mib)})
        self._close("FINISHED", RESULT_FILE, MODEL_FOLDER)
        return result

    def abandon(self, cause: BaseException) -> None:
        self._close("FAILED" if isinstance(cause, Exception) else "KILLED")

    def _close(self, status: str, *artifacts: str) -> None:
        self._display.close()
        try:
            self._journal.flush()
        finally:
            self._mlflow.close(status, [self._out / name for name in (RunInfo.FILE, METRICS_FILE, *artifacts)])
