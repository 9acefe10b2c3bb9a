"""Random tables come back as they were written, in any dialect."""

import csv
import gzip
import io
import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from dist_dignn.graph import edges as edge_rules
from dist_dignn.graph import sorted_edges
from dist_dignn.ingest import node_index
from tests.support.tables import importer

WORDS = st.text("abZ7éЖ数🙂 ,;|\t\"'#=-.\n", max_size=6).map(lambda middle: f"n{middle}x")
IDS = st.one_of(
    st.lists(st.integers(-(2**63), 2**63 - 1), min_size=3, max_size=12, unique=True),
    st.lists(WORDS, min_size=3, max_size=12, unique=True),
)


@st.composite
def graphs(draw):
    ids = draw(IDS)
    ends, weights = st.sampled_from(ids), st.integers(0, 40).map(lambda quarters: quarters / 4)
    edges = draw(st.lists(st.tuples(ends, ends, weights), min_size=1, max_size=25))
    sizes = [0.25, 7.5, *(draw(st.none() | st.integers(-400, 400).map(lambda k: k / 4)) for _ in ids[2:])]
    labels = [draw(st.sampled_from([None, "cat", "big dog", 'a "b", c'])) for _ in ids]
    return {"from": [e[0] for e in edges], "to": [e[1] for e in edges], "w": [e[2] for e in edges]}, {
        "id": ids,
        "size": sizes,
        "label": labels,
    }


@st.composite
def writers(draw):
    if draw(st.integers(0, 4)) == 0:
        return pa.table
    delimiter, end = draw(st.sampled_from(",;\t|")), draw(st.sampled_from(["\n", "\r\n"]))
    quoting, decimal = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])), draw(st.sampled_from(".,"))
    encoding, title = (
        draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])),
        draw(st.sampled_from(["", "A title\n\n"])),
    )
    pack = draw(st.sampled_from([bytes, gzip.compress]))

    def write(columns):
        rows = [
            [str(c).replace(".", decimal) if isinstance(c, float) else c for c in r]
            for r in zip(*columns.values(), strict=True)
        ]
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=delimiter, lineterminator=end, quoting=quoting).writerows([list(columns), *rows])
        return pack((title + buffer.getvalue()).encode(encoding))

    return write


def by_the_rules(edges, directed):
    summed = Counter()
    for source, target, weight in zip(*edges.values(), strict=True):
        summed[source, target] += weight
    if directed:
        return dict(+summed)
    return {ends: max(summed[a, b], summed[b, a]) for a, b in +summed for ends in ((a, b), (b, a))}


@settings(max_examples=120)
@given(graphs(), writers(), writers(), st.booleans(), st.sampled_from([5, 2**22]))
def test_random_tables_round_trip(graph, write_edges, write_nodes, directed, block):
    edges, nodes = graph
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(edge_rules, "BLOCK_ELEMENTS", block),
        patch.object(sorted_edges, "BUCKET_KEYS", block),
        patch.object(node_index, "FEW", block - 5),
    ):
        found = importer(Path(folder))(write_edges(edges), write_nodes(nodes), weight="w", directed=directed)
    expected = by_the_rules(edges, directed)
    assert (found.ids, found.labels, found.edges) == (nodes["id"], nodes["label"], expected)
    assert found.info.symmetric == all(expected.get((b, a)) == weight for (a, b), weight in expected.items())
    np.testing.assert_allclose(found.numbers("size"), np.array(nodes["size"], float), atol=1e-3)
