"""The whole `import` command on three rows of few and of many columns.

python -m benchmarks.wide_import
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import command, hardware, print_header, print_row

WIDTHS = 3, 5000, 49_990
CELLS = {"numbers": [f"{k}.5" for k in range(5)], "words": ["AA", "Ab", "bb", "NA"]}


def main() -> None:
    print(hardware())
    print_header("seconds", *(f"{width:,} columns" for width in WIDTHS))
    with tempfile.TemporaryDirectory() as name:
        (edges := Path(name, "edges.csv")).write_text("source,target\n0,1\n")
        for kind, values in CELLS.items():
            seconds, nodes = [], Path(name, "nodes.csv")
            for width in WIDTHS:
                rows = [[f"c{k}" for k in range(width)], *np.random.default_rng(0).choice(values, (3, width))]
                nodes.write_text(
                    "".join(f"{k},{','.join(row)}\n" for k, row in zip(["id", 0, 1, 2], rows, strict=True))
                )
                options = "--edges", edges, "--nodes", nodes, "--out", Path(name, "graph"), "--overwrite"
                seconds.append(command("import", *options).seconds)
            print_row([kind, *(f"{taken:.1f}" for taken in seconds)])


if __name__ == "__main__":
    main()
