"""One training step and one evaluation. Sums are local and counts global, so K workers compute what one would."""

from collections.abc import Callable, Collection, Iterator, Sequence

import torch
from torch import Tensor

from dist_dignn.distributed import Group
from dist_dignn.graph.block import ROLE_NAMES, TEST, VAL
from dist_dignn.job import Job
from dist_dignn.loaders.steps import Evaluated, LabeledBatch
from dist_dignn.models.layerwise import Piece, infer
from dist_dignn.models.stack import Stack
from dist_dignn.nn.labels import shown
from dist_dignn.stages.pipeline import Blended, Pipeline, Validation
from dist_dignn.tasks.config import is_better
from dist_dignn.tasks.objective import Objective
from dist_dignn.tasks.registry import task_of
from dist_dignn.tasks.task import TrainingSet
from dist_dignn.training.optimizer import ShardedAdam
from dist_dignn.training.result import ScorerResult

CALIBRATED_OUTPUTS = 2**22
"""Beyond so many, a regular sample of the validation nodes is taken."""


def local_loss(model: Stack, objective: Objective, labeled: LabeledBatch) -> Tensor:
    """This worker's share of the mean loss of the batch's training nodes."""
    losses = objective.losses(model.train()(labeled.batch).index_select(0, labeled.rows), labeled.labels)
    if labeled.shown:
        losses = torch.where(shown(labeled.batch, labeled.shown)[labeled.rows], 0, losses)
    return losses.sum() / (max(labeled.count, 1) * (1 - labeled.shown)) + model.penalty() / labeled.batch.group.size


def train_step(
    model: Stack, objective: Objective, optimizer: ShardedAdam, labeled: LabeledBatch, progress: float = 0
) -> Tensor:
    """Returns the loss of all workers, on the device. ``progress`` is the share of the steps that are done."""
    while True:
        loss = local_loss(model, objective, labeled)
        # A worker without training nodes still runs backward, since the others need its part of the adjoint solve.
        loss.backward()
        if model.solves_ended():
            break
        model.zero_grad()
    total = optimizer.step(loss.detach(), progress)
    model.constrain()
    return total


class _Tally:
    """The loss and the metrics of each set, from outputs that come in pieces."""

    def __init__(
        self,
        objective: Objective,
        metrics: Collection[str],
        like: Evaluated,
        validated: Callable[[Tensor, Tensor], None] | None = None,
    ) -> None:
        self._objective = objective
        self._group = like.batch.group
        self._validated = validated
        self._scorers = {role: objective.scorer(metrics, like.labels.device) for role in ROLE_NAMES}

    def add(self, outputs: Tensor, examples: Evaluated, rows: slice | Tensor) -> None:
        roles = examples.roles[rows]
        for role, scorer in self._scorers.items():
            chosen = torch.nonzero(roles == role)[:, 0]
            own = outputs[chosen]
            labels = examples.labels[rows][chosen]
            scorer.add(self._objective.answers(own), labels, self._objective.losses(own, labels))
            if self._validated and role == VAL:
                self._validated(own, labels)

    def finish(self) -> dict[str, float]:
        return {
            f"{ROLE_NAMES[role]}_{name}": score
            for role, scorer in self._scorers.items()
            for name, score in scorer.finish(self._group).items()
        }


def evaluate(
    pipeline: Pipeline,
    objective: Objective,
    evaluated: Sequence[Evaluated],
    metrics: Collection[str],
    job: Job,
    *,
    chooses: Sequence[Blended] = (),
    validated: Callable[[Tensor, Tensor], None] | None = None,
) -> dict[str, float]:
    """Score the pipeline on the full graph.

    Args:
        chooses: The stages whose factors are first chosen anew, on the validation examples.
        validated: Is called with the outputs and the labels of those.

    Returns:
        ``<set>_loss`` and ``<set>_<metric>``, for each of ``train``, ``val`` and ``test`` that has examples.
    """
    tally = _Tally(objective, metrics, evaluated[0], validated)
    for each in evaluated:
        pieces = _inferred(pipeline.network, each, job)
        if chooses:
            pieces = _after_choosing_blend(pipeline, chooses, objective, pieces, each, job)
        for piece in pipeline.blend_pieces(pieces, each.stage_scores):
            tally.add(piece.outputs, each, piece.rows)
    return tally.finish()


def scorers_alone(
    pipeline: Pipeline,
    objective: Objective,
    evaluated: Sequence[Evaluated],
    other: dict[str, dict[str, float]],
    job: Job,
) -> dict[str, ScorerResult]:
    """The network and each stage by itself, if there is any stage. ``other`` is what ``OtherScores.in_full`` gave."""
    if not pipeline.blended:
        return {}
    metric = job.config.metric
    weights = pipeline.weights()
    tallies = {name: _Tally(objective, [metric], evaluated[0]) for name in weights}
    for each in evaluated:
        for piece in _inferred(pipeline.network, each, job):
            outputs = piece.outputs, *(scores[piece.rows] for scores in each.stage_scores)
            for tally, own in zip(tallies.values(), outputs, strict=True):
                tally.add(own, each, piece.rows)
    scores = {name: tally.finish() | other.get(name, {}) for name, tally in tallies.items()}
    return {
        name: ScorerResult(val=own.get(f"val_{metric}"), test=own.get(f"test_{metric}"), weight=weights[name])
        for name, own in scores.items()
    }


