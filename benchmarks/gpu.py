"""All that needs one GPU, in under nine minutes: the tests of the kernels and the models, then every model's times.

python -m benchmarks.gpu DIR [--device cuda] [--tiny]

It needs no network and no data. Of Python's packages it needs PyTorch, Triton, PyG, Numba, Arrow, SciPy, scikit-learn,
pytest and pydantic. Where safetensors is installed too, it also tests whole runs, with their checkpoints.

DIR gets tests.log, times.md and summary.txt, line by line. A part that runs out of time is ended, and counts as failed.
"""

import argparse
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
TESTS_END_S = 330
TIMES_END_S = 510
"""From the start of the command. Time that the tests leave over goes to the timing."""
GRACE_S = 10
"""How long a part has to report after it is interrupted."""
TINY_GRAPH = ["--nodes", "300", "--edges", "1500", "--repeats", "1"]
TINY_TESTS = ["-k", "not sampled"]


def run_part(arguments: list[str], log: Path, seconds: float) -> str:
    """Run Python with these arguments for at most so long. Returns how it ended: passed, failed or ran out of time."""
    # The machine's own pytest plugins are not needed, and some take seconds to load.
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-u", *arguments]
    started = time.monotonic()
    process = subprocess.Popen(
        command, cwd=REPOSITORY, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    timers = [
        threading.Timer(seconds, process.send_signal, [signal.SIGINT]),
        threading.Timer(seconds + GRACE_S, process.kill),
    ]
    with process, log.open("w", buffering=1, encoding="utf-8") as file:
        assert process.stdout is not None
        for timer in timers:
            timer.daemon = True
            timer.start()
        for line in process.stdout:
            file.write(line)
            print(line, end="", flush=True)
    for timer in timers:
        timer.cancel()
    if process.returncode == 0:
        return "passed"
    return "ran out of time" if time.monotonic() - started >= seconds else "failed"


def main() -> None:
    started = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda", help="`cpu` tries the command without a GPU"
    )
    parser.add_argument("--tiny", action="store_true", help="fewer tests, and times on a graph of 300 nodes")
    options = parser.parse_args()

    import torch  # After the clock has started, since it takes seconds.

    from benchmarks.harness import hardware

    if options.device == "cuda" and not torch.cuda.is_available():
        sys.exit(
            f"PyTorch {torch.__version__} sees no CUDA GPU. This needs an NVIDIA GPU, driver 580 or later, and a CUDA "
            "build of PyTorch. To try the command without a GPU, pass --device cpu --tiny."
        )
    tests = ["-m", "pytest", "tests/gpu", "-v", "--tb=short", "-p", "no:cacheprovider", f"--device={options.device}"]
    times = ["-m", "benchmarks.models", f"--device={options.device}"]
    if options.tiny:
        tests += TINY_TESTS
        times += TINY_GRAPH
    try:
        options.folder.mkdir(parents=True, exist_ok=True)
        summary = (options.folder / "summary.txt").open("w", buffering=1, encoding="utf-8")
    except OSError as error:
        sys.exit(f"Cannot write to {options.folder}: {error.strerror}. Give another DIR.")
    outcomes = []
    with summary:
        print(hardware(torch.device(options.device)), file=summary)
        for name, arguments, end in (("tests.log", tests, TESTS_END_S), ("times.md", times, TIMES_END_S)):
            outcomes.append(run_part(arguments, options.folder / name, started + end - time.monotonic()))
            print(f"{name}: {outcomes[-1]}, {time.monotonic() - started:.0f} s after the start", file=summary)
    print("\n" + (options.folder / "summary.txt").read_text("utf-8"), end="")
    sys.exit(outcomes != ["passed", "passed"])


if __name__ == "__main__":
    main()
