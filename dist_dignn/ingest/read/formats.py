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
AS_TABLE = "Read it with {}, and save the table as CSV or Parquet."
NO_TEXT = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": ("a workbook or a zip archive", "Save the sheet as CSV, or unpack the archive."),
    rb"SQLite format 3\0": (
        "a SQLite database",
        "Draft a schema with `dist-dignn schema FILE`, and give that to `import --schema`.",
    ),
    rb".{257}ustar(\x0000|  \0)": ("a tar archive", "Unpack it with `tar -xf`, and give the table that is inside."),
    rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18": ("a 7z, RAR or LZ4 archive", "Unpack it, and give the table inside."),
    rb"PAR1\x15": ("a compressed Parquet file", "Decompress it first."),
    rb".{8}DUCK.\0": ("a DuckDB database", "Export a table with COPY, as CSV or Parquet."),
    rb"ARROW1\0": ("an Arrow or Feather file", AS_TABLE.format("pandas.read_feather")),
    rb"\x89HDF": ("an HDF5 file", AS_TABLE.format("pandas.read_hdf or h5py")),
    rb"\x93NUMPY": ("a NumPy array", "Save it with numpy.savetxt; a matrix of features goes to --features."),
    rb"\x80[\x02-\x05]": ("a pickle", AS_TABLE.format("the program that wrote it")),
}
ADJACENCY_REMEDY = (
    "Give each edge a row of its own: read the file with networkx.read_adjlist(file, create_using=networkx.DiGraph), "
    "or explode a column of lists in pandas, and save the edges as CSV."
)


def check_is_text(name: str, start: bytes) -> None:
    for pattern, (form, remedy) in NO_TEXT.items():
        if re.match(pattern, start, re.DOTALL):
            raise InputError(f"{name} is {form}, and not a table of text. {remedy}")


def check_is_table(name: str, start: str) -> None:
    for pattern, (form, remedy) in NO_TABLES.items():
        if re.match(pattern, start[:4096], re.IGNORECASE | re.DOTALL):
            raise InputError(f"{name} is {form}, but import reads tables. {remedy}")


def declares_ends(start: str) -> bool:
    """In KONECT's and Matrix Market's formats, the first two columns are the ends."""
    return bool(re.match(r"%\s*(bip|sym|asym)\b|%%MatrixMarket matrix coordinate", start))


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