def _after_choosing_blend(
    pipeline: Pipeline,
    chosen: Sequence[Blended],
    objective: Objective,
    pieces: Iterator[Piece],
    examples: Evaluated,
    job: Job,
) -> Iterator[Piece]:
    """The same pieces. The choice needs the outputs of all of them first."""
    kept = [piece._replace(embedding=None) for piece in pieces]
    every_row = torch.arange(len(examples.roles), device=examples.roles.device)
    rows = torch.cat([every_row[piece.rows] for piece in kept])
    validating = torch.nonzero(examples.roles[rows] == VAL)[:, 0]
    outputs = torch.cat([piece.outputs for piece in kept])[validating]
    rows = rows[validating]
    scores = [each[rows] for each in examples.stage_scores]
    validation = _validation(objective, examples.labels[rows], examples.batch.group, job)
    pipeline.choose_blend(chosen, outputs, scores, validation)
    return iter(kept)


def _validation(objective: Objective, labels: Tensor, group: Group, job: Job) -> Validation:
    metric = job.config.metric

    def score(outputs: Tensor) -> float | None:
        scorer = objective.scorer([metric], labels.device)
        scorer.add(objective.answers(outputs), labels)
        return scorer.finish(group).get(metric)

    def improves(before: Tensor, after: Tensor) -> bool:
        return is_better(score(after), score(before), metric)

    by_metric = task_of(job.partition.info.graph).blends_by_metric
    return Validation(labels, objective, group, improves if by_metric else None)


def _inferred(model: Stack, evaluated: Evaluated, job: Job) -> Iterator[Piece]:
    frozen_here = [norm for norm in model.norms() if evaluated.frozen_norms and not norm.frozen]
    for norm in frozen_here:
        norm.frozen = True
    try:
        yield from infer(model, evaluated.batch, job.eval_budget, job.partition.info.most_rows)
    finally:
        for norm in frozen_here:
            norm.frozen = False


def calibrate_and_test(
    pipeline: Pipeline, objective: Objective, evaluated: Sequence[Evaluated], job: Job
) -> tuple[Objective, dict[str, float]]:
    """The objective with its calibration, and every metric on the test nodes."""
    graph = job.partition.info.graph
    step = 1 + graph.splits[0].val * graph.outputs // CALIBRATED_OUTPUTS
    outputs = [torch.zeros(0, graph.outputs)]
    labels = [evaluated[0].labels[:0].cpu()]

    def keep(*some: Tensor) -> None:
        for kept, new in zip((outputs, labels), some, strict=True):
            kept.append(new[::step].cpu().clone())

    scores = evaluate(pipeline, objective, evaluated, objective.metrics, job, validated=keep)
    objective = objective.calibrated(job.config, torch.cat(outputs), torch.cat(labels), evaluated[0].batch.group)
    if objective.calibration and objective.calibration.predicts:
        scores = evaluate(pipeline, objective, evaluated, objective.metrics, job)
    return objective, _of_test_set(objective, scores)


def compared_scores(
    pipeline: Pipeline,
    objective: Objective,
    examples: TrainingSet,
    scores: dict[str, float],
    other: dict[str, dict[str, float]],
    job: Job,
) -> dict[str, dict[str, float]]:
    """Every test metric of the model, of each subset that has any, and of the rivals.

    Args:
        scores: The model's.
        other: What ``OtherScores.in_full`` gave.
    """
    trivial = trivial_scores(objective, examples.labels, examples.evaluated)
    compared = {"model": scores}
    for name, subset in examples.subsets.items():
        compared[name] = _of_test_set(objective, evaluate(pipeline, objective, [subset], objective.metrics, job))
    compared |= examples.rivals
    for name, own in other.items():
        if name not in pipeline.weights():
            compared[name] = compared.get(name, {}) | _of_test_set(objective, own)
    if not compared["model"]:
        return {}
    return {name: own for name, own in compared.items() if own} | {"trivial": trivial}


def _of_test_set(objective: Objective, scores: dict[str, float]) -> dict[str, float]:
    return {name: scores[f"test_{name}"] for name in objective.metrics if f"test_{name}" in scores}


def trivial_scores(objective: Objective, trained: Tensor, evaluated: Sequence[Evaluated]) -> dict[str, float]:
    """On the test nodes, of one answer for all: the shares or the mean of the ``trained`` labels."""
    group = evaluated[0].batch.group
    scorer = objective.scorer(objective.metrics, trained.device)
    answer = objective.trivial(trained, group)
    for each in evaluated:
        for labels in each.labels[each.roles == TEST].split(max(1, CALIBRATED_OUTPUTS // len(answer))):
            scorer.add(answer.expand(len(labels), -1), labels)
    return {name: score for name, score in scorer.finish(group).items() if name != "loss"}
