"""Splits into training, validation and test nodes, as a (nodes, splits) matrix of roles."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dist_dignn.errors import InputError
from dist_dignn.graph.block import TEST, TRAIN, UNUSED, VAL, is_labelled

RANDOM_SPLITS = 10


def random_roles(labels: np.ndarray, seed: Sequence[int] = ()) -> np.ndarray:
    """Ten random 50/25/25 splits of the labelled nodes."""
    labelled = np.flatnonzero(is_labelled(labels))
    roles = np.full((len(labels), RANDOM_SPLITS), UNUSED, np.int8)
    cuts = [(len(labelled) + 1) // 2, (3 * len(labelled) + 2) // 4]
    for split in range(RANDOM_SPLITS):
        shuffled = np.random.default_rng([*seed, split]).permutation(labelled)
        for role, nodes in zip((TRAIN, VAL, TEST), np.split(shuffled, cuts), strict=True):
            roles[nodes, split] = role
    return roles


def stratified_roles(labels: np.ndarray, seed: int) -> np.ndarray:
    """Ten random 60/20/20 splits of each class. A class of three nodes already has one in each part."""
    labelled = np.flatnonzero(is_labelled(labels))
    strata = _strata(labels[labelled])
    roles = np.full((len(labels), RANDOM_SPLITS), UNUSED, np.int8)
    ordered = np.sort(strata)
    turns = np.array([TRAIN, VAL, TEST, TRAIN, TRAIN])[(np.arange(len(strata)) - np.searchsorted(ordered, ordered)) % 5]
    for split in range(RANDOM_SPLITS):
        shuffled = np.random.default_rng([split, seed]).permutation(len(labelled))
        roles[labelled[shuffled[np.argsort(strata[shuffled], kind="stable")]], split] = turns
    return roles


def fold_roles(labels: np.ndarray, members: np.ndarray, graph_level: bool, seed: int = 0) -> np.ndarray:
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
    roles = np.full((len(labels), count), UNUSED, np.int8)
    roles[labelled] = turns[(folds[members[labelled], None] - np.arange(count)) % count]
    return roles


def _strata(labels: np.ndarray) -> np.ndarray:
    """The class; of several, the rarest; for amounts, up to ten quantile bins."""
    if labels.ndim == 2 and labels.dtype.kind == "f":
        return _strata(labels[:, 0])
    if labels.ndim == 2:
        has = labels > 0
        return np.where(has.any(1), (has * (1 / (1 + has.sum(0))).astype(np.float32)).argmax(1), -1)
    if labels.dtype.kind == "f":
        return np.argsort(np.argsort(labels, kind="stable")) // max(5, -(-len(labels) // 50) * 5)
    return labels.astype(np.int16)


def roles_of(attribute: Callable[[str], Any], rows: int, prefix: str = "") -> np.ndarray | None:
    """From the masks of a PyG object, which ``attribute`` gives by name."""
    train, val, test = (attribute(f"{prefix}{part}_mask") for part in ("train", "val", "test"))
    if train is None and (val is not None or test is not None):
        raise InputError("The Data object has a val_mask or test_mask but no train_mask. Add it, or remove them all.")
    return None if train is None else roles_from_masks(rows, train, val, test)


def roles_from_masks(nodes: int, train: np.ndarray, val: np.ndarray | None, test: np.ndarray | None) -> np.ndarray:
    """From boolean masks of shape (nodes,) or (nodes, splits). A single column serves every split."""
    masks = {}
    for role, name, mask in ((TRAIN, "training", train), (VAL, "validation", val), (TEST, "test", test)):
        if mask is None:
            continue
        if mask.ndim not in (1, 2) or len(mask) != nodes or not mask.size or not np.isin(mask, (0, 1)).all():
            raise InputError(
                f"The {name} mask must be boolean, of shape ({nodes},) or ({nodes}, splits), "
                f"but it is {mask.dtype} of shape {mask.shape}."
            )
        masks[role] = mask.reshape(nodes, -1).astype(bool)
    widths = sorted({mask.shape[1] for mask in masks.values()})
    if len(set(widths) - {1}) > 1:
        raise InputError(f"The masks disagree on the number of splits: {widths}. Give each a column for every split.")
    roles = np.full((nodes, widths[-1]), UNUSED, np.int8)
    for role, mask in masks.items():
        shared = np.argwhere(mask & (roles != UNUSED))
        if len(shared):
            raise InputError(
                f"Node {shared[0, 0]} is in more than one of the training, validation and test sets of split "
                f"{shared[0, 1]}. Make the masks disjoint."
            )
        roles[np.broadcast_to(mask, roles.shape)] = role
    return roles


def cuts_by_time(times: np.ndarray, held_out: tuple[float, float]) -> tuple[float, float] | None:
    """When validation begins, and the test, for about those shares. Each of the three gets at least one time."""
    moments, sizes = np.unique(times, return_counts=True)
    if len(moments) < 3:
        return None
    later = sizes[::-1].cumsum()[::-1] / len(times)
    (val, test) = held_out
    last = 2 + abs(later[2:] - test).argmin()
    return float(moments[1 + abs(later[1:last] - later[last] - val).argmin()]), float(moments[last])
