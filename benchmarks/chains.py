"""A long-range task: chains of 100 nodes whose class shows only at one end. Whole chains are held out.

python -m benchmarks.chains [--splits N]
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np

from benchmarks.harness import hardware, print_header, print_row
from tests.support.chains import CHAIN_SETTINGS, far_half_accuracy

ROWS = [
    {},
    {"model": "dignn-deep", "ranges": 0},
    CHAIN_SETTINGS,
    CHAIN_SETTINGS | {"mu": 2.1},
    CHAIN_SETTINGS | {"solver": "cg", "max_sweeps": 10},
    {"model": "appnp"},
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--splits", type=int, default=3)
    splits = parser.parse_args().splits
    print(hardware())
    print_header("settings", "far half of the test chains (%)")
    for settings in ROWS:
        with tempfile.TemporaryDirectory(prefix="dist-dignn-") as scratch, warnings.catch_warnings(action="ignore"):
            scores = [far_half_accuracy(Path(scratch, str(seed)), 80, seed, **settings) for seed in range(splits)]
        change = " ".join(f"{key}={value}" for key, value in settings.items())
        print_row([f"`{change}`" if change else "none", f"{100 * np.mean(scores):.1f} ± {100 * np.std(scores):.1f}"])


if __name__ == "__main__":
    main()
