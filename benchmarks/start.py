"""How long one epoch on the demo graph takes from start to end, beside a Ray Train job that does nothing.

python -m benchmarks.start [--repeats 3]

Where it may, it runs in a network namespace of its own, since torchrun listens on every interface.
"""

import argparse
import subprocess
import sys
import tempfile
import uuid
from functools import partial
from pathlib import Path

from benchmarks.harness import hardware, median_seconds, print_header, print_row
from tests.support.network import isolate

# Ray starts as it does for `train`, which is faster than by its defaults.
BARE = """
import os, sys, tempfile
os.environ.update({environment})
import ray, ray.train
from ray.train.torch import TorchTrainer
with tempfile.TemporaryDirectory() as home:
    open(home + "/ray_bootstrap_config.yaml", "w").write("{{}}")
    os.environ["HOME"] = home
    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=2**29, log_to_driver=False)
    where = ray.train.RunConfig(storage_path=sys.argv[-1])
    TorchTrainer(lambda: None, scaling_config=ray.train.ScalingConfig(num_workers=2), run_config=where).fit()
    ray.shutdown()
"""


def main() -> None:
    from dist_dignn.runtime.ray.session import PRIVATE_ENVIRONMENT

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    repeats, train = parser.parse_args().repeats, ["-m", "dist_dignn", "train", "demo", "--epochs=1"]
    isolate()
    commands = {
        "Ray Train, two idle workers": ["-c", BARE.format(environment=PRIVATE_ENVIRONMENT)],
        "`--workers 2`": [*train, "--workers=2"],
        "One worker": train,
        "Two under `torchrun`": ["-m", "torch.distributed.run", "--nproc-per-node=2", *train],
    }
    with tempfile.TemporaryDirectory() as scratch:

        def run(words):
            out = f"{Path(scratch) / uuid.uuid4().hex}"
            subprocess.run([sys.executable, *words, "--out", out], check=True, stdout=subprocess.DEVNULL)

        times = median_seconds({name: partial(run, words) for name, words in commands.items()}, repeats, warmup=1)
    print(hardware())
    print_header("", "seconds", "÷ the row above")
    for number, (name, seconds) in enumerate(times.items()):
        print_row([name, f"{seconds:.1f}", f"{seconds / list(times.values())[number - 1]:.2f}" if number % 2 else ""])


if __name__ == "__main__":
    main()
