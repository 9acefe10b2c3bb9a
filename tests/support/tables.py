"""Importing small tables, and looking at what came of them."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import scipy.sparse

from dist_dignn.graph.store import GraphStore
from dist_dignn.ingest.importer import import_graph
from dist_dignn.ingest.options import ImportOptions
from dist_dignn.storage import Location
from tests.support.graphs import adjacency, whole


@dataclass
class Imported:
    store: GraphStore
    facts: dict

    def __post_init__(self):
        self.info, self.block, self.ids = self.store.info, whole(self.store), self.store.ids().to_pylist()
        self.x, self.path = scipy.sparse.csr_array(self.block.features).toarray(), self.store.location.uri

    @property
    def edges(self):
        """{(source, target): weight}"""
        entries = adjacency(self.block).tocoo()
        return {(self.ids[j], self.ids[i]): w for i, j, w in zip(entries.row, entries.col, entries.data, strict=True)}

    @property
    def labels(self):
        return [None if label < 0 else self.info.classes[label] for label in self.block.labels]

    def feature(self, name):
        """A column's encoding, and its features."""
        first = 0
        for encoding in self.info.encoding.columns:
            width = encoding.width + encoding.marks_missing
            if encoding.name == name:
                return encoding, self.x[:, first : first + width]
            first += width
        raise KeyError(name)

    def numbers(self, name):
        """A numeric column's values, recovered from its features."""
        encoding, x = self.feature(name)
        values = x[:, : encoding.width].astype(float) * (encoding.scale or 1) + (encoding.center or 0)
        values = np.sign(values) * np.expm1(abs(values)) if encoding.log else values
        return np.where(x[:, -1:] * encoding.marks_missing, np.nan, values).squeeze()


def importer(folder):
    """Each file is text, bytes, a DataFrame (for CSV), an Arrow table (for Parquet), an array, or a path."""
    numbers = itertools.count()

    def write(place, name, content):
        path = place / f"{name}.csv"
        if isinstance(content, pa.Table):
            pyarrow.parquet.write_table(content, path := path.with_suffix(".parquet"))
        elif isinstance(content, np.ndarray):
            np.save(path := path.with_suffix(".npy"), content)
        elif scipy.sparse.issparse(content):
            scipy.sparse.save_npz(path := path.with_suffix(".npz"), content)
        elif isinstance(content, pd.DataFrame):
            content.to_csv(path, index=False)
        elif isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            path = content
        return str(path)

    def call(edges, nodes=None, features=None, **options):
        (place := folder / f"import-{next(numbers)}").mkdir()
        given = {"edges": edges, "nodes": nodes, "features": features}
        files = {name: write(place, name, content) for name, content in given.items() if content is not None}
        return Imported(
            *import_graph(ImportOptions.checked(files | options), Location.of(place / "G"), overwrite=False)
        )

    return call


def customers(count=300, seed=0, first=0):
    """Edges and nodes. The label follows the age and the city, and neighbors mostly share it."""
    rng = np.random.default_rng(seed)
    age, city = rng.normal(40, 12, count).round(1), rng.choice(["Oslo", "Lima", "Pune"], count)
    churned = age + 15 * (city == "Lima") + rng.normal(0, 6, count) > 45
    ids = np.array([f"c-{first + k}" for k in range(count)])
    a, b = rng.integers(count, size=(2, 6 * count))
    kept = (churned[a] == churned[b]) | (rng.random(len(a)) < 0.2)
    nodes = pd.DataFrame({"id": ids, "age": age, "city": city, "label": np.where(churned, "left", "stayed")})
    return pd.DataFrame({"from": ids[a[kept]], "to": ids[b[kept]]}), nodes
