"""From the workers' answers to a table in the user's ids and class names, and to its scores."""

from collections import Counter
from collections.abc import Iterable, Iterator

import pyarrow as pa
import torch

from dist_dignn.distributed import Group
from dist_dignn.graph.block import is_labelled
from dist_dignn.graph.examples import Answers
from dist_dignn.graph.node_types import TYPE
from dist_dignn.prediction.decisions import Decision
from dist_dignn.tasks.metrics import Scorer
from dist_dignn.tasks.objective import Objective
from dist_dignn.tasks.query import Listing


class Predictions:
    """The answers to one question, for any task.

    Args:
        answers: They can be read more than once.
        objective: The model's, which names the classes.
        classes: How many the labels have, if that is more than the model knows.
        counts_examples: Whether the scores say how many examples they cover.
        decision: If rows are flagged, the scores also say how well.
        other_scores: Those that the workers have computed.
    """

    def __init__(
        self,
        answers: Iterable[Answers],
        listing: Listing,
        objective: Objective,
        *,
        classes: int = 0,
        counts_examples: bool = False,
        decision: Decision | None = None,
        other_scores: dict[str, float] | None = None,
    ) -> None:
        self._answers = answers
        self._listing = listing
        self._objective = objective
        self._classes = classes
        self._decision = decision
        self._other_scores = other_scores or {}
        self._counts_examples = counts_examples

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, with the decision's flags."""
        return map(with_types_last, self._decision.applied(self._rows)) if self._decision else self._rows()

    def _rows(self) -> Iterator[pa.RecordBatch]:
        return (self._listing.rows(answers, self._objective) for answers in self._answers)

    def scores(self) -> dict[str, float]:
        """``<set>_<metric>``, for every metric of the task and every set that has labelled examples."""
        objective = self._objective
        scorers: dict[str, Scorer] = {}
        counts = Counter[str]()
        for name, answers in self._labelled_sets():
            assert answers.labels is not None
            if name not in scorers:
                scorers[name] = objective.scorer(objective.metrics, torch.device("cpu"), self._classes)
            scorers[name].add(torch.from_numpy(answers.scored), torch.from_numpy(answers.labels))
            counts[name] += len(answers.labels)
        scores: dict[str, float] = {}
        for name, scorer in scorers.items():
            scores |= {f"{name}_{key}": score for key, score in scorer.finish(Group()).items() if key != "loss"}
            if self._counts_examples and counts[name]:
                scores[f"{name}_examples"] = counts[name]
        return scores | self._other_scores | (self._decision.scores(self._labelled_sets()) if self._decision else {})

    def _labelled_sets(self) -> Iterator[tuple[str, Answers]]:
        """Each set's labelled examples, piece by piece."""
        for answers in self._answers:
            for name, chosen in self._listing.scored_sets(answers).items():
                assert answers.labels is not None
                yield name, answers[chosen & is_labelled(answers.labels)]


def with_types_last(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.select(sorted(batch.schema.names, key=lambda name: {TYPE: 1, "time": 2, "residual": 3}.get(name, 0)))
