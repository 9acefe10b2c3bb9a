"""Formats that look like a table's, but would be misread as one."""

import re

from dist_dignn.errors import InputError
from dist_dignn.storage import Location

WITH_NETWORKX = "Read it with networkx.{}, and save networkx.to_pandas_edgelist(graph) as CSV."
NO_TABLES = {
    r"\s*<.{0,2000}?<?graphml[\s>]": ("GraphML", WITH_NETWORKX.format("read_graphml")),
    r"\s*<.{0,2000}?<?gexf[\s>]": ("GEXF", WITH_NETWORKX.format("read_gexf")),
    r"\s*<(\?xml|!doctype|html)": ("XML or HTML", "Save the table as CSV."),
    r"(\s*(#|creator|version)[^\n]*\n)*\s*graph\s*\[": ("GML", WITH_NETWORKX.format("read_gml")),
    r"(\s*(%|\*network)[^\n]*\n)*\s*\*vertices\s+\d": ("a Pajek network", WITH_NETWORKX.format("read_pajek")),
    r'\s*(strict\s+)?(di)?graph\s*("[^"\n]*"|\w*)\s*\{': ("Graphviz's DOT", WITH_NETWORKX.format("nx_pydot.read_dot")),
    r'\s*\{\s*"[^"\n]*"\s*:|\s*\[\s*\{\s*"': ("JSON", "Save the table as CSV or Parquet."),
}


def check_is_table(name: str, start: str) -> None:
    for pattern, (form, remedy) in NO_TABLES.items():
        if re.match(pattern, start[:4096], re.IGNORECASE | re.DOTALL):
            raise InputError(f"{name} is {form}, but import reads tables. {remedy}")


def declares_two_sides(start: str) -> bool:
    """As KONECT's first line does, or the size of a Matrix Market file that is not square."""
    size = re.match(r"%%MatrixMarket.*\n(?:%.*\n)*\s*(\d+)\s+(\d+)", start)
    return bool(re.match(r"%\s*bip\b", start) or (size and size[1] != size[2]))


def check_no_stale_files(folder: Location) -> None:
    """In a versioned table, the files of removed rows stay until they are vacuumed."""
    changed = any(
        not entry.name.endswith(".json") or re.search(rb'"remove"\s*:|deletionVector|columnMapping', entry.read_bytes())
        for entry in (folder / "_delta_log").children()
        if entry.is_file() and entry.name.endswith((".json", ".parquet"))
    )
    iceberg = any(entry.name.endswith(".metadata.json") for entry in (folder / "metadata").children())
    if form := "Delta" if changed else "Iceberg" if iceberg else "Hudi" if (folder / ".hoodie").exists() else None:
        raise InputError(
            f"{folder.name} is a {form} table, whose files may hold rows that were removed. Read it with a {form} "
            "library, and save it as plain Parquet."
        )
