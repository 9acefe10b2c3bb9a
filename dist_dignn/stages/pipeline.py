"""The network with the stages around it. Training, evaluation and prediction all go through this."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError, first_line
from dist_dignn.kernels.transfer import upload
from dist_dignn.loaders.batch import LabelInputs
from dist_dignn.models.custom import checked_shape, find_class, instantiate
from dist_dignn.models.layerwise import Piece
from dist_dignn.models.stack import Stack
from dist_dignn.needs import Need, Needs
from dist_dignn.nn.one_hop import sharded_embeddings
from dist_dignn.stages.boosting import Boosting
from dist_dignn.stages.config import StageConfig
from dist_dignn.stages.label_counts import LabelCounts
from dist_dignn.stages.label_propagation import LabelPropagation
from dist_dignn.stages.metapaths import Metapaths
from dist_dignn.stages.ridge import Ridge
from dist_dignn.stages.sparse_linear import SparseLinear
from dist_dignn.stages.stage import Outputs, Stage, View

BUILT_IN: dict[str, type[Stage]] = {
    "linear_path": Ridge,
    "label_propagation": LabelPropagation,
    "metapaths": Metapaths,
    "sparse_linear": SparseLinear,
    "boosting": Boosting,
}
"""By the setting that turns each on."""
SAME_SCORES = 1e-4
LEFT_OUT = [1.0, 0.0]
WORTH_REFITTING = 0.25
"""With less weight in the earlier model's blend, a costly stage is kept as it is."""
BLENDS = [(scale * (1 - k / 10), scale * k / 10) for k in range(11) for scale in (0.25, 0.5, 0.7, 1, 1.4)]
"""The factors of the outputs so far and of a stage's scores, among which validation chooses."""


def stage_classes(config: StageConfig) -> dict[str, type[Stage]]:
    """The stages of these settings in their order, under the names that they are stored with."""
    built_in = {name: stage for name, stage in BUILT_IN.items() if getattr(config, name)}
    own = {f"own_{index}": find_class(address, "stage", Stage) for index, address in enumerate(config.stages)}
    return built_in | own


def stage_needs(config: StageConfig) -> Needs:
    needs: dict[str, frozenset[Need]] = {}
    for name, stage in stage_classes(config).items():
        setting = name if name in BUILT_IN else "stages"
        needs[setting] = needs.get(setting, frozenset()) | stage.needs
    return needs


def _address(stage: Stage) -> str:
    return f"{type(stage).__module__}:{type(stage).__qualname__}"


def _check_storable(fitted: Stage, unfitted: Stage, view: View) -> None:
    """Refuse a stage that its ``state_dict`` does not restore, since it would be wrong only on the next graph."""
    problem = f"{_address(fitted)} would score differently once it is stored"
    remedy = "Register a buffer of the final shape in __init__ for all that fit learns."
    try:
        unfitted.load_state_dict(fitted.state_dict())
        restored = unfitted(view)
    except (AttributeError, RuntimeError, TypeError) as error:
        raise InputError(f"{problem} ({first_line(error)}). {remedy}") from error
    if view.sum((~torch.isclose(restored, fitted(view), rtol=SAME_SCORES, atol=SAME_SCORES)).sum()):
        raise InputError(f"{problem}. {remedy}")


class Validation(NamedTuple):
    """One worker's share of the examples on which a blend is chosen."""

    labels: Tensor
    objective: Outputs
    group: Group
    improves: Callable[[Tensor, Tensor], bool] | None
    """Whether the second outputs have a better metric than the first; or nothing, where only the loss counts."""


class Blended(nn.Module):
    """A stage, with the two factors by which its scores enter the outputs."""

    factors: Tensor

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.stage = stage
        until_chosen = 0 if stage.joins_late else 0.5
        share = until_chosen if stage.share is None else stage.share
        self.register_buffer("factors", torch.tensor([1 - share, share], dtype=torch.float64))

    def forward(self, outputs: Tensor, scores: Tensor) -> Tensor:
        return self.factors[0] * outputs + self.factors[1] * scores

    def choose(self, outputs: Tensor, scores: Tensor, validation: Validation) -> None:
        """Take the blend with the least loss on the examples of all workers, if there are any."""
        labels, objective, group, improves = validation
        losses = [objective.losses(a * outputs + b * scores, labels).sum() for a, b in BLENDS]
        totals = group.sum(torch.stack(losses))
        blends = upload(torch.tensor(BLENDS, dtype=outputs.dtype), outputs.device)
        best = blends.index_select(0, totals.argmin()[None])[0]
        self.factors.copy_(torch.where(totals.any(), best, self.factors))
        if improves and self.stage.must_improve_metric and not improves(outputs, self(outputs, scores)):
            self.factors.copy_(self.factors.new_tensor(LEFT_OUT))


