"""``import --schema``, step by step."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from dist_dignn.errors import InputError
from dist_dignn.executor import Executor
from dist_dignn.graph.block import TRAIN, no_labels
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.encoding import Encoding
from dist_dignn.graph.identities import with_identities
from dist_dignn.graph.schema import ExampleInfo, NodeType, Relation
from dist_dignn.graph.store import GraphStore, check_store_target, publish_store
from dist_dignn.graph.typed import ALWAYS, MAX_TABLES, EdgeSet, ExampleSet, NodeSet, TypedGraph
from dist_dignn.ingest import names, summary
from dist_dignn.ingest.column import Column, listed
from dist_dignn.ingest.encode.features import Feature, dense_rows
from dist_dignn.ingest.encode.labels import Labels
from dist_dignn.ingest.encode.leaks import GIVES_AWAY, LeakTest
from dist_dignn.ingest.options import ReadOptions
from dist_dignn.ingest.schema.clock import Clock
from dist_dignn.ingest.schema.columns import TableFeatures, table_features
from dist_dignn.ingest.schema.examples import check_each_once, labelled_examples, warn_of_overlap
from dist_dignn.ingest.schema.keys import NO_ROW, follow_key, named_nodes
from dist_dignn.ingest.schema.leaks import FROM_THE_FUTURE, PREDICTS_TOO_WELL, TELLS_THE_FUTURE, ForecastLeaks
from dist_dignn.ingest.schema.node_tables import NodeRows, read_node_rows, read_tables
from dist_dignn.ingest.schema.spec import EXAMPLES, Schema, TableSpec
from dist_dignn.ingest.schema.tables import Rows
from dist_dignn.ingest.work_folder import work_folder
from dist_dignn.storage import Location

log = logging.getLogger(__name__)


def import_schema(
    schema: Schema, options: ReadOptions, out: Location, *, overwrite: bool, executor: Executor | None = None
) -> tuple[GraphStore, dict[str, str]]:
    """Returns the store, and what was understood of the tables. The edges are sorted by ``executor``."""
    check_store_target(out, overwrite)
    _check_connected(schema)
    executor = executor or Executor()
    executor.check_shared(out, "The graph store (--out)")
    with work_folder((schema, options), schema.files, out) as folder:
        steps = _Import(schema, options)
        with steps.graph(out.name).as_graph(executor, folder) as graph:
            return publish_store(graph, out, overwrite=overwrite), steps.facts


def _check_connected(schema: Schema) -> None:
    tables = list(dict.fromkeys([*schema.tables, *schema.node_types, EXAMPLES + " "]))
    keyed = [(name, table.foreign_keys) for name, table in schema.tables.items()]
    keyed += [(tables[-1], schema.examples.foreign_keys)] if schema.examples else []
    ends = np.array([(tables.index(name), tables.index(own)) for name, keys in keyed for own in keys.values()], int)
    links = scipy.sparse.coo_array((np.ones(len(ends)), ends.reshape(-1, 2).T), (len(tables),) * 2)
    components = connected_components(links, directed=False)[1]
    main = components[-1] if schema.examples else np.bincount(components[:-1]).argmax()
    if apart := [name for name, own in zip(tables[:-1], components, strict=False) if own != main]:
        raise InputError(
            f"No key leads from {'the examples' if schema.examples else 'the other tables'} to {listed(apart)}, so "
            "nothing could be learned from that. Add the foreign key that joins it, or leave it out of the schema."
        )


@dataclass(frozen=True, eq=False)
class _Labelled:
    """The examples, with the table that they were read from."""

    examples: ExampleSet
    labels: Labels
    rows: Rows
    encoding: Encoding


class _Import:
    def __init__(self, schema: Schema, options: ReadOptions) -> None:
        self._schema = schema
        self._options = options
        self._types = schema.node_types
        self._clock = Clock()
        self.facts: dict[str, str] = {}
        self._tables = read_tables(schema, options)
        self._nodes = {name: read_node_rows(name, schema, self._tables, options) for name in self._types}
        self._tables |= {name: nodes.rows for name, nodes in self._nodes.items() if nodes.rows is not None}
        self._keys = {name: self._follow_keys(name) for name in self._tables}
        self._times = {name: self._read_times(name) for name in self._tables}
        self._labelled = self._read_examples()
        if self._labelled:
            self._check_outcomes(self._labelled)

    def graph(self, name: str) -> TypedGraph:
        nodes = [self._node_set(name) for name in self._types]
        edges: list[EdgeSet] = []
        examples = self._labelled.examples if self._labelled else None
        for table in self._tables:
            is_relation = self._schema.tables[table].is_relation
            if examples and self._are_edges_of(table):
                examples = replace(examples, info=examples.info.model_copy(update={"relation": len(edges)}))
            edges += self._relations(table) if is_relation else self._foreign_keys(table)
        if examples and len(examples.info.types) == 2 and not examples.info.time and examples.info.relation is None:
            examples = replace(examples, info=examples.info.model_copy(update={"relation": len(edges)}))
            edges.append(_as_relation(examples))
        bare = Encoding(spelling=self._options.spelling(None), columns=[], labels=[])
        encoding = self._labelled.encoding if self._labelled else bare
        return with_identities(TypedGraph(name, nodes, edges, examples, encoding, self._clock.dated))

    def _follow_keys(self, table: str) -> dict[str, np.ndarray]:
        """For each foreign key, the node that each row names."""
        rows = self._tables[table]
        return {
            title: follow_key(rows.column(title, "foreign_keys"), target, self._nodes[target].ids, self._options)
            for title, target in self._schema.tables[table].foreign_keys.items()
        }

    def _read_times(self, table: str) -> np.ndarray | None:
        rows = self._tables[table]
        title = self._schema.tables[table].time
        return None if title is None else self._clock.read(table, rows.column(title, "time"), rows.reader)

    def _read_examples(self) -> _Labelled | None:
        spec = self._schema.examples
        if spec is None:
            self.facts[EXAMPLES] = "none, so it suits predict, and train only with --task link"
            return None
        spec = spec.model_copy(update={"task": spec.task or self._options.task})
        assert spec.file is not None
        rows = Rows.read(EXAMPLES, spec.file, spec.table, (*spec.foreign_keys, *spec.label), self._options)
        keys = [rows.column(title, "foreign_keys") for title in spec.foreign_keys]
        types = list(spec.foreign_keys.values())
        nodes = named_nodes(keys, types, [self._nodes[name].ids for name in types])
        time = rows.column(spec.time, "time") if spec.time else None
        times = self._clock.read(EXAMPLES, time, rows.reader) if time else None
        if time is None and len(keys) == 1:
            check_each_once(keys[0], nodes[:, 0])
        examples, labels = labelled_examples(rows, spec, nodes, times, self._options.seed)
        if time:
            warn_of_overlap(examples)
        info = ExampleInfo(
            types=[self._types.index(name) for name in types],
            keys=[key.name for key in keys],
            time=time.name if time else None,
        )
        encoding = Encoding(
            spelling=rows.spelling,
            columns=[],
            labels=[rows.column(title, "label").name for title in spec.label],
            splits=[rows.column(spec.split, "split").name] if spec.split else [],
            label_type=labels.written_as,
            id_column=keys[0].name,
        )
        by = listed(encoding.splits) or info.time or "chance"
        self.facts[EXAMPLES] = f"{len(rows):,} of {' and '.join(types)}; label {listed(encoding.labels)}; split by {by}"
        return _Labelled(ExampleSet(info, examples, labels.task, labels.classes), labels, rows, encoding)

    def _holds_examples(self, table: str) -> bool:
        rows = self._tables.get(table)
        return self._labelled is not None and rows is not None and rows.source == self._labelled.rows.source

    def _are_edges_of(self, table: str) -> bool:
        """Whether the examples are pairs without a time, and are this relation's own rows."""
        spec = self._schema.tables[table]
        examples = self._schema.examples
        if not (examples and spec.is_relation and self._holds_examples(table)) or examples.time or spec.relation:
            return False
        return list(spec.foreign_keys.items()) == list(examples.foreign_keys.items())

    def _free_columns(self, table: str) -> list[Column]:
        """Those that have no other purpose than to be features."""
        spec = self._schema.tables[table]
        rows = self._tables[table]
        for purpose in ("exclude", "include", "categorical"):
            for title in getattr(spec, purpose):
                rows.column(title, purpose)
        named = filter(None, [spec.id, spec.time, spec.relation, *spec.foreign_keys])
        taken = {rows.column(title, "the schema").name for title in named}
        if self._labelled and self._holds_examples(table):
            answers = {*self._labelled.encoding.labels, *self._labelled.encoding.splits}
            if clash := taken & answers:
                raise InputError(f"{min(clash)!r} is the label or the split, so {table} cannot use it too.")
            taken |= answers | {self._labelled.examples.info.time or ""}
        return [column for column in rows.columns if column.name not in taken]

    def _features(self, table: str, columns: list[Column], times: np.ndarray | None, count: int) -> TableFeatures:
        spec = self._schema.tables.get(table, TableSpec())
        spelling = self._tables[table].spelling if table in self._tables else self._options.spelling(None)
        past = np.ones(count, bool) if times is None else times <= self._end_of_training()
        judge = partial(self._objection, table, times)
        found = table_features(columns, past, spec, spelling, judge, self._options.text_model)
        for name, reason in found.left_out.items():
            if reason == FROM_THE_FUTURE and times is None and self._holds_events(table):
                raise InputError(
                    f"{table} has no time, so every example would see all of its rows, but its column {name!r} has "
                    f"later dates. Give it `time: {name}`; or, if its rows were always known, `exclude: {name}`."
                )
            if reason in (GIVES_AWAY, FROM_THE_FUTURE, TELLS_THE_FUTURE, PREDICTS_TOO_WELL):
                remedy = "If it is known beforehand, list it under include."
                log.warning("The column %r of %s %s, so it is left out. %s", name, table, reason, remedy)
        return found

    def _holds_events(self, table: str) -> bool:
        """Whether it names other rows, and is not what the examples ask about or what that names."""
        return bool(self._schema.tables[table].foreign_keys) and next(self._rows_of_examples(table), None) is None

    def _check_outcomes(self, labelled: _Labelled) -> None:
        """A table of labels is dated when the forecast is made, but its columns are only known later."""
        info = labelled.examples.info
        if info.time is None:
            return
        entities = [self._types[kind] for kind in info.types]
        for table, rows in self._tables.items():
            time = self._schema.tables[table].time
            has_labels = all(names.lookup(rows.header, title) for title in labelled.encoding.labels)
            is_asked = table in entities or (len(entities) == 2 and self._holds_examples(table))
            if has_labels and not is_asked and (self._holds_examples(table) or names.lookup([time or ""], info.time)):
                raise InputError(
                    f"The table {table} holds the examples' outcomes, which were not known at their time. List it only "
                    "under examples. To use earlier outcomes, add a copy that is dated when each became known."
                )
        examples = labelled.examples.rows
        assert examples.times is not None
        for table, nodes in zip(entities, examples.nodes.T, strict=True):
            if (since := self._times.get(table)) is not None and (early := since[nodes] > examples.times).any():
                log.warning(
                    "%s examples are older than the row of %s that they name, first in row %s. They see nothing of it.",
                    f"{early.sum():,}",
                    table,
                    early.argmax() + 1,
                )

    def _end_of_training(self) -> float:
        examples = self._labelled.examples.rows if self._labelled else None
        if examples is None or examples.times is None or examples.roles is None:
            return np.inf
        trained = examples.times[examples.roles[:, 0] == TRAIN]
        return trained.max() if len(trained) else np.inf

    def _objection(self, table: str, times: np.ndarray | None, feature: Feature) -> str | None:
        """Why a column must not be a feature, if it may not have been known when the label was not."""
        if self._labelled is None:
            return None
        examples = self._labelled.examples
        values = feature.values
        named = list(self._rows_of_examples(table))
        asked = examples.rows.times
        if asked is not None:
            judges = [ForecastLeaks(examples, rows) for rows in named]
            if values.kind == "date" and times is not None:
                past = times <= self._end_of_training()
                later = bool((values.matrix[past, 0] > times[past]).any())
            else:
                later = values.kind == "date" and (not judges or any(own.has_later_dates(values) for own in judges))
            if later:
                return FROM_THE_FUTURE
            # A row that is scored at its own time was written whole by then.
            earlier = (own for own in judges if times is None or (times[own.rows] < own.times).any())
            if any(own.predicts_too_well(values) for own in earlier):
                return PREDICTS_TOO_WELL
        tests = (LeakTest(self._labels_of_rows(rows, values.matrix.shape[0])) for rows in named)
        return GIVES_AWAY if any(test.leaks_label(values) for test in tests) else None

    def _rows_of_examples(self, table: str) -> Iterator[np.ndarray]:
        """For each way in which an example names one row of ``table``, that row or ``NO_ROW``."""
        assert self._labelled is not None
        examples = self._labelled.examples
        if self._holds_examples(table) and len(self._tables[table]) == len(examples.rows):
            yield np.arange(len(examples.rows))
        for kind, nodes in zip(examples.info.types, examples.rows.nodes.T, strict=True):
            own = self._types[kind]
            if own == table:
                yield nodes
            for title, parents in self._keys.get(own, {}).items() if examples.info.time else ():
                if self._schema.tables[own].foreign_keys[title] == table:
                    yield np.append(parents, NO_ROW)[np.minimum(nodes, len(parents))]

    def _labels_of_rows(self, rows: np.ndarray, count: int) -> Labels:
        """For each row of a table, the label of an example that names it. A forecast's is a training example."""
        assert self._labelled is not None
        labels = self._labelled.labels
        examples = self._labelled.examples.rows
        assert examples.roles is not None
        chosen = (rows != NO_ROW) & ((examples.roles[:, 0] == TRAIN) | (examples.times is None))
        values = no_labels(labels.values, count)
        values[rows[chosen]] = labels.values[chosen]
        return replace(labels, values=values)

    def _node_set(self, name: str) -> NodeSet:
        nodes: NodeRows = self._nodes[name]
        spec = self._schema.tables.get(name, TableSpec())
        columns = nodes.padded(self._free_columns(name)) if nodes.rows is not None else []
        times = self._times.get(name)
        times = None if times is None else np.pad(times, (0, len(nodes.ids) - len(times)), constant_values=ALWAYS)
        found = self._features(name, [*columns, *nodes.features], times, len(nodes.ids))
        info = NodeType(name=name, columns=found.encodings, id_column=spec.id, time=spec.time)
        info.spelling = info.spelling if nodes.rows is None else nodes.rows.spelling
        self._describe(name, f"{len(nodes.ids):,} nodes", found)
        return NodeSet(info, nodes.ids, found.matrix(), times, found.columns)

    def _foreign_keys(self, table: str) -> Iterator[EdgeSet]:
        spec = self._schema.tables[table]
        for title, targets in self._keys[table].items():
            key = self._tables[table].column(title, "foreign_keys").name
            ends = {"source": self._types.index(table), "target": self._types.index(spec.foreign_keys[title])}
            info = Relation(name=f"{table}.{key}", keys=(spec.id or "row", key), foreign_key=True, **ends)  # type: ignore[arg-type]
            sources = np.flatnonzero(targets != NO_ROW)
            yield EdgeSet(info, EdgeRows.plain(sources, targets[sources]))

    def _relations(self, table: str) -> Iterator[EdgeSet]:
        spec = self._schema.tables[table]
        rows = self._tables[table]
        sources, targets = self._keys[table].values()
        times = self._times[table]
        found = self._features(table, self._free_columns(table), times, len(rows))
        edges = replace(EdgeRows.plain(sources, targets), features=dense_rows(found.features, len(rows)), times=times)
        joined = (sources != NO_ROW) & (targets != NO_ROW)
        source, target = map(self._types.index, spec.foreign_keys.values())
        first, second = (rows.column(title, "foreign_keys").name for title in spec.foreign_keys)
        info = Relation(name=table, source=source, target=target, keys=(first, second), time=spec.time)
        info = info.model_copy(update={"columns": found.encodings, "spelling": rows.spelling})
        self._describe(table, f"{joined.sum():,} edges from {' to '.join(spec.foreign_keys.values())}", found)
        for name, own in _by_relation(table, rows, spec.relation):
            chosen = np.flatnonzero(joined & own)
            columns = found.columns.take(chosen) if found.columns.num_columns else found.columns
            yield EdgeSet(info.model_copy(update={"name": name}), edges[chosen], columns)

    def _describe(self, table: str, size: str, found: TableFeatures) -> None:
        time = self._schema.tables.get(table, TableSpec()).time
        uses = summary.of_features(found.features, found.left_out)
        parts = [size, *[f"time {time}"] * bool(time), *(f"{heading}: {entry}" for heading, entry in uses.items())]
        self.facts[f"table {table}"] = "; ".join(parts)


def _by_relation(table: str, rows: Rows, title: str | None) -> Iterator[tuple[str, np.ndarray]]:
    """The name of each relation of an edge table, and a mask of its rows."""
    if title is None:
        yield table, np.ones(len(rows), bool)
        return
    column = rows.column(title, "relation")
    words = rows.reader.words(column, literally=True)
    if (words.codes < 0).any():
        raise column.refusal(words.codes < 0, "names no relation", "Fill it in, or remove the row.")
    if len(words.names) > MAX_TABLES:
        raise InputError(
            f"The column {column.name!r} of {table} names {len(words.names):,} relations, over the limit of "
            f"{MAX_TABLES:,}. Merge the rare ones."
        )
    yield from ((f"{table}.{name}", words.codes == code) for code, name in enumerate(words.names))


def _as_relation(examples: ExampleSet) -> EdgeSet:
    source, target = examples.info.types
    first, second = examples.info.keys
    info = Relation(name=EXAMPLES, source=source, target=target, keys=(first, second))
    return EdgeSet(info, EdgeRows.plain(*examples.rows.nodes.T), pa.table({}))
