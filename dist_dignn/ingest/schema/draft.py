"""``dist-dignn schema``: a draft of the schema, from what the tables declare and from their names and values."""

import json
import os
import re
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc
import yaml

from dist_dignn.errors import InputError
from dist_dignn.ingest import names
from dist_dignn.ingest.column import Column, listed
from dist_dignn.ingest.encode.splits import holds_splits
from dist_dignn.ingest.options import ReadOptions
from dist_dignn.ingest.read.database import DeclaredKeys, declared_keys, is_database, table_names
from dist_dignn.ingest.schema.keys import NO_ROW, find_ids, key_values
from dist_dignn.ingest.schema.tables import Rows
from dist_dignn.storage import Location

MIN_MATCHING = 0.5
SURE_MATCHING = 0.99
FEW_VALUES = 20
"""Without a name that says so, a column of fewer different values is a category, and no key."""
EVENT_TIMES = re.compile(r"creat|sign|regist|join|post|order|start|open|^(date|time|timestamp|ts|datetime|asof)$")
NO_EVENT_TIMES = re.compile(r"birth|dob|clos|end|updat|modif|last|delet|expir|due|cancel")
FORECAST_TIMES = re.compile(r"asof|cutoff|snapshot|prediction")
NUMERIC_TIMES = re.compile(r"(unix)?time(stamp)?|ts|t|asof")


@dataclass
class _Draft:
    rows: Rows
    file: str
    declared: DeclaredKeys
    keys: dict[str, pa.Array] = field(default_factory=dict)
    """The different values of each column that may hold ids."""
    id: str | None = None
    time: str | None = None
    foreign_keys: dict[str, str] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.rows.name

    @property
    def split(self) -> str | None:
        return next((own.name for own in self.rows.columns if own.is_text and holds_splits(own)), None)

    @property
    def holds_examples(self) -> bool:
        """It has a split; or it describes other tables' rows, with a label or as of some dates."""
        if self.split or self.id or not self.foreign_keys:
            return bool(self.split)
        is_labelled = any(names.key(title) in names.LABELS for title in self.rows.header)
        is_dated = bool(self.time and FORECAST_TIMES.search(names.key(self.time)))
        return is_dated or (is_labelled and len(self.foreign_keys) == 1)


def draft_schema(files: list[str], options: ReadOptions) -> str:
    """YAML, in which a comment that starts with ``unsure`` stands above each guess."""
    drafts = [draft for file in files for draft in _read(file, options)]
    if len({draft.name for draft in drafts}) < len(drafts):
        raise InputError("Two of the files would give tables of the same name. Rename one.")
    for draft in drafts:
        _find_id(draft, [other.name for other in drafts if other is not draft])
    for draft in drafts:
        _find_foreign_keys(draft, drafts)
        _find_time(draft)
    _name_types_without_tables(drafts)
    labelled = [draft for draft in drafts if draft.holds_examples]
    tables = [draft for draft in drafts if draft.id or not draft.holds_examples]
    named = {target for draft in drafts for target in draft.foreign_keys.values()}
    for draft in tables:
        if len(tables) > 1 and not draft.foreign_keys and draft.name not in named:
            draft.doubts.append("no key joins it to another table; add one, or remove it")
    lines = ["tables:", *(line for draft in tables for line in _table_lines(draft))]
    return "\n".join([*lines, *_example_lines(labelled)]) + "\n"


def _read(file: str, options: ReadOptions) -> list[_Draft]:
    location = Location.of(file)
    if is_database(location):
        declared = {name: declared_keys(location, name) for name in table_names(location)}
    else:
        declared = {location.name.partition(".")[0] or location.name: DeclaredKeys(None, {})}
    drafts = [_Draft(Rows.read(name, location.uri, None, (), options), file, own) for name, own in declared.items()]
    for draft in drafts:
        values = ((column.name, _possible_keys(column, draft.rows)) for column in draft.rows.columns)
        draft.keys = {name: keys for name, keys in values if keys is not None}
    return drafts


