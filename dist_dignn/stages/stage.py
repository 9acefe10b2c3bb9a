"""What a stage is, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol

import torch
from torch import Tensor, nn

from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.graph.info import GraphInfo
from dist_dignn.loaders.batch import Batch, Features, LabelInputs
from dist_dignn.needs import Need
from dist_dignn.nn.equilibrium import SolveLog
from dist_dignn.nn.worker_graph import WorkerGraph

SLOPE_POINTS = 1024


class Outputs(Protocol):
    """What a stage knows of the task's objective. ``Objective`` describes the methods."""

    regression: ClassVar[bool]
    one_class_each: ClassVar[bool]

    def weight_offsets(self, like: Tensor) -> Tensor: ...

    def targets(self, values: Tensor, dtype: torch.dtype, columns: Tensor | None = None) -> Tensor: ...

    def expected(self, outputs: Tensor) -> Tensor: ...

    def from_estimates(self, estimates: Tensor) -> Tensor: ...

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor: ...


@dataclass(frozen=True, eq=False)
class View:
    """One worker's examples on one graph, as a stage may see them. It holds no validation or test label.

    Attributes:
        features: (rows, features), a tensor or sparse rows. A row is a node, a pair, or a whole graph.
        targets: (rows, outputs), with NaN where no label is known: a one-hot class, a 0 or 1 for each of several
            classes, or standardized regression targets.
        known: (rows,), whether a row has a label.
        graph: The ``WorkerGraph`` whose nodes the rows are. It is there for a stage that needs labelled nodes.
    """

    make_features: Callable[[], Features]
    labels: LabelInputs | None
    objective: Outputs
    group: Group
    batch: Batch | None = None
    examples: Tensor | None = None
    """(rows,), where only some rows are examples. The others' scores are never read."""
    requested: Tensor | None = None
    """On the region of a request, the indices of the few rows whose scores are read."""

    @cached_property
    def features(self) -> Features:
        return self.make_features()

    @property
    def dtype(self) -> torch.dtype:
        return (self.features if isinstance(self.features, Tensor) else self.features.values).dtype

    @cached_property
    def targets(self) -> Tensor:
        assert self.labels is not None
        return self.objective.targets(self.labels.values, self.dtype)

    @property
    def known(self) -> Tensor:
        assert self.labels is not None
        return self.labels.known

    @cached_property
    def graph(self) -> WorkerGraph:
        assert self.batch is not None
        return WorkerGraph(**vars(self.batch.graph), _batch=self.batch, _log=SolveLog(), _training=False)

    def sum(self, values: Tensor) -> Tensor:
        """The sum of ``values`` over all workers. Every worker must make the same calls."""
        return self.group.sum(values)

    def by_label(self, shares: Tensor) -> Tensor:
        """For ``Stage.linearized``: the sum of ``shares``, (rows,), as a linear function of the labels' weights."""
        assert self.labels is not None and self.labels.weights is not None
        weights = self.labels.weights
        return (shares * weights / torch.where(weights > 0, weights.detach(), 1)).sum()

    def mean_targets(self) -> Tensor:
        """(outputs,), the mean of the known targets of all workers."""
        targets = self.targets.double()
        totals, counts = self.sum(torch.stack([targets.nansum(0), (~targets.isnan()).sum(0).double()]))
        return (totals / counts.clamp(min=1)).to(self.dtype)


class Stage(nn.Module):
    """A scorer beside the network, which is fitted once before training and then called on any graph.

    Its scores are blended into the outputs as ``a · outputs + b · scores``. Unless ``share`` fixes a and b, each
    evaluation chooses them on the validation set. What ``fit`` learns goes into buffers, which are stored with the
    model, and must be the same on every worker.

    Args:
        features: The columns of ``view.features``.
        outputs: The classes or the regression targets.
        settings: Every setting of the run, as attributes.

    Attributes:
        needs: What it needs of the task. With no needs, it also gets pairs and whole graphs, and ``forward`` must then
            score each row by itself.
        share: A fixed b, with ``a = 1 − b``.
        reads_labels: Whether ``forward`` reads the view's labels. The model then keeps its training labels.
        joins_late: Whether it enters the blend only once the epoch is chosen. Beside a strong stage, an untrained
            network could validate as well as any.
        must_improve_metric: Whether, on a typed graph, a lower validation loss is not enough for it to join the blend.
        warm_start: Whether ``--init`` may keep what it has fitted, as it keeps the network's weights.
    """

    needs: ClassVar[frozenset[Need]] = frozenset({Need.LABELLED_NODES})
    share: float | None = None
    reads_labels: ClassVar[bool] = True
    joins_late: ClassVar[bool] = False
    must_improve_metric: ClassVar[bool] = False
    warm_start: ClassVar[bool] = False

    def __init__(self, features: int, outputs: int, settings: Plan) -> None:
        super().__init__()

    @classmethod
    def works_on_regions(cls, graph: GraphInfo) -> bool:
        """Whether a request can be scored on a region of that graph. Otherwise it takes a pass over all of it."""
        return False

    def fit(self, view: View) -> None:
        """Learn from the training graph, whose known labels are those of the training examples."""

    def forward(self, view: View) -> Tensor:
        """(rows, outputs): logits, or standardized regression targets."""
        raise NotImplementedError

    def fit_transform(self, view: View) -> Tensor:
        """``fit`` and then ``forward``. A stage overrides it where the two share work."""
        self.fit(view)
        return self(view)

    def linearized(
        self, real: View, typical: View, row: int, score_of: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor] | None:
        """Say how one row's scores come about, for ``explain``. Without it, they are held fixed.

        Args:
            real: The whole graph. Its features, and the weights of its edges and labels, need gradients.
            typical: The same with typical features, and with labels whose weights are zero.
            score_of: From any scores of this stage, (count, outputs), to the number that is explained, (count,).

        Returns:
            A linear function of the real features and labels, which changes as much as that number does between the
            two views; and the row's typical scores, (outputs,).
        """
        return None


def mean_slope(score_of: Callable[[Tensor], Tensor], start: Tensor, end: Tensor) -> Tensor:
    """(outputs,), the mean gradient of ``score_of`` on the straight line between two rows of scores."""
    ways = (torch.arange(SLOPE_POINTS, dtype=start.dtype)[:, None] + 0.5) / SLOPE_POINTS
    points = torch.lerp(start.detach(), end.detach(), ways).requires_grad_()
    return torch.autograd.grad(score_of(points).sum(), points)[0].mean(0)


def one_vs_rest(objective: Outputs, sums: Tensor) -> Tensor:
    """A stage's scores, from one logistic or linear regression for each output.

    The logarithms of the classes' probabilities are logits, which a softmax makes add up to one.
    """
    if objective.regression:
        return objective.from_estimates(sums)
    return (nn.functional.logsigmoid(sums) if objective.one_class_each else sums) + objective.weight_offsets(sums)


def linearized_one_vs_rest(
    objective: Outputs, score_of: Callable[[Tensor], Tensor], start: Tensor, end: Tensor
) -> tuple[Tensor, Tensor]:
    """``Stage.linearized`` for such scores, from a row's sums with typical inputs and with the real ones."""
    slope = mean_slope(lambda some: score_of(one_vs_rest(objective, some)), start, end)
    return end @ slope, one_vs_rest(objective, start.detach()[None])[0]