class Pipeline(nn.Module):
    """``label counts → network → blend with each stage's scores``.

    Args:
        network: All that the optimizer trains.
        label_counts: The input stage of ``known_labels``.
        features: The columns of the examples' features, which the stages read.
        outputs: The classes or the regression targets.
    """

    def __init__(
        self, network: Stack, label_counts: LabelCounts | None, features: int, outputs: int, config: Plan
    ) -> None:
        super().__init__()
        self.network = network
        self.outputs = outputs
        self.label_counts = label_counts
        self.is_warm = False
        """Whether it has an earlier model's weights."""
        self._network_reads_labels = config.label_inputs > 0 or label_counts is not None
        self.stages = nn.ModuleDict(
            {
                name: Blended(instantiate(stage, features, outputs, config))
                for name, stage in stage_classes(config).items()
            }
        )

    @property
    def blended(self) -> list[Blended]:
        return [each for each in self.stages.values() if isinstance(each, Blended)]

    @property
    def reads_labels(self) -> bool:
        return self._network_reads_labels or len(self.stages) > 0

    def to_choose(self, *, late: bool) -> list[Blended]:
        """The stages whose factors validation chooses: after each epoch, or with the ``late`` ones at the end."""
        return [each for each in self.blended if each.stage.share is None and (late or not each.stage.joins_late)]

    def weights(self) -> dict[str, float]:
        """The factor of each scorer in the outputs: of the ``network``, and of each stage by its setting or address."""
        weights = {"network": 1.0}
        for name, each in zip(self.stages, self.blended, strict=True):
            earlier, own = each.factors.tolist()
            weights = {scorer: earlier * weight for scorer, weight in weights.items()}
            shown = name if name in BUILT_IN else _address(each.stage)
            weights[f"{shown} ({len(weights)})" if shown in weights else shown] = own
        return weights

    def sharded_names(self) -> list[str]:
        """Those of the ``state_dict`` whose tensors have a row for each of this worker's nodes."""
        return list(sharded_embeddings(self))

    def load_fitted(self, tensors: Mapping[str, Tensor]) -> None:
        """Take over the network's ``tensors``, which must all be there, and those of the stages that are."""
        self.load_state_dict(
            {name: tensors.get(name, own) for name, own in self.state_dict().items() if not name.startswith("network.")}
            | {name: tensor for name, tensor in tensors.items() if name.startswith("network.")}
        )

    @torch.no_grad()
    def fit_transform(self, view: View) -> tuple[Tensor, ...]:
        """Fit every stage on the training graph, and return what ``stage_scores`` would."""
        if self.label_counts:
            self.label_counts.fit(view)
        return tuple(self._fit_transform(each, view) for each in self.blended)

    def _fit_transform(self, blended: Blended, view: View) -> Tensor:
        stage = blended.stage
        if self.is_warm and stage.warm_start and blended.factors[1] < WORTH_REFITTING:
            return stage(view).to(view.dtype)
        if type(stage) in BUILT_IN.values():
            return stage.fit_transform(view).to(view.dtype)
        unfitted = copy.deepcopy(stage)
        scores = self._checked(stage, stage.fit_transform(view), view)
        if view.sum((~scores.isfinite()).sum()):
            raise InputError(
                f"{_address(stage)} gives scores that are NaN or infinite. Note that view.targets is NaN where no "
                "label may be read."
            )
        _check_storable(stage, unfitted, view)
        return scores

    @torch.no_grad()
    def stage_scores(self, view: View, *, all_stages: bool = True) -> tuple[Tensor, ...]:
        """Each stage's scores on any graph, (rows, outputs). They do not depend on the network.

        Unless ``all_stages`` are wanted, one that has no share in the blend gives zeros.
        """
        return tuple(
            self._checked(each.stage, each.stage(view), view)
            if all_stages or each.factors[1]
            else each.factors.new_zeros(len(view.features), self.outputs)
            for each in self.blended
        )

    def _checked(self, stage: Stage, scores: Tensor, view: View) -> Tensor:
        return checked_shape(scores, (len(view.features), self.outputs), _address(stage)).to(view.dtype)

    def label_inputs(self, view: View) -> LabelInputs | None:
        """What the network reads of the view's labels."""
        if not self._network_reads_labels:
            return None
        assert view.labels is not None
        return replace(view.labels, counts=self.label_counts(view)) if self.label_counts else view.labels

    def blend(self, outputs: Tensor, stage_scores: Sequence[Tensor], rows: slice | Tensor = slice(None)) -> Tensor:
        """The pipeline's outputs, from the network's for those ``rows`` of the stages' scores."""
        for blended, scores in zip(self.blended, stage_scores, strict=True):
            outputs = blended(outputs, scores[rows])
        return outputs

    def blend_pieces(self, pieces: Iterator[Piece], stage_scores: Sequence[Tensor]) -> Iterator[Piece]:
        return (piece._replace(outputs=self.blend(piece.outputs, stage_scores, piece.rows)) for piece in pieces)

    def choose_blend(
        self, chosen: Sequence[Blended], outputs: Tensor, stage_scores: Sequence[Tensor], validation: Validation
    ) -> None:
        """The ``chosen`` stages, in turn. The tensors have a row for each of this worker's validation examples."""
        for blended, scores in zip(self.blended, stage_scores, strict=True):
            if blended in chosen:
                blended.choose(outputs, scores, validation)
            outputs = blended(outputs, scores)
