"""The driver's side of a run: it takes the workers' events, and records how the run ended."""

import logging
import re
from collections.abc import Callable

from dist_dignn.job import Epoch, Event, Job, Notice, Started, Step, WarningEvent
from dist_dignn.prediction.model_store import MODEL_FOLDER
from dist_dignn.report.display import ProgressDisplay
from dist_dignn.report.journal import METRICS_FILE, MetricsFile
from dist_dignn.report.mlflow_run import MlflowRun
from dist_dignn.report.pyfunc import add_pyfunc
from dist_dignn.tasks.config import LOWER_IS_BETTER
from dist_dignn.tasks.registry import task_of
from dist_dignn.training.result import RESULT_FILE, R, Result
from dist_dignn.training.run_folder import RunInfo

log = logging.getLogger(__name__)
ABOVE_TRIVIAL = 0.002
"""A model must beat the trivial score by more than this share of it."""


def _warn_if_trivial(result: Result) -> None:
    trivial = result.scores.get("trivial", {}).get(result.metric)
    if trivial is None or result.test is None:
        return
    if (result.test - trivial) * (-1 if result.metric in LOWER_IS_BETTER else 1) <= ABOVE_TRIVIAL * abs(trivial):
        log.warning(
            "The test %s of %.4f is about what one answer for all gets (%.4f), or worse. Check the features and the "
            "labels, train for longer, or choose a --metric that tells more.",
            result.metric,
            result.test,
            trivial,
        )


class Recorder:
    def __init__(self, job: Job, mlflow: MlflowRun, stop: Callable[[], bool]) -> None:
        config = job.config
        graph = job.partition.info.graph
        self._out = job.out
        self._stop = stop
        self._warned = set[str]()
        self._starts = 0
        self._metrics = MetricsFile(job.out)
        self._display = ProgressDisplay(config)
        self._mlflow = mlflow
        assert job.partition.store is not None
        self._store = job.partition.store
        settings = config.model_dump(exclude={"tags", "run_name", "registered_model"})
        mlflow.log_params({**settings, "graph": graph.name, "nodes": graph.nodes, "edges": graph.edges})
        mlflow.artifacts += [job.out / RunInfo.FILE, job.out / METRICS_FILE]
        # A run that is being made longer is no longer finished.
        (job.out / RESULT_FILE).remove()
        identity = task_of(graph).identity(config)
        RunInfo(config=config, graph=graph.name, fingerprint=identity, mlflow_run_id=mlflow.id).write(job.out)

    def stop_requested(self) -> bool:
        if self._stop():
            self._warn_once("stop", "Stopping after this step, with a checkpoint. Press Ctrl-C to stop at once.")
        return self._stop()

    def report(self, event: Event) -> None:
        match event:
            case Started(history, split, step):
                self._metrics.reset(history)  # First, so that whoever reads of a restart finds the lost epochs gone.
                where = f"step {step} of split {split}"
                if self._starts:
                    log.warning("A worker failed. Ray has restarted the group, which goes on from %s.", where)
                elif step:
                    log.info("Resuming from %s", where)
                self._starts += 1
                for epoch in history:
                    self._log(epoch)
            case Epoch():
                self._metrics.add(event)
                self._log(event)
                self._display.show_epoch(event)
            case Step():
                self._display.show_step(event)
            case WarningEvent(kind, text):
                self._warn_once(kind, text)
            case Notice(text):
                log.info("%s", text)

    def _warn_once(self, kind: str, text: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            log.warning("%s", text)

    def _log(self, epoch: Epoch) -> None:
        self._mlflow.log_curves(f"split{epoch.split}/" if epoch.split else "", epoch.metrics, epoch.epoch)

    def finish(self, result: R) -> R:
        from dist_dignn.report.page import write_report

        self.close()
        result = result.model_copy(update={"mlflow_run_id": self._mlflow.id})
        add_pyfunc(self._out / MODEL_FOLDER, self._mlflow.id, self._store)
        (self._out / RESULT_FILE).write_bytes(result.model_dump_json(indent=1).encode() + b"\n")
        _warn_if_trivial(result)
        summary = result.model_dump(include={"val", "test", "test_std"}, exclude_none=True)
        for method, scores in result.scores.items():
            summary |= {f"{method}/test_{name}".removeprefix("model/"): score for name, score in scores.items()}
        for name, own in result.scorers.items():
            # MLflow's names allow no brackets, and on some systems no colon.
            prefix = re.sub(r"\W+", "_", name)
            summary |= {f"{prefix}/{key}": value for key, value in own.model_dump(exclude_none=True).items()}
        self._mlflow.log({**summary, "peak_rss_mib": max(result.peak_rss_mib)})
        self._mlflow.artifacts += [self._out / RESULT_FILE, self._out / MODEL_FOLDER]
        self._mlflow.artifacts += write_report(self._out)
        return result

    def close(self) -> None:
        self._display.close()
        if self._starts:
            self._metrics.flush()
