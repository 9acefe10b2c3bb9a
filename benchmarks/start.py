"""How long a run of one epoch takes: on one worker beside `import torch`, and on two beside an idle Ray Train job.

python -m benchmarks.start [--repeats 3] [--one-worker]

Where it may, it runs in a network namespace of its own, since torchrun listens on every interface.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
import uuid
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.harness import hardware, median_seconds, open_whole, print_header, print_row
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
# What the run needs of other packages, with no time spent on collecting garbage.
LIBRARIES = """
import gc
gc.disable()
import torch, numba, typer, pyarrow.parquet, dist_dignn.report, mlflow.store.tracking.sqlalchemy_store
import sklearn.calibration, matplotlib.figure
gc.freeze()
"""
FIRST_EPOCH = "epoch 1/1"
"""Cora's epoch is one step. Its line follows that step and the evaluation."""


class Moment(NamedTuple):
    """Seconds since a process was started."""

    wall: float
    cpu: float


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def moments(command: list[str], environment: dict[str, str]) -> list[Moment]:
    """When the command reported its first epoch, if it did, and when it had ended."""
    found = []
    log = ""
    cpu_before = _children_cpu()
    started = time.perf_counter()
    with psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
        for line in child.stderr:
            log += line
            if line.startswith(FIRST_EPOCH):
                used = child.cpu_times()
                cpu = used.user + used.system + used.children_user + used.children_system
                found.append(Moment(time.perf_counter() - started, cpu))
    if child.returncode:
        raise SystemExit(log)
    return [*found, Moment(time.perf_counter() - started, _children_cpu() - cpu_before)]


def beside_pytorch(scratch: Path, repeats: int) -> None:
    """The commands take turns, and each one's fastest run counts. A first round fills the caches."""
    environment = os.environ | {
        "OMP_NUM_THREADS": "1",
        "MLFLOW_TRACKING_URI": f"sqlite:///{scratch / 'mlflow.db'}",
        "PYTHONPYCACHEPREFIX": str(scratch / "bytecode"),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    train = [str(Path(sys.executable).with_name("dist-dignn")), "train", "cora", "--epochs=1", "--threads=1"]
    imports = []
    libraries = []
    runs = []
    for number in range(1 + repeats):
        imports += moments([sys.executable, "-c", "import torch"], environment)
        libraries += moments([sys.executable, "-c", LIBRARIES], environment)
        runs.append(moments([*train, f"--out={scratch / str(number)}"], environment))
    pytorch = min(imports[1:])
    first_step, end = min(runs[1:], key=lambda run: run[-1])
    rows = {
        '`python -c "import torch"`': pytorch,
        "`train`, to its first step": first_step,
        "`train`, to its end": end,
        "Only importing the libraries that it needs": min(libraries[1:]),
    }
    print_header("", "seconds", "÷ `import torch`", "CPU seconds", "÷ `import torch`")
    for name, (wall, cpu) in rows.items():
        print_row([name, f"{wall:.2f}", f"{wall / pytorch.wall:.2f}", f"{cpu:.2f}", f"{cpu / pytorch.cpu:.2f}"])


def beside_ray(scratch: Path, repeats: int) -> None:
    from dist_dignn.runtime.ray.session import PRIVATE_ENVIRONMENT

    train = ["-m", "dist_dignn", "train", "demo", "--epochs=1"]
    commands = {
        "Ray Train, two idle workers": ["-c", BARE.format(environment=PRIVATE_ENVIRONMENT)],
        "`--workers 2`": [*train, "--workers=2"],
        "One worker": train,
        "Two under `torchrun`": ["-m", "torch.distributed.run", "--nproc-per-node=2", *train],
    }

    def run(words):
        out = f"{scratch / uuid.uuid4().hex}"
        subprocess.run([sys.executable, *words, "--out", out], check=True, stdout=subprocess.DEVNULL)

    times = median_seconds({name: partial(run, words) for name, words in commands.items()}, repeats, warmup=1)
    print_header("", "seconds", "÷ the row above")
    for number, (name, seconds) in enumerate(times.items()):
        print_row([name, f"{seconds:.1f}", f"{seconds / list(times.values())[number - 1]:.2f}" if number % 2 else ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--one-worker", action="store_true", help="leave out the runs on Ray and under torchrun")
    options = parser.parse_args()
    open_whole("cora")  # Now, since it may have to be downloaded.
    isolate()
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        beside_pytorch(Path(scratch), options.repeats)
        if not options.one_worker:
            beside_ray(Path(scratch), options.repeats)


if __name__ == "__main__":
    main()
