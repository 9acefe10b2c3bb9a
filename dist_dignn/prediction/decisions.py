"""From probabilities to a list: which rows are flagged."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.graph.examples import Answers
from dist_dignn.prediction.predictor import Predictor
from dist_dignn.stages.thresholds import Curve, Thresholds
from dist_dignn.tasks.classification import Classes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decision:
    """Rows are flagged from a ``threshold`` on; or, without one, the ``count`` likeliest."""

    objective: Classes
    index: int
    threshold: float | None
    count: int = 0

    @classmethod
    def of(cls, rules: dict[str, float | None], name: object, predictor: Predictor) -> "Decision | None":
        """``rules`` has the ``threshold``, ``precision``, ``recall`` or ``flag``, and ``name`` is that of the class."""
        model = predictor.info
        given = [(rule, value) for rule, value in rules.items() if value is not None]
        if len(given) > 1 or (name is not None and not given):
            raise InputError("Give one of --threshold, --precision, --recall and --flag, to say what is flagged.")
        if not given:
            return None
        (rule, value) = given[0]
        objective = model.objective
        if not isinstance(objective, Classes):
            raise InputError(f"--{rule} flags the rows of a class, but this model has no classes. Leave it out.")
        if (index := objective.positive_class() if name is None else objective.index_of(name)) is None:
            raise InputError(f"Say with --class which is flagged, such as {model.graph.classes[0]!r}.")
        if rule == "flag":
            if not (isinstance(value, Integral) and int(value) > 0):
                raise InputError(f"--flag is {value!r}, but it should be a whole number from 1.")
            return cls(objective, index, None, int(value))
        if not (isinstance(value, Real) and 0 < float(value) <= 1):
            raise InputError(f"--{rule} is {value!r}, but it should be above 0 and at most 1, such as 0.8.")
        if rule == "threshold":
            return cls(objective, index, value)
        curves = predictor.curves
        name = model.graph.classes[index]
        if name not in curves:
            raise InputError(f"The model keeps no validation scores of {name!r}. {Thresholds.REMEDY}")
        return cls(objective, index, _threshold_for(rule, value, curves[name]))

    def applied(self, batches: Callable[[], Iterator[pa.RecordBatch]]) -> Iterator[pa.RecordBatch]:
        """With the column ``flagged``. Of two classes, the prediction follows it. For a count, it reads twice."""
        classes = self.objective.graph.classes
        column = f"probability_{classes[self.index]}"
        threshold = self.threshold
        ties = np.inf
        flagged = 0
        if threshold is None:
            best = np.empty(0)
            for batch in batches():
                best = np.sort(np.append(best, batch[column]))[-self.count :]
            threshold = best.min(initial=1)
            ties = (best == best.min(initial=1)).sum()
        for batch in batches():
            scores = batch[column].to_numpy()
            level = scores == threshold
            flags = (scores > threshold) | (level & (level.cumsum() <= ties))
            ties = ties - level.sum()
            flagged = flagged + flags.sum()
            if self.objective.positive_class() is not None:
                predicted = self.objective.named(np.where(flags, self.index, 1 - self.index))
                batch = batch.set_column(batch.schema.get_field_index("prediction"), "prediction", predicted)
            yield batch.append_column("flagged", pa.array(flags))
        log.info("Flagged %s as %s, from a probability of %.4g on", f"{flagged:,}", classes[self.index], threshold)

    def scores(self, sets: Iterable[tuple[str, Answers]]) -> dict[str, float]:
        """The precision and the recall that the threshold has on the labelled examples of each named set."""
        if self.threshold is None:
            return {}
        counts: dict[str, np.ndarray] = {}
        for name, answers in sets:
            assert answers.labels is not None
            several = answers.labels.ndim == 2
            labels = answers.labels[:, self.index] if several else answers.labels
            true = labels == (1 if several else self.index)
            flags = (self.objective.probabilities(answers.scored)[:, self.index] >= self.threshold) & (labels >= 0)
            counts[name] = counts.get(name, 0) + np.array([(flags & true).sum(), flags.sum(), true.sum()])
        scores: dict[str, float] = {}
        for name, (hits, flagged, positives) in counts.items():
            scores |= {f"{name}_flagged_precision": float(hits / flagged)} if flagged else {}
            scores |= {f"{name}_flagged_recall": float(hits / positives)} if positives else {}
        return scores


def _least(shares: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """One standard error below each share, by Wilson's interval."""
    return (counts * shares + 0.5 - np.sqrt(counts * shares * (1 - shares) + 0.25)) / (counts + 1)


def _threshold_for(rule: str, wanted: float, curve: Curve) -> float:
    """The threshold that just reaches a figure on few nodes would miss it on others half of the time, or more."""
    shares, counts = (curve.precision, curve.flagged) if rule == "precision" else (curve.recall, curve.hits[-1])
    if not len(points := np.flatnonzero(_least(shares, np.array(counts)) >= wanted)):
        if not len(points := np.flatnonzero(shares >= wanted)):
            raise InputError(
                f"No threshold has that {rule} in validation: the best is {shares.max():.3f}. Ask for less."
            )
        log.warning(
            "Too few validation examples reach a %s of %g to promise it, so others may fall short.", rule, wanted
        )
    point = points[-1] if rule == "precision" else points[0]
    log.info(
        "In validation, this threshold flags %s of %s, with a precision of %.3f and a recall of %.3f",
        *(f"{count:,}" for count in (curve.flagged[point], curve.nodes)),
        curve.precision[point],
        curve.recall[point],
    )
    return curve.thresholds[point]
