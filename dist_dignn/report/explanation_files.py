"""An explanation as a file: a table, a picture, or a page with both."""

import base64
from collections.abc import Callable

import jinja2
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.prediction.explanation import Explanation
from dist_dignn.prediction.prediction_files import check_target, write_predictions
from dist_dignn.report import figures
from dist_dignn.storage import Location

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{{ found.node }} · dist-dignn</title>
<style>
  body { font: 15px/1.5 system-ui, sans-serif; margin: 2rem; }
  th, td { padding: 0 .8rem; text-align: left; }
</style>
<p>{{ found.summary }}</p>
<img alt="The causes" width="640" src="data:image/svg+xml;base64,{{ picture }}">
<table>
<tr><th>kind</th><th>cause</th><th>effect on the {{ found.unit }}</th><th>hops</th></tr>
{% for row in found.causes.to_pylist() -%}
<tr><td>{{ row.kind }}</td><td>{{ row.cause }}</td>
<td>{{ "%+.3g"|format(row.effect) }}</td><td>{{ row.hops or "" }}</td></tr>
{% endfor -%}
</table>
</html>
"""


def _page(found: Explanation) -> bytes:
    picture = base64.b64encode(figures.causes(found)).decode()
    return jinja2.Template(PAGE, autoescape=True).render(found=found, picture=picture).encode(errors="replace")


def explanation_writer(file: Location, overwrite: bool) -> Callable[[Explanation], None]:
    """It checks the place at once."""
    drawn = {"html": _page, "svg": figures.causes}.get(suffix := file.name.lower().rpartition(".")[2])
    if not drawn and suffix not in ("csv", "tsv", "parquet"):
        raise InputError(f"Cannot tell how to write {file.name}. End the name with .html, .svg, .csv or .parquet.")
    if file.exists() and not overwrite:
        raise InputError(f"{file} exists. Choose another --out, or pass --overwrite.")
    if drawn:
        file.parent.check_writable()
        return lambda found: file.write_bytes(drawn(found))
    check_target(file, overwrite)
    return lambda found: write_predictions(
        file, [pa.RecordBatch.from_pylist(found.causes.to_pylist(), found.causes.schema)]
    )
