"""Training, validation and test splits, as a (nodes, splits) matrix of ``TRAIN``, ``VAL``, ``TEST`` and ``UNUSED``."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dist_dignn.errors import InputError
from dist_dignn.graph.block import TEST, TRAIN, UNUSED, VAL, index_among_equals, is_labelled

RANDOM_SPLITS = 10
MIN_TO_VALIDATE = 50
HELD_OUT = 0.2, 0.2
"""The shares that validate and test, in a split by time."""


def random_splits(labels: np.ndarray, seed: Sequence[int] = ()) -> np.ndarray:
    """Ten random 50/25/25 splits of the labelled nodes."""
    labelled = np.flatnonzero(is_labelled(labels))
    splits = np.full((len(labels), RANDOM_SPLITS), UNUSED, np.int8)
    cuts = [(len(labelled) + 1) // 2, (3 * len(labelled) + 2) // 4]
    for split in range(RANDOM_SPLITS):
        shuffled = np.random.default_rng([*seed, split]).permutation(labelled)
        for code, nodes in zip((TRAIN, VAL, TEST), np.split(shuffled, cuts), strict=True):
            splits[nodes, split] = code
    return splits


def stratified_splits(labels: np.ndarray, seed: int) -> np.ndarray:
    """Draw ten random 60/20/20 splits, stratified by class. A class of three nodes already has one in each set."""
    labelled = np.flatnonzero(is_labelled(labels))
    strata = _strata(labels[labelled])
    splits = np.full((len(labels), RANDOM_SPLITS), UNUSED, np.int8)
    rank_in_stratum = index_among_equals(np.sort(strata))
    turns = np.array([TRAIN, VAL, TEST, TRAIN, TRAIN])[rank_in_stratum % 5]
    for split in range(RANDOM_SPLITS):
        shuffled = np.random.default_rng([split, seed]).permutation(len(labelled))
        by_stratum = shuffled[np.argsort(strata[shuffled], kind="stable")]
        splits[labelled[by_stratum], split] = turns
    return splits


def fold_splits(labels: np.ndarray, members: np.ndarray, graph_level: bool, seed: int = 0) -> np.ndarray:
    """Cross-validation over whole graphs: split k tests on fold k, validates on the next, and trains on the rest.

    There are ten folds, or one for each graph if they are fewer. Labels of graphs stratify them.
    """
    labelled = np.flatnonzero(is_labelled(labels))
    graphs = members[labelled] if graph_level else np.unique(members[labelled])
    order = np.random.default_rng(seed).permutation(len(graphs))
    order = order[np.argsort(_strata(labels[labelled])[order], kind="stable")] if graph_level else order
    count = max(1, min(RANDOM_SPLITS, len(graphs)))
    folds = np.zeros(members.max() + 1, np.int64)
    folds[graphs[order]] = np.arange(len(graphs)) % count
    turns = np.array([TEST, VAL, *[TRAIN] * (count - 2)] if count > 2 else [VAL, TRAIN][-count:], np.int8)
    splits = np.full((len(labels), count), UNUSED, np.int8)
    splits[labelled] = turns[(folds[members[labelled], None] - np.arange(count)) % count]
    return splits


def _strata(labels: np.ndarray) -> np.ndarray:
    """Return each label's stratum: its class, the rarest of its classes, or a regression target's quantile bin."""
    if labels.ndim == 2 and labels.dtype.kind == "f":
        return _strata(labels[:, 0])
    if labels.ndim == 2:
        has = labels > 0
        return np.where(has.any(1), (has * (1 / (1 + has.sum(0))).astype(np.float32)).argmax(1), -1)
    if labels.dtype.kind == "f":
        return np.argsort(np.argsort(labels, kind="stable")) // max(5, -(-len(labels) // 50) * 5)
    return labels.astype(np.int16)


def splits_of(attribute: Callable[[str], Any], rows: int, prefix: str = "") -> np.ndarray | None:
    """Read the splits from the masks of a PyG object, which ``attribute`` looks up by name."""
    train, val, test = (attribute(f"{prefix}{part}_mask") for part in ("train", "val", "test"))
    if train is None and (val is not None or test is not None):
        raise InputError("The Data object has a val_mask or test_mask but no train_mask. Add it, or remove them all.")
    return None if train is None else splits_from_masks(rows, train, val, test)


def splits_from_masks(nodes: int, train: np.ndarray, val: np.ndarray | None, test: np.ndarray | None) -> np.ndarray:
    """Convert boolean masks of shape (nodes,) or (nodes, splits). A single column serves every split."""
    masks = {}
    for code, name, mask in ((TRAIN, "training", train), (VAL, "validation", val), (TEST, "test", test)):
        if mask is None:
            continue
        if mask.ndim not in (1, 2) or len(mask) != nodes or not mask.size or not np.isin(mask, (0, 1)).all():
            raise InputError(
                f"The {name} mask must be boolean, of shape ({nodes},) or ({nodes}, splits), "
                f"but it is {mask.dtype} of shape {mask.shape}."
            )
        masks[code] = mask.reshape(nodes, -1).astype(bool)
    widths = sorted({mask.shape[1] for mask in masks.values()})
    if len(set(widths) - {1}) > 1:
        raise InputError(f"The masks disagree on the number of splits: {widths}. Give each a column for every split.")
    splits = np.full((nodes, widths[-1]), UNUSED, np.int8)
    for code, mask in masks.items():
        shared = np.argwhere(mask & (splits != UNUSED))
        if len(shared):
            raise InputError(
                f"Node {shared[0, 0]} is in more than one of the training, validation and test sets of split "
                f"{shared[0, 1]}. Make the masks disjoint."
            )
        splits[np.broadcast_to(mask, splits.shape)] = code
    return splits


def cuts_by_time(times: np.ndarray, held_out: tuple[float, float]) -> tuple[float, float] | None:
    """Return the times at which the validation and the test set begin, for about the shares ``held_out``.

    Each of the three sets gets at least one distinct time. With fewer than three, the result is ``None``.
    """
    moments, sizes = np.unique(times, return_counts=True)
    return cuts_among(moments, sizes[::-1].cumsum()[::-1] / max(len(times), 1), held_out)


def cuts_among(moments: np.ndarray, later: np.ndarray, held_out: tuple[float, float]) -> tuple[float, float] | None:
    """``cuts_by_time``, from ascending distinct times and the share of all times that are at least each one."""
    if len(moments) < 3:
        return None
    val, test = held_out
    last = 2 + abs(later[2:] - test).argmin()
    return float(moments[1 + abs(later[1:last] - later[last] - val).argmin()]), float(moments[last])


def splits_by_time(times: np.ndarray, labelled: np.ndarray, column: str) -> np.ndarray:
    """(rows, 1). The earliest 60% of the ``labelled`` rows train, and the latest 20% test."""
    if not labelled.any():
        return np.full((len(times), 1), UNUSED, np.int8)
    if not (cuts := cuts_by_time(times[labelled], HELD_OUT)):
        raise InputError(
            f"The labelled examples have fewer than three different times in {column!r}, so they cannot be split by "
            "it. Add examples of other times, or give a split."
        )
    roles = np.select([~labelled, times >= cuts[1], times >= cuts[0]], [UNUSED, TEST, VAL], TRAIN)
    return roles.astype(np.int8)[:, None]


def with_validation(roles: np.ndarray, labels: np.ndarray, times: np.ndarray | None, seed: int = 0) -> np.ndarray:
    """A split that only trains and tests validates on a fifth of its training examples: the latest, if it has times."""
    roles = roles.copy()
    for own in roles.T:
        training = np.flatnonzero(own == TRAIN)
        if (own == VAL).any() or not (own == TEST).any() or len(training) < MIN_TO_VALIDATE:
            continue
        if times is None:
            held = stratified_splits(labels[training], seed)[:, 0] == VAL
        else:
            cut = np.quantile(times[training], 1 - HELD_OUT[0], method="lower")
            held = (times[training] >= cut) & (times[training] > times[training].min())
        own[training[held]] = VAL
    return roles
