"""Whether this machine's GPUs can be used, and if not, why. Run as a program, it tries the first N."""

import os
import subprocess
import sys
import warnings
from glob import glob

import torch

from dist_dignn.errors import InputError, first_line

TRY_TIMEOUT_S = 300
REMEDIES = {
    "not compiled with CUDA": "Install a CUDA build of PyTorch",
    "driver": f"Install an NVIDIA driver for CUDA {torch.version.cuda}, or a PyTorch that is built for this driver",
    "no kernel image": "Install a PyTorch that is built for this GPU's architecture",
    "busy": "Free it, or choose another with CUDA_VISIBLE_DEVICES",
    "out of memory": "Free it, or choose another with CUDA_VISIBLE_DEVICES",
}
"""By words of PyTorch's error."""


def gpus_present() -> int:
    """Usable or not: a CPU build of PyTorch counts none, but the driver's device files show them."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    with warnings.catch_warnings(action="ignore"):
        return torch.cuda.device_count() or (0 if hidden else len(glob("/dev/nvidia[0-9]*")))


def gpu_fault(device: torch.device) -> str | None:
    """The cause and the remedy, if a kernel does not run there. Most faults show no sooner than that."""
    with warnings.catch_warnings(action="ignore"):
        try:
            torch.ones(1, device=device).item()
        except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
            problem = f"cannot use {device}" if torch.cuda.is_available() else "sees none"
            remedy = next((text for words, text in REMEDIES.items() if words in str(error)), "Check nvidia-smi")
            return f"PyTorch {problem} ({first_line(error).split('. ')[0]}). {remedy}, or pass --gpus 0."
    return None


def workers_gpu_fault(count: int) -> str | None:
    """``gpu_fault`` in a process that ends: a CUDA context here would hold memory, or in exclusive mode the GPU."""
    command = [sys.executable, "-m", __name__, str(count)]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        tried = subprocess.run(command, env=env, capture_output=True, text=True, check=True, timeout=TRY_TIMEOUT_S)
    except subprocess.SubprocessError as error:
        return f"trying it failed ({first_line(error)}). Check nvidia-smi, or pass --gpus 0."
    return tried.stdout.strip() or None


def check_assigned_gpu(device: torch.device) -> None:
    if fault := gpu_fault(device):
        raise InputError(f"Ray gave this worker a GPU, but {fault}")


if __name__ == "__main__":
    print(next(filter(None, (gpu_fault(torch.device("cuda", index)) for index in range(int(sys.argv[1])))), ""))
