"""Parquet folders of any size, as a warehouse would export them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

CLASSES = 5
COMMUNITY = 5000
HOMOPHILY = 0.7
MIXING = 0.02
SPLITS = pa.array(["train", "val", "test"])


def write_tables(folder, nodes, edges, *, features=16, labelled=0.03, text_ids=False, hub=0.0, rows_a_file=2**22):
    """`folder`/nodes and `folder`/edges, unless they are there. A third of the labelled nodes are in each set.

    Node k is in community k // COMMUNITY, and has the class k % CLASSES; neither the ids nor the order of the rows show
    that. Sources are skewed, and the share `hub` of the edges starts at one node. A few edges repeat.
    """
    if (folder / "_SUCCESS").exists():
        return
    rng = np.random.default_rng(0)
    ids = pa.array(rng.permutation(nodes) * 7 + 10**9)
    if text_ids:
        ids = pc.binary_join_element_wise("user-", ids.cast(pa.string()), "")
    means = rng.standard_normal((CLASSES, features), np.float32)
    means /= np.linalg.norm(means, axis=1, keepdims=True)

    def write(name, number, columns):
        (folder / name).mkdir(parents=True, exist_ok=True)
        pyarrow.parquet.write_table(
            pa.table(columns), folder / name / f"part-{number:05}.parquet", use_dictionary=False
        )

    for number, some in enumerate(np.array_split(rng.permutation(nodes), -(-4 * nodes // rows_a_file))):
        x = means[some % CLASSES].T + rng.standard_normal((features, len(some)), np.float32)
        hidden = rng.random(len(some)) >= labelled
        columns = {"id": ids.take(some), "label": pa.array(some % CLASSES, mask=hidden)}
        columns["split"] = SPLITS.take(pa.array(rng.integers(3, size=len(some)), mask=hidden))
        write("nodes", number, columns | {f"x{k}": np.ascontiguousarray(column) for k, column in enumerate(x)})
    for number, first in enumerate(range(0, edges, rows_a_file)):
        sources, targets = draw_edges(rng, nodes, min(rows_a_file, edges - first))
        sources[: int(hub * len(sources))] = 0
        write("edges", number, {"source": ids.take(sources), "target": ids.take(targets)})
    (folder / "_SUCCESS").touch()


def draw_edges(rng, nodes, count):
    size = min(COMMUNITY, nodes // CLASSES * CLASSES)
    starts = size * rng.integers(-(-nodes // size), size=(2, count), dtype=np.int32)
    skewed, moved, mixed = rng.random((3, count), np.float32)
    sources = starts[0] + (size * skewed * np.sqrt(skewed)).astype(np.int32)
    classes = sources + (moved >= HOMOPHILY) * rng.integers(1, CLASSES, size=count, dtype=np.int32)
    within = CLASSES * rng.integers(size // CLASSES, size=count, dtype=np.int32) + classes % CLASSES
    return sources % nodes, (np.where(mixed < MIXING, starts[1], starts[0]) + within) % nodes
