"""What a sweep gains, and what a trial costs beyond its training.

python -m benchmarks.sweep gain        20 trials on Amherst41 from a poor configuration, beside the preset
python -m benchmarks.sweep overhead    30 one-worker trials of one epoch each, one at a time
"""

import argparse
import os
import statistics
import time
from collections import Counter

import dist_dignn
from benchmarks.harness import PAPERS_MODEL, hardware, print_header, print_row
from dist_dignn.storage import Location
from dist_dignn.tuning.records import read_trials

POOR = {"hidden": 16, "lr": 1e-5, "dropout": 0.75, "mu": 7.5}
SHARED = {"preset": "paper", "epochs": 200, "patience": 50, "experiment": "benchmarks", "quiet": True}


def gain(out: str | None) -> None:
    started = time.perf_counter()
    swept = dist_dignn.tune("amherst41", out=out, trials=20, **POOR, **SHARED)
    seconds = time.perf_counter() - started
    preset = dist_dignn.train("amherst41", experiment="benchmarks", quiet=True, **PAPERS_MODEL)
    print_header("", "val (%)")
    for name, val in (
        ("the poor start", swept.trials[0]["val"]),
        ("the winner", swept["val"]),
        ("the paper's settings", preset["val"]),
    ):
        print_row([name, f"{100 * val:.1f}"])
    print(f"\n{dict(Counter(trial.status for trial in swept.trials))} in {seconds:.0f} s")


def overhead() -> None:
    """From the end of the first trial to the end of the last, so that the time between trials counts too."""
    space = {"mu": {"uniform": [1, 5]}}
    out = Location.of(
        dist_dignn.tune("amherst41", space=space, trials=30, max_concurrent=1, **SHARED | {"epochs": 1}).out
    )
    first, *later = read_trials(out)
    ends = [os.path.getmtime((trial.folder(out) / trial.FILE).uri) for trial in (first, later[-1])]
    training = statistics.mean(t.history[0]["seconds_per_step"] + t.history[0]["eval_seconds"] for t in later)
    print_header(
        "the first trial, which starts the actor (s)", "each later trial (s)", "its training (s)", "overhead (s)"
    )
    each = (ends[1] - ends[0]) / len(later)
    print_row([f"{first.seconds:.1f}", f"{each:.2f}", f"{training:.2f}", f"{each - training:.2f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=("gain", "overhead"))
    parser.add_argument("--out", help="for `gain`: where to keep the sweep and its report")
    options = parser.parse_args()
    print(hardware())
    gain(options.out) if options.benchmark == "gain" else overhead()


if __name__ == "__main__":
    main()
