"""Edge, node and pair tables give the clean file's result, however they are saved."""

import csv
import io
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dist_dignn.ingest.node_lookup import NodeLookup
from dist_dignn.ingest.pair_table import read_pairs
from dist_dignn.storage import Location
from tests.support.tables import importer

DATES = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT00:00:00", "%Y/%m/%d"]
CLEAN = {"mark": ",", "case": str, "dates": DATES[0], "title": "", "empty": [], "decimal": ".", "end": "\n"}
SPELLINGS = st.fixed_dictionaries(
    {
        "mark": st.sampled_from(",;\t|"),
        "case": st.sampled_from([str, str.upper, str.title, " {} ".format]),
        "dates": st.sampled_from(DATES),
        "title": st.sampled_from(["", "Export of 3 May\n", "Accounts\nMade by: finance\n\n"]),
        "empty": st.lists(st.tuples(st.integers(0, 8), st.booleans()), max_size=3),
        "decimal": st.sampled_from(".,"),
        "end": st.sampled_from(["\n", "\r\n", "\r"]),
    }
)


def written(columns, mark, case, dates, title, empty, decimal, end):
    def cell(value):
        return value.strftime(dates) if isinstance(value, date) else str(value).replace(".", decimal)

    rows = [list(map(case, columns)), *(list(map(cell, row)) for row in zip(*columns.values(), strict=True))]
    for place, separators in empty:
        rows.insert(place, [""] * len(columns) * separators)
    csv.writer(text := io.StringIO(), delimiter=mark, lineterminator="\n").writerows(rows)
    return (title + text.getvalue()).replace("\n", end)


def tables(seed):
    """The first day is the 25th, which tells days from months."""
    rng = np.random.default_rng(seed)
    ids = [f"n-{k}" if seed % 2 else k for k in range(6)]

    def values(rows):
        days = [date(2026, 1, 25) + timedelta(int(day)) for day in (0, *rng.integers(1, 300, rows - 1))]
        return {"amount": (rng.permutation(rows) + 0.25).tolist(), "day": days}

    ends = {name: [ids[k] for k in rng.permutation(12) % 6] for name in ("payer", "payee")}
    return ends | values(12), {"id": ids, **values(6), "label": ["a", "b"] * 3}


def read(seed, of_edges, of_nodes, of_pairs):
    edges, nodes = tables(seed)
    with tempfile.TemporaryDirectory() as folder:
        files = written(edges, **of_edges), written(nodes, **of_nodes)
        graph = importer(Path(folder))(*files, directed=True, edge_features=["amount", "day"], time="day")
        (file := Path(folder, "pairs.csv")).write_bytes(written(edges, **of_pairs).encode())
        (pairs,) = read_pairs(Location.of(file), NodeLookup(graph.store), graph.info.edge_table, [None, None], None)
        rows = graph.store.edges()
    arrays = (
        graph.x,
        rows.sources,
        rows.targets,
        rows.features,
        rows.times,
        pairs.sources,
        pairs.targets,
        pairs.features,
    )
    return graph.ids, graph.labels, [array.tolist() for array in arrays]


@settings(max_examples=60)
@given(st.integers(0, 99), SPELLINGS, SPELLINGS, SPELLINGS)
def test_respelled_tables_read_as_the_clean_ones(seed, of_edges, of_nodes, of_pairs):
    assert read(seed, of_edges, of_nodes, of_pairs) == read(seed, CLEAN, CLEAN, CLEAN)
