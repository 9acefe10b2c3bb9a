"""Signals at seeded moments of a first run, each in a new home. The next run must work.

python -m benchmarks.interrupts [--tries 50]
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.harness import command, hardware

SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGKILL


def train(graph: Path, home: Path, out: str) -> subprocess.Popen[str]:
    words = [sys.executable, "-m", "dist_dignn", "train", graph, "--epochs=2", "--threads=1", "--out", home / out]
    return subprocess.Popen(
        [*words, "--resume"],
        env=os.environ | {"DIST_DIGNN_HOME": str(home)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),  # A background job ignores it.
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=50)
    tries, outcomes = parser.parse_args().tries, Counter[str]()
    print(hardware())
    with tempfile.TemporaryDirectory() as name:
        command("generate", "--nodes=100", "--edges=300", "--out", graph := Path(name, "graph"))
        for home in ("warm", "timed"):
            started = time.perf_counter()
            train(graph, Path(name, home), "run").communicate()
        for number, moment in enumerate(np.random.default_rng(0).uniform(0, time.perf_counter() - started, tries)):
            first = train(graph, home := Path(name, str(number)), "run")
            time.sleep(moment)
            outcomes["while the store was made"] += (home / ".mlflow.db.new").exists()
            first.send_signal(SIGNALS[number % len(SIGNALS)])
            first.communicate()
            said = (second := train(graph, home, "run" if number % 2 else "other")).communicate()[1]
            outcomes["the next run failed" if second.returncode else "the next run worked"] += 1
            if second.returncode:
                print(f"After {moment:.2f} s: {said}", flush=True)
    print(dict(outcomes))


if __name__ == "__main__":
    main()
