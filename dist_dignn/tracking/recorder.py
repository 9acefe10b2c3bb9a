"""The driver's side of a run: it takes the workers' events, and records how the run ended."""

import logging
from collections.abc import Callable

from dist_dignn import __version__
from dist_dignn.tracking.display import Display
from dist_dignn.tracking.journal import METRICS_FILE, Journal
from dist_dignn.tracking.mlflow_run import Experiment, MlflowRun
from dist_dignn.training.job import Caution, Epoch, Event, Job, Started, Step
from dist_dignn.training.model_store import MODEL_FOLDER
from dist_dignn.training.result import RESULT_FILE, Result
from dist_dignn.training.run_folder import RunInfo

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, job: Job, experiment: Experiment, earlier: RunInfo | None, stop: Callable[[], bool]) -> None:
        config, graph = job.config, job.partition.info.graph
        self._out, self._stop, self._said, self._starts = job.out, stop, set[str](), 0
        self._journal, self._display = Journal(job.out), Display(config)
        tags = {"dist_dignn.version": __version__, "dist_dignn.out": str(job.out), "graph.id": graph.fingerprint}
        parameters = {**config.model_dump(), "graph": graph.name, "nodes": graph.nodes, "edges": graph.edges}
        self._mlflow = MlflowRun(experiment, job.out.name, parameters, tags, earlier.mlflow_run_id if earlier else None)
        # A run that is being made longer is no longer finished.
        (job.out / RESULT_FILE).remove()
        info = RunInfo(config=config, graph=graph.name, fingerprint=graph.fingerprint, mlflow_run_id=self._mlflow.id)
        info.write(job.out)

    def stop_requested(self) -> bool:
        if self._stop():
            self._say_once("stop", "Stopping after this step, with a checkpoint. Signal again to stop at once.")
        return self._stop()

    def report(self, event: Event) -> None:
        match event:
            case Started(history, split, step):
                where = f"step {step} of split {split}"
                if self._starts:
                    log.warning("A worker failed. Ray has restarted the group, which goes on from %s.", where)
                elif step:
                    log.info("Resuming from %s", where)
                self._starts += 1
                self._journal.reset(history)
                for epoch in history:
                    self._log(epoch)
            case Epoch():
                self._journal.add(event)
                self._log(event)
                self._display.show_epoch(event)
            case Step():
                self._display.show_step(event)
            case Caution(kind, text):
                self._say_once(kind, text)

    def _say_once(self, kind: str, text: str) -> None:
        if kind not in self._said:
            self._said.add(kind)
            log.warning("%s", text)

    def _log(self, epoch: Epoch) -> None:
        self._mlflow.log_curves(f"split{epoch.split}/" if epoch.split else "", epoch.metrics, epoch.epoch)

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
        if self._starts:
            self._journal.flush()
        self._mlflow.close(status, [self._out / name for name in (RunInfo.FILE, METRICS_FILE, *artifacts)])
