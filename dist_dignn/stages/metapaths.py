"""``metapaths``: a linear model on the mean features at the end of every short metapath.

With few labels, a network learns the training nodes by their own features before it finds what lies two relations away.
Here each metapath's features are scaled to unit length, so all start out equal, as in SeHGNN (Yang et al., 2023).
The model is logistic regression, one class against the rest, or for a number ridge regression.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.distributed import Group, LocalGraph
from dist_dignn.distributed.functions import summed
from dist_dignn.graph.info import GraphInfo
from dist_dignn.kernels import select_kernels
from dist_dignn.needs import Need
from dist_dignn.nn.linear import multiply_with_gradients
from dist_dignn.nn.relations import mean_along
from dist_dignn.solvers.conjugate_gradient import conjugate_gradient
from dist_dignn.stages.forest import take_sizes
from dist_dignn.stages.stage import Stage, View, linearized_one_vs_rest, one_vs_rest

LENGTH = 4
MAX_PATHS = 24
MAX_WEIGHTS = 2**23
MIN_REACH = 0.02
"""The share of the training nodes, about, that a metapath must start from."""
PROBES = 32
"""A length is estimated from so many random projections."""
FLOOR = 0.05
"""Of the mean squared length. It keeps a row that is nearly the mean from being blown up."""
PENALTY = 0.5
LOGISTIC_PENALTY = 0.15
"""Both are for each metapath."""
NEWTON_STEPS = 4
MAX_STEPS = 300
END = -1


class Metapaths(Stage):
    """It reads no label when it predicts.

    Attributes:
        paths: (paths, ``LENGTH``), the kinds of edge that lead away from a node, and then ``END``.
        centers: (paths, ``PROBES`` + 1), the training nodes' mean projection, and their mean squared distance from it.
        weight: (features, paths, outputs).
        offsets: (paths, outputs), the training nodes' mean of the weighted features, which centers them.
    """

    needs = frozenset({Need.LABELLED_NODES, Need.RELATIONS})
    reads_labels = False
    joins_late = True
    paths: Tensor
    centers: Tensor
    weight: Tensor
    offsets: Tensor
    intercept: Tensor

    def __init__(self, features: int, outputs: int, settings: Plan) -> None:
        super().__init__(features, outputs, settings)
        self._backend = settings.backend
        self.register_buffer("paths", torch.zeros(0, LENGTH, dtype=torch.int64))
        self.register_buffer("centers", torch.zeros(0, PROBES + 1))
        self.register_buffer("weight", torch.zeros(features, 0, outputs))
        self.register_buffer("offsets", torch.zeros(0, outputs))
        self.register_buffer("intercept", torch.zeros(outputs))
        self.register_load_state_dict_pre_hook(take_sizes)

    @classmethod
    def works_on_regions(cls, graph: GraphInfo) -> bool:
        return True

    def fit(self, view: View) -> None:
        assert view.batch is not None
        features, _, outputs = self.weight.shape
        most = min(MAX_PATHS, max(1, MAX_WEIGHTS // (features * outputs)))
        self.paths = _commonest_paths(view, most).to(self.paths.device)
        probed = self._probed(view)[view.known]
        count = view.sum(view.known.sum())
        means = view.sum(probed.sum(0)) / count
        spreads = view.sum((probed - means).square().sum((0, 2))) / count
        self.centers = torch.cat([means, spreads[:, None]], 1)
        is_logistic = not view.objective.regression
        self.intercept.copy_(view.mean_targets().logit(1e-4) if is_logistic else view.mean_targets())
        scales = self._scales(view)
        self.weight = self.weight.new_zeros(features, len(self.paths), outputs)
        penalty = (LOGISTIC_PENALTY if is_logistic else PENALTY) * len(self.paths)

        def centers_of(terms: Tensor) -> Tensor:
            return summed(view.group, terms[view.known].sum(0)) / count

        def sums(weight: Tensor) -> Tensor:
            terms = self._terms(view, weight)
            return _scaled_sum(terms - centers_of(terms), scales)

        system = _NewtonSystem(view, self.weight, penalty, sums)
        tol = torch.finfo(view.dtype).eps ** 0.75 if view.dtype == torch.float64 else 0.05 if is_logistic else 1e-2
        for _ in range(NEWTON_STEPS if is_logistic else 1):
            estimates = _estimates(view, sums(self.weight) + self.intercept)
            system.curvature = estimates * (1 - estimates) if is_logistic else torch.ones_like(estimates)
            descent = system.pulled(view.targets - estimates) - penalty * self.weight.flatten(0, 1)
            step = conjugate_gradient(system, descent, tol=tol, max_sweeps=MAX_STEPS)
            self.weight = self.weight + step.z.reshape(self.weight.shape)
        self.offsets = centers_of(self._terms(view, self.weight))

    def forward(self, view: View) -> Tensor:
        return one_vs_rest(view.objective, self._sums(view, self._scales(view)))

    def linearized(
        self, real: View, typical: View, row: int, score_of: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """With the lengths held as they are, a sum is linear in the features."""
        scales = self._scales(real).detach()
        end, start = (self._sums(view, scales)[row] for view in (real, typical))
        return linearized_one_vs_rest(real.objective, score_of, start, end)

    def _times(self, view: View, matrix: Tensor) -> Tensor:
        return multiply_with_gradients(view.features, matrix, select_kernels(self._backend, matrix.device))

    def _along_paths(self, view: View, ends: list[Tensor]) -> Tensor:
        """(nodes, paths, channels), the mean of each of ``ends`` over the nodes that its path leads to."""
        assert view.batch is not None
        for kinds in reversed(self.paths.T.tolist()):
            ends = _step_back(view.batch.graph, kinds, ends)
        return torch.stack(ends, 1)

    def _probed(self, view: View) -> Tensor:
        signs = torch.randint(2, (len(self.weight), PROBES), generator=torch.Generator().manual_seed(0))
        projected = self._times(view, (2 * signs - 1).to(self.weight) / PROBES**0.5)
        return self._along_paths(view, [projected] * len(self.paths))

    def _scales(self, view: View) -> Tensor:
        """(nodes, paths). A path whose features are the same for all nodes gets zero."""
        means, spreads = self.centers[:, :-1], self.centers[:, -1]
        squares = (self._probed(view) - means).square().sum(2) + FLOOR * spreads
        return torch.where(spreads > 1e-8 * means.square().sum(1), squares.clamp(min=1e-30).rsqrt(), 0)

    def _terms(self, view: View, weight: Tensor) -> Tensor:
        return self._along_paths(view, list(self._times(view, weight.flatten(1)).chunk(len(self.paths), 1)))

    def _sums(self, view: View, scales: Tensor) -> Tensor:
        return _scaled_sum(self._terms(view, self.weight) - self.offsets, scales) + self.intercept


def _scaled_sum(terms: Tensor, scales: Tensor) -> Tensor:
    return (terms * scales[:, :, None]).sum(1)


def _estimates(view: View, sums: Tensor) -> Tensor:
    return sums if view.objective.regression else sums.sigmoid()


def _step_back(graph: LocalGraph, kinds: list[int], values: list[Tensor]) -> list[Tensor]:
    """The mean of each of ``values`` along its kind of edge. Those of one kind share a halo exchange."""
    means = dict(enumerate(values))
    for kind in sorted(set(kinds) - {END}):
        paths = [path for path, own in enumerate(kinds) if own == kind]
        joined = mean_along(graph, kind, torch.cat([values[path] for path in paths], 1))
        means.update(zip(paths, joined.chunk(len(paths), 1), strict=True))
    return list(means.values())


def _commonest_paths(view: View, most: int) -> Tensor:
    """The empty path, and those that most training nodes have, the shorter ones first."""
    assert view.batch is not None and view.batch.graph.relations is not None
    graph = view.batch.graph
    relations = view.batch.graph.relations
    kinds = max(view.group.gather(len(relations.sizes)))
    groups = relations.nodes.split(relations.sizes + [0] * (kinds - len(relations.sizes)))
    paths: list[tuple[int, ...]] = [()]
    reached: list[tuple[tuple[int, ...], float, Tensor]] = [((), 1.0, view.known.to(view.dtype)[:, None])]
    for _ in range(LENGTH):
        longer = []
        for path, share, at in reached:
            total, *sums = view.sum(
                torch.stack([at.double().sum(), *(at[own].double().sum() for own in groups)])
            ).tolist()
            longer += [((*path, kind), round(share * own / total, 4), at) for kind, own in enumerate(sums) if own]
        longer = sorted((own for own in longer if own[1] >= MIN_REACH), key=lambda own: -own[1])
        longer = longer[: min(most - len(paths), -(-2 * most // 3))]
        paths += [path for path, _, _ in longer]
        reached = [(path, share, mean_along(graph, path[-1] ^ 1, at)) for path, share, at in longer]
    return torch.tensor([[*path, *[END] * (LENGTH - len(path))] for path in paths])


class _NewtonSystem:
    """``Φᵀ curvature Φ + penalty`` over the known labels, for a linear ``model`` from weights to sums."""

    def __init__(self, view: View, like: Tensor, penalty: float, model: Callable[[Tensor], Tensor]) -> None:
        self._view = view
        self._model = model
        self._known = ~view.targets.isnan()
        self._penalty = penalty
        self.curvature = like.new_ones(())
        with torch.enable_grad():
            self._weight = torch.zeros_like(like).requires_grad_()
            self._sums = model(self._weight)
        self.sharing = Group()
        self.mass = like.new_full((like.shape[0] * like.shape[1],), self._penalty)

    def pulled(self, residuals: Tensor) -> Tensor:
        """``Φᵀ residuals``, (features · paths, outputs)."""
        known = torch.where(self._known, residuals, 0)
        (gradient,) = torch.autograd.grad(self._sums, self._weight, known, retain_graph=True)
        return self._view.sum(gradient.flatten(0, 1))

    def apply(self, z: Tensor) -> Tensor:
        return self.pulled(self.curvature * self._model(z.reshape(self._weight.shape))) + self._penalty * z

    def precondition(self, x: Tensor) -> Tensor:
        return x / self._penalty

    def dots(self, a: Tensor, b: Tensor) -> Tensor:
        return (a.double() * b).sum(0)
