"""Named tensors as safetensors files that any number of workers can read back."""

from collections.abc import Collection

import torch
import xxhash
from torch import Tensor

from dist_dignn.distributed import Group
from dist_dignn.manifest import Manifest
from dist_dignn.storage import Location

SHARED_FILE = "weights.safetensors"
IDS = "node_ids"
ROWS_A_FILE = 2**18


def save_tensors(
    folder: Location, tensors: dict[str, Tensor], sharded: Collection[str], ids: Tensor, group: Group
) -> dict[str, str]:
    """The first worker writes what all share, and each its own nodes' rows. Returns every file's checksum.

    Args:
        sharded: The names of the tensors that have a row for each of this worker's nodes, ``ids``.
    """
    import safetensors.torch  # Here, since ``benchmarks.gpu`` runs without it.

    per_node = {name: tensor for name, tensor in tensors.items() if name in sharded}
    contents = {SHARED_FILE: {name: tensors[name] for name in tensors.keys() - per_node}} if group.rank == 0 else {}
    for number, first in enumerate(range(0, max(len(ids), 1), ROWS_A_FILE) if per_node else ()):
        rows = {name: tensor[first : first + ROWS_A_FILE] for name, tensor in {IDS: ids, **per_node}.items()}
        contents[f"rows-{group.rank}-{number}.safetensors"] = rows
    checksums = {}
    for file, content in contents.items():
        encoded = safetensors.torch.save(
            {name: t.detach().to("cpu", copy=True).contiguous() for name, t in content.items()}
        )
        (folder / file).write_bytes(encoded)
        checksums[file] = xxhash.xxh3_64_hexdigest(encoded)
    return {file: checksum for written in group.gather(checksums) for file, checksum in written.items()}


def load_tensors(folder: Location, files: dict[str, str], ids: Tensor, kind: type[Manifest]) -> dict[str, Tensor]:
    """The shared tensors, and the rows of the nodes ``ids``, whichever workers wrote them. Others' are zero."""
    import safetensors.torch

    ids = ids.cpu()
    tensors = {}
    for file, checksum in files.items():
        encoded = (folder / file).read_bytes() if (folder / file).is_file() else b""
        if xxhash.xxh3_64_hexdigest(encoded) != checksum:
            raise kind.damaged(folder, f"{file} is missing or has changed")
        content = safetensors.torch.load(encoded)
        if file == SHARED_FILE:
            tensors.update(content)
            continue
        stored_ids, order = content.pop(IDS).sort()
        indices = torch.searchsorted(stored_ids, ids.to(stored_ids.dtype))
        found = torch.cat([stored_ids, stored_ids.new_full((1,), -2)])[indices] == ids
        for name, rows in content.items():
            if name not in tensors:
                tensors[name] = rows.new_zeros(len(ids), *rows.shape[1:])
            tensors[name][found] = rows[order[indices[found]]]
    return tensors