def _possible_keys(column: Column, rows: Rows) -> pa.Array | None:
    if rows.reader.kind(column) not in ("number", "category"):
        return None
    try:
        keys = pc.unique(key_values(column.with_values(pc.unique(column.values)))[1])
    except InputError:
        return None
    fractions = keys.type != pa.int64() and pc.any(pc.match_substring_regex(keys[:100], r"^-?\d*[.,]\d+$")).as_py()
    return None if fractions or not len(keys) else keys


def _means(title: str, table: str) -> bool:
    """Whether a column is named after a table, as ``OwnerUserId`` is after ``users``."""
    wanted = {re.sub("(ie|y)$", "", noun) for noun in names.nouns(table)}
    return bool(wanted) and wanted <= {re.sub("(ie|y)$", "", noun) for noun in names.nouns(title)}


def _find_id(draft: _Draft, others: list[str]) -> None:
    draft.id = draft.declared.id
    if draft.id:
        return
    unique = [title for title, keys in draft.keys.items() if len(keys) == len(draft.rows)]
    own = [title for title in unique if names.key(title) in names.IDS or _means(title, draft.name)]
    own = [title for title in own if not (names.nouns(title) < names.nouns(draft.name) and names.nouns(title))]
    guessed = [title for title in unique if names.names_an_id(title) and not any(_means(title, o) for o in others)]
    own.sort(key=lambda title: not (names.names_an_id(title) or names.key(title) in names.IDS))
    draft.id = next(iter(own or guessed), None)
    if draft.id and not own:
        draft.doubts.append(f"{draft.id} is taken for the id, since it differs in every row")


def _find_foreign_keys(draft: _Draft, drafts: list[_Draft]) -> None:
    tables = [other.name for other in drafts]
    for title, target in draft.declared.foreign_keys.items():
        for index in names.lookup(tables, target):
            draft.foreign_keys[title] = tables[index]
    for title, keys in draft.keys.items():
        if title == draft.id or title in draft.foreign_keys:
            continue
        targets = [other for other in drafts if other.id in other.keys]
        shares = {other.name: (find_ids(keys, other.keys[other.id or ""]) != NO_ROW).mean() for other in targets}
        named = [o.name for o in targets if _means(title, o.name) or (title == o.id and title.lower() != "id")]
        if not names.names_an_id(title):
            named = [name for name in named if names.nouns(title) == names.nouns(name) and len(keys) > 2]
        fitting = [name for name in named if shares[name] >= MIN_MATCHING]
        may_be_key = names.names_an_id(title) or keys.type != pa.int64() or names.key(title).endswith("by")
        if not fitting and len(keys) >= FEW_VALUES and may_be_key:
            fitting = _key_by_values(draft, title, [name for name, share in shares.items() if share >= SURE_MATCHING])
        if fitting:
            best = max(fitting, key=lambda name: len(names.nouns(name))) if fitting[0] in named else fitting[0]
            draft.foreign_keys[title] = best
            if shares[best] < 1:
                draft.doubts.append(f"{1 - shares[best]:.1%} of the values of {title} match no id of {best}")


def _key_by_values(draft: _Draft, title: str, holders: list[str]) -> list[str]:
    """``holders`` are the tables whose ids hold the column's values. Small numbers fit many by chance."""
    if draft.name in holders and names.names_a_peer(title):
        holders = [draft.name]
    if len(holders) == 1:
        draft.doubts.append(f"{title} is taken for a key, since the ids of {holders[0]} hold its values")
    elif holders:
        draft.doubts.append(f"{title} is taken for a feature, but may be a key to {listed(holders)}")
    return holders if len(holders) == 1 else []


def _name_types_without_tables(drafts: list[_Draft]) -> None:
    """In a link table such as ``paper_author``, a column that the table is named after holds nodes."""
    for draft in drafts:
        for title in draft.keys if draft.id is None else ():
            if title not in draft.foreign_keys and names.nouns(title) and names.nouns(title) < names.nouns(draft.name):
                draft.foreign_keys[title] = "_".join(sorted(names.nouns(title)))
                draft.doubts.append(f"{title} is taken for a node type that has no table")
        draft.foreign_keys = {own: draft.foreign_keys[own] for own in draft.rows.header if own in draft.foreign_keys}


