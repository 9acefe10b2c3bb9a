from typing import Annotated

from typer import Argument, Option

from dist_dignn.cli.options import given


def schema(
    files: Annotated[list[str], Argument(metavar="FILE...", help="CSV or Parquet tables, or a SQLite database.")],
    separator: Annotated[str | None, Option(help="One character, ::, tab or whitespace.")] = None,
    encoding: Annotated[str | None, Option(help="The encoding of the text files, such as cp1251.")] = None,
    date_format: Annotated[str | None, Option(help="The format of dates, such as %d/%m/%Y.")] = None,
) -> None:
    """Print a draft of the schema that `import --schema` takes. Comments mark what it is unsure of."""
    from dist_dignn.ingest.options import ReadOptions
    from dist_dignn.ingest.schema.draft import draft_schema
    from dist_dignn.report.messages import messages_shown

    options = ReadOptions.checked(given(separator=separator, encoding=encoding, date_format=date_format))
    with messages_shown():
        print(draft_schema(files, options), end="")
