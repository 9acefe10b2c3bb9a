"""From the tensors of a model up to version 4, or of a checkpoint of version 1, to today's names.

The network then held the stages itself, and those had kept their scores but not what they had fitted.
"""

from torch import Tensor

STAGES = {
    "ridge.table": "scores.linear_path",
    "propagation.table": "scores.label_propagation",
    "propagation.blend": "stages.label_propagation.factors",
}


def upgraded_model(tensors: dict[str, Tensor], counts_labels: bool) -> dict[str, Tensor]:
    upgraded = {STAGES.get(name, f"network.{name}"): tensor for name, tensor in tensors.items()}
    if counts_labels and "shares" in tensors:
        upgraded["label_counts.shares"] = tensors["shares"]
    return upgraded


def upgraded_checkpoint(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The stages are fitted again when a run is resumed, so their scores are left out."""
    upgraded = {}
    for name, tensor in tensors.items():
        part, _, own = name.partition(".")
        if part not in ("model", "best"):
            upgraded[name] = tensor
        elif not (renamed := STAGES.get(own, f"network.{own}")).startswith("scores."):
            upgraded[f"{part}.{renamed}"] = tensor
    return upgraded
