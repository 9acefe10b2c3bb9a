"""A sweep in MLflow: a child run for each trial. The parent becomes the winner's run."""

from functools import partial

from mlflow.entities import Param, RunTag

from dist_dignn.config import PLACEMENT
from dist_dignn.graph.store import GraphStore
from dist_dignn.report.experiment import Experiment
from dist_dignn.report.mlflow_run import BATCH, MlflowRun, to_metrics
from dist_dignn.storage import Location
from dist_dignn.tuning.records import SweepInfo, Trial

NUMBER = "trial.number"


def open_sweep_run(experiment: Experiment, info: SweepInfo, store: GraphStore, out: Location) -> MlflowRun:
    run = MlflowRun(experiment, info.config, store, out, info.mlflow_run_id or None)
    plan = {f"sweep.{key}": value for key, value in info.plan}
    run.log_params(plan | {f"space.{key}": dimension for key, dimension in info.space.items()})
    run.artifacts.append(out / SweepInfo.FILE)
    return run


class TrialRuns:
    """All is sent by the parent's thread, so a store that is slow or down holds up no trial."""

    def __init__(self, parent: MlflowRun, info: SweepInfo) -> None:
        self._parent = parent
        self._client = parent.client
        self._info = info
        self._latest: dict[int, Trial] = {}
        self._ids: dict[int, str] = {}
        self._sent: dict[int, int] = {}
        """How many of each trial's epochs the store has. A trial that it has whole is not among these."""

    def catch_up(self, ended: list[Trial]) -> None:
        """Make the children match the trials that had ended before the sweep was resumed."""
        self._parent.enqueue(partial(self._catch_up, {trial.number: trial for trial in ended}))

    def _catch_up(self, ended: dict[int, Trial]) -> None:
        for child in self._parent.experiment.children(self._parent.id):
            number = int(child.data.tags.get(NUMBER, -1))
            if child.info.status in ("FINISHED", "FAILED") and number in ended:
                self._ids[number] = child.info.run_id
            elif number >= 0:
                self._client.delete_run(child.info.run_id)  # It was cut off, and is logged anew.
        for trial in ended.values():
            if trial.number not in self._ids:
                self.update(trial)

    def update(self, trial: Trial) -> None:
        self._latest[trial.number] = trial
        self._parent.enqueue(partial(self._send, trial.number))

    def _send(self, number: int) -> None:
        trial = self._latest[number]
        client = self._client
        metric = self._info.config.metric
        if number not in self._ids:
            tags = self._parent.tags | {"mlflow.parentRunId": self._parent.id, NUMBER: str(number)}
            self._ids[number] = client.create_run(self._parent.experiment.id, None, tags, f"trial {number}").info.run_id
            self._sent[number] = -1
        if number not in self._sent:
            return
        run_id = self._ids[number]
        if self._sent[number] < 0:
            settings = (
                self._info.config.model_dump(mode="json", exclude=set(PLACEMENT)) | trial.settings | {"splits": 1}
            )
            client.log_batch(run_id, params=[Param(key, str(value)) for key, value in settings.items()])
            self._sent[number] = 0
        while epochs := trial.history[self._sent[number] :][: BATCH // 32]:
            first = self._sent[number] + 1
            client.log_batch(
                run_id, [point for k, epoch in enumerate(epochs) for point in to_metrics(epoch, first + k)]
            )
            self._sent[number] += len(epochs)
        if trial.status != "running":
            result = trial.result(metric)
            scores = result.model_dump(include={"val", "best_epoch", "seconds"}, exclude_none=True)
            facts = {"trial.status": trial.status, "trial.node": trial.node, "error": trial.error}
            client.log_batch(
                run_id, to_metrics(scores, 0), tags=[RunTag(key, fact) for key, fact in facts.items() if fact]
            )
            client.set_terminated(run_id, "FAILED" if trial.status == "failed" else "FINISHED")
            del self._sent[number]
