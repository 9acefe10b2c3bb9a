"""GPUs that are too few, or that cannot be used."""

import pytest
import torch

import dist_dignn
from dist_dignn import DistDignnError
from dist_dignn.config import Plan
from dist_dignn.runtime import gpus
from dist_dignn.runtime.resources import decide_locally
from tests.support.graphs import small_data

SMALL = {"encoder": "linkx", "hidden": 8, "epochs": 6}
ADVICE = "\nCUDA kernel errors might be asynchronously reported at some other API call"
FAULTS = {
    "Install an NVIDIA driver": (
        RuntimeError("The NVIDIA driver on your system is too old (found version 12040). Please update your driver"),
        r"sees none \(The NVIDIA driver on your system is too old \(found version 12040\)\)",
    ),
    "Install a PyTorch that is built for this GPU": (
        torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device" + ADVICE),
        r"cannot use cuda \(CUDA error: no kernel image is available for execution on the device\)",
    ),
    "Free it": (
        torch.AcceleratorError("CUDA error: CUDA-capable device(s) is/are busy or unavailable" + ADVICE),
        r"cannot use cuda \(CUDA error: .* busy or unavailable\)",
    ),
}
no_real_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
cpu_build = pytest.mark.skipif(torch.version.cuda is not None, reason="needs a CPU build of PyTorch")


@pytest.fixture
def device_files(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpus, "glob", lambda pattern: ["/dev/nvidia0", "/dev/nvidia1"])


@no_real_gpu
@pytest.mark.parametrize("remedy", FAULTS)
def test_an_unusable_gpu_is_left_with_a_warning_or_refused_if_it_was_asked_for(remedy, monkeypatch, caplog):
    """NVML counts such a GPU all the same, and the first tensor on it raises."""
    error, cause = FAULTS[remedy]

    def initialize():
        raise error

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: "sees none" not in cause)
    monkeypatch.setattr(torch.cuda, "_lazy_init", initialize)
    assert decide_locally(Plan(), in_process=True).gpus == 0
    assert "Running on the CPU" in caplog.text and remedy in caplog.text
    with pytest.raises(DistDignnError, match=rf"asks for a GPU, but PyTorch {cause}\. {remedy}.*, or pass --gpus 0"):
        decide_locally(Plan(gpus=1), in_process=True)


@cpu_build
def test_a_cpu_build_beside_a_gpu_trains_and_predicts_and_says_on_what(device_files, tmp_path, capsys):
    model = dist_dignn.load(dist_dignn.train(small_data(), threads=1, **SMALL).out)
    said = capsys.readouterr().err
    assert "Warning: Running on the CPU" in said and "Install a CUDA build of PyTorch" in said
    assert "on 1 worker with 1 CPU and no GPU\n" in said
    model.write(tmp_path / "p.csv", threads=2, gpus=0)
    assert capsys.readouterr().err == ""


@cpu_build
def test_a_driver_of_workers_tries_the_gpus_in_another_process(device_files, monkeypatch):
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: pytest.fail("the driver has initialized CUDA"))
    with pytest.raises(DistDignnError, match="Torch not compiled with CUDA enabled"):
        decide_locally(Plan(workers=2, gpus=1))


@no_real_gpu
def test_gpus_that_are_too_few_are_mentioned_unless_they_are_hidden_or_declined(device_files, monkeypatch, caplog):
    assert decide_locally(Plan(workers=5)).gpus == 0
    assert "this machine has 2 GPUs for 5 workers. Pass --workers 2, or --gpus 0.33 to share" in caplog.text
    caplog.clear()
    decide_locally(Plan(workers=5, gpus=0))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    decide_locally(Plan(workers=5))
    assert not caplog.text
