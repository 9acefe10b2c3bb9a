"""A worker's whole life: load the shard, restore a checkpoint if there is one, and train the remaining splits."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from dist_dignn.allocation import peak_rss_mib
from dist_dignn.distributed import Group
from dist_dignn.errors import ConvergenceWarning, SlowBackendWarning, TrainingError, first_line
from dist_dignn.graph.training_graph import Match
from dist_dignn.job import Job, Notice, Reporter, Started, WarningEvent
from dist_dignn.loaders.residence import shard_device
from dist_dignn.long_steps import progress_to
from dist_dignn.models.relational import relation_shares
from dist_dignn.prediction.model_store import MODEL_FOLDER
from dist_dignn.prediction.outputs import write_answers
from dist_dignn.prediction.predictor import Predictor
from dist_dignn.stages.config import WITHOUT_LATE_STAGES
from dist_dignn.tasks.query import Question
from dist_dignn.tasks.registry import task_of
from dist_dignn.training.checkpoint import Checkpoints
from dist_dignn.training.features_alone import features_alone
from dist_dignn.training.loop import SplitTrainer
from dist_dignn.training.progress import Progress
from dist_dignn.training.result import Result, mean_and_std, mean_scorers, mean_scores


def run_worker(job: Job, group: Group, device: torch.device, reporter: Reporter) -> Result | None:
    """Returns nothing if the run was stopped on request."""
    with working(job, reporter), torch.enable_grad():
        task = task_of(job.partition.info.graph)
        data = task.load(job, group, device)
        checkpoints = Checkpoints(job.out, data.whole.ids, group, reporter)
        restored = checkpoints.restore()
        progress = restored.progress if restored else Progress()
        reporter.report(Started(list(progress.history), progress.split, progress.step))
        while progress.split < job.config.splits:
            folder = None if progress.split else job.out / MODEL_FOLDER
            trainer = SplitTrainer(job, data, progress, checkpoints, reporter, folder)
            if restored:
                trainer.restore(restored.tensors)
                restored = None
            if not trainer.run():
                return None
            del trainer  # Before the next split's model is built.
        predictor = Predictor.load(job.out / MODEL_FOLDER)
        inference = predictor.inference(job, data)
        write_answers(job, group, predictor.answer(task.own_question(), inference))
        ranges = inference.pipeline.network.ranges()
        relation_weights = relation_shares(inference.pipeline.network, job.partition.info.graph)
        del data, inference
        alone = features_alone(job, len(progress.runs[0].loss), group, device, reporter)
    test, test_std = mean_and_std([run.test for run in progress.runs])
    return Result(
        metric=job.config.metric,
        val=mean_and_std([run.val for run in progress.runs])[0],
        test=test,
        test_std=test_std,
        seconds_per_step=progress.median("seconds_per_step"),
        peak_rss_mib=group.gather(round(peak_rss_mib(), 1)),
        halo_bytes_per_step=round(progress.median("halo_bytes_per_step")),
        out=str(job.out),
        runs=progress.runs,
        test_selected=progress.test_selected(job.config.metric),
        ranges=ranges,
        relation_weights=relation_weights,
        features_alone=alone,
        scores=mean_scores(progress.runs),
        scorers=mean_scorers(progress.runs),
    )


def run_trial(job: Job, group: Group, device: torch.device, reporter: Reporter) -> None:
    """Train on the first split, and keep nothing: all that a sweep needs is reported."""
    job = replace(job, config=job.config.model_copy(update=WITHOUT_LATE_STAGES))
    with working(job, reporter), torch.enable_grad():
        data = task_of(job.partition.info.graph).load(job, group, device)
        SplitTrainer(job, data, Progress(), None, reporter).run()


def run_prediction(
    predictor: Predictor,
    question: Question,
    match: Match | None,
    job: Job,
    group: Group,
    device: torch.device,
    reporter: Reporter,
) -> dict[str, float]:
    """Leave this worker's answers in ``job.out``, and return the question's other scores."""
    with working(job, reporter):
        data = predictor.info.task.load(job, group, shard_device(job.partition.info, job.config, group, device))
        inference = predictor.inference(job, data, match)
        write_answers(job, group, predictor.answer(question, inference))
        return question.other_scores(inference)


@contextmanager
def working(job: Job, reporter: Reporter) -> Iterator[None]:
    def notify(text: str) -> None:
        reporter.report(Notice(text))

    with _threads(job.config.threads), _warnings_to(reporter), _explain_memory(), progress_to(notify):
        yield


@contextmanager
def _explain_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # PyTorch has an exception class for this on a GPU, but not on the CPU.
        if not (isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)):
            raise
        raise TrainingError(
            f"A worker ran out of memory ({first_line(error)}). Use more --workers, --batch-size, or a smaller hidden."
        ) from error


@contextmanager
def _threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _warnings_to(reporter: Reporter) -> Iterator[None]:
    """Nobody reads a remote worker's standard error."""
    show = warnings.showwarning

    def relay(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if issubclass(category, ConvergenceWarning | SlowBackendWarning):
            reporter.report(WarningEvent(category.__name__, str(message)))
        else:
            show(message, category, *where, **more)

    with warnings.catch_warnings(action="always", category=ConvergenceWarning):
        warnings.showwarning = relay
        yield
