"""From the workers' answers to a table in the user's ids and class names, and to its scores."""

from collections import Counter
from collections.abc import Iterable, Iterator

import pyarrow as pa
import torch

from dist_dignn.distributed import Group
from dist_dignn.graph.block import is_labelled
from dist_dignn.graph.examples import Answers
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
    """

    def __init__(
        self,
        answers: Iterable[Answers],
        listing: Listing,
        objective: Objective,
        *,
        classes: int = 0,
        counts_examples: bool = False,
    ) -> None:
        self._answers = answers
        self._listing = listing
        self._objective = objective
        self._classes = classes
        self._counts_examples = counts_examples

    def batches(self) -> Iterator[pa.RecordBatch]:
        return (self._listing.rows(answers, self._objective) for answers in self._answers)

    def scores(self) -> dict[str, float]:
        """``<set>_<metric>``, for every metric of the task and every set that has labelled examples."""
        objective = self._objective
        scorers: dict[str, Scorer] = {}
        counts = Counter[str]()
        for answers in self._answers:
            for name, chosen in self._listing.scored_sets(answers).items():
                assert answers.labels is not None
                if name not in scorers:
                    scorers[name] = objective.scorer(objective.metrics, torch.device("cpu"), self._classes)
                chosen = chosen & is_labelled(answers.labels)
                scorers[name].add(torch.from_numpy(answers.scored[chosen]), torch.from_numpy(answers.labels[chosen]))
                counts[name] += int(chosen.sum())
        scores: dict[str, float] = {}
        for name, scorer in scorers.items():
            scores |= {f"{name}_{key}": score for key, score in scorer.finish(Group()).items() if key != "loss"}
            if self._counts_examples and counts[name]:
                scores[f"{name}_examples"] = counts[name]
        return scores