def _find_time(draft: _Draft) -> None:
    rows = draft.rows
    kinds = {column.name: rows.reader.kind(column) for column in rows.columns}
    kinds = {title: kind for title, kind in kinds.items() if 2 * _gaps(rows, title) < len(rows)}
    dates = [title for title, kind in kinds.items() if kind == "date"]
    numbers = [title for title, kind in kinds.items() if kind == "number" and NUMERIC_TIMES.fullmatch(names.key(title))]
    possible = [title for title in dates or numbers if not NO_EVENT_TIMES.search(names.key(title))]
    likely = [title for title in possible if EVENT_TIMES.search(names.key(title))]
    draft.time = next(iter(likely or possible), None)
    if draft.time and (gaps := _gaps(rows, draft.time)):
        draft.doubts.append(f"{draft.time} is empty in {gaps:,} rows; fill those in, or remove them")
    if draft.time and (len(likely or possible) > 1 or not dates):
        draft.doubts.append(f"the time should say from when on a row is known; it may be {listed(possible)}")
    elif dates and not draft.time:
        draft.doubts.append(f"it has no time, since {listed(dates)} does not seem to say from when on a row is known")


def _gaps(rows: Rows, title: str) -> int:
    return rows.column(title, "time").values.null_count


def _text(value: str) -> str:
    """A user's name as YAML reads it back."""
    is_plain = re.fullmatch(r"(?!\d)[\w/][\w./-]*", value) and yaml.safe_load(value) == value
    return value if is_plain else json.dumps(value, ensure_ascii=not value.isprintable())


def _mapping(entries: dict[str, str | dict[str, str] | None]) -> str:
    shown = (
        f"{_text(key)}: {_text(value) if isinstance(value, str) else _mapping(dict(value))}"
        for key, value in entries.items()
        if value
    )
    return "{" + ", ".join(shown) + "}"


def _comment(doubt: str, indent: str = "") -> str:
    return f"{indent}# unsure: " + "".join(c if c.isprintable() else repr(c)[1:-1] for c in doubt)


def _file(draft: _Draft) -> str:
    return draft.file if "://" in draft.file else os.path.normpath(draft.file)


def _table_lines(draft: _Draft) -> list[str]:
    entries = _mapping({"file": _file(draft), "id": draft.id, "time": draft.time, "foreign_keys": draft.foreign_keys})
    return [*(_comment(doubt, "  ") for doubt in draft.doubts), f"  {_text(draft.name)}: {entries}"]


def _example_lines(labelled: list[_Draft]) -> list[str]:
    """A schema has one table of examples, so any other stands in a comment."""
    if not labelled:
        return [
            _comment("say what is predicted. A table of labels belongs here, and not above"),
            "# examples: {file: labels.csv, foreign_keys: {user_id: users}, time: as_of, label: churned}",
        ]
    lines = []
    for number, draft in enumerate(labelled):
        taken = {draft.id, draft.time, draft.split, *draft.foreign_keys}
        others = [title for title in draft.rows.header if title not in taken]
        label = next((title for title in others if names.key(title) in names.LABELS), others[-1] if others else None)
        if len(others) > 1 and label and names.key(label) not in names.LABELS:
            lines.append(_comment(f"the label may be any of {listed(others[::-1])}, or a list of them"))
        if not draft.split:
            lines.append(_comment(f"{draft.name} is taken for what is predicted, by the names of its columns"))
        table = draft.name if draft.rows.source[1] else None
        keys = {draft.id: draft.name} if draft.id else draft.foreign_keys
        entries = {"file": _file(draft), "table": table, "foreign_keys": keys, "time": draft.time}
        lines.append("# " * bool(number) + "examples: " + _mapping(entries | {"label": label, "split": draft.split}))
    return lines
