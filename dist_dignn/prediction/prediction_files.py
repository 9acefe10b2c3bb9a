"""Predictions as a file: Parquet, which is exact, or text that a spreadsheet can open safely."""

import itertools
import re
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from dist_dignn.errors import InputError
from dist_dignn.storage import Location

FORMULA = r"^('*[ \x{a0}]*[-=+@\t\r\n＝＋－＠])"
"""An apostrophe before such a start gets another, so that removing one always gives back the text."""
PLAIN_NUMBER = r"^-[0-9]+(\.[0-9]+)?$"
HEADER = (
    rb'"?id"?[,\t]"?prediction(\b|_)'
    rb'|"source"[,\t]"target"[,\t]"((rank"[,\t]")?score"([,\t]"popular")?([,\t]"type")?\n|prediction["_])'
)
MARK = {b"dist-dignn": b"predictions"}
"""A user's own edges may have the columns of predictions for pairs, so those count only exactly as they are written."""


def _form(file: Location) -> tuple[str, bool]:
    """Its extension, and whether it is gzipped."""
    if not (found := re.search(r"\.(parquet|pq|(csv|tsv)(\.gz)?)$", file.name.lower())):
        raise InputError(
            f"Cannot tell how to write {file.name}. End the name with .parquet, .csv, .tsv or .csv.gz, or with / for a "
            "folder of Parquet files."
        )
    return found.group(2) or "parquet", bool(found.group(3))


def check_target(file: Location, overwrite: bool) -> None:
    """Earlier predictions are replaced. Any other file, such as the user's node table, only on request."""
    _form(file)
    if file.exists() and not file.is_file():
        raise InputError(f"{file} is a folder. Give the name of a file.")
    if file.is_file() and not overwrite and not holds_predictions(file):
        raise InputError(f"{file} exists and holds no predictions. Choose another --out, or pass --overwrite.")
    file.parent.check_writable()


def holds_predictions(file: Location) -> bool:
    kind, gzipped = _form(file)
    with suppress(pa.ArrowException, OSError), file.open() as source:
        if not source.size():
            return True
        if kind == "parquet":
            schema = pyarrow.parquet.read_schema(source)
            return schema.names[:2] == ["id", "prediction"] or schema.metadata == MARK
        return bool(re.match(HEADER, pa.input_stream(source, "gzip" if gzipped else None).read(64)))
    return False


def write_predictions(file: Location, batches: Iterable[pa.RecordBatch]) -> None:
    kind, gzipped = _form(file)
    batches = iter(batches) if kind == "parquet" else map(_as_text, batches)
    first = next(batches)
    with file.create() as sink:
        if kind == "parquet":
            with pyarrow.parquet.ParquetWriter(sink, first.schema.with_metadata(MARK)) as writer:
                for batch in itertools.chain([first], batches):
                    writer.write_batch(batch)
            return
        for number, batch in enumerate(itertools.chain([first], batches)):
            text = pa.BufferOutputStream()
            options = pyarrow.csv.WriteOptions(include_header=not number, delimiter="," if kind == "csv" else "\t")
            pyarrow.csv.write_csv(batch, text, options)
            sink.write(pa.compress(text.getvalue(), "gzip") if gzipped else text.getvalue())


def _as_text(batch: pa.RecordBatch) -> pa.RecordBatch:
    columns: dict[str, pa.Array] = {}
    for name, values in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_fixed_size_list(values.type):
            columns |= {f"{name}_{k}": pc.list_element(values, k) for k in range(values.type.list_size)}
            continue
        if pa.types.is_list(values.type):
            values = pc.binary_join(values.cast(pa.list_(pa.string())), "|")
        if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
            escaped = pc.replace_substring_regex(values, FORMULA, r"'\1", max_replacements=1)
            values = pc.if_else(pc.match_substring_regex(values, PLAIN_NUMBER), values, escaped)
        columns[name] = values
    return pa.record_batch(columns)
