"""GPUs that are too few, that cannot be used, and that can."""

import threading

import numpy as np
import pytest
import torch

import dist_dignn
from dist_dignn import DistDignnError
from dist_dignn.config import Config
from dist_dignn.job import SilentListener
from dist_dignn.launch import gpus
from dist_dignn.launch.ray import session
from dist_dignn.launch.ray.train import OnRay
from dist_dignn.launch.resources import decide_locally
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
    assert decide_locally(Config(), in_process=True).gpus == 0
    assert "Running on the CPU" in caplog.text and remedy in caplog.text
    with pytest.raises(DistDignnError, match=rf"asks for a GPU, but PyTorch {cause}\. {remedy}.*, or pass --gpus 0"):
        decide_locally(Config(gpus=1), in_process=True)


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
        decide_locally(Config(workers=2, gpus=1))


@no_real_gpu
def test_gpus_that_are_too_few_are_mentioned_unless_they_are_hidden_or_declined(device_files, monkeypatch, caplog):
    assert decide_locally(Config(workers=5)).gpus == 0
    assert "this machine has 2 GPUs for 5 workers. Pass --workers 2, or --gpus 0.33 to share" in caplog.text
    caplog.clear()
    decide_locally(Config(workers=5, gpus=0))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    decide_locally(Config(workers=5))
    assert not caplog.text


@pytest.mark.slow
@no_real_gpu
def test_a_workers_gpu_is_current_when_it_joins_the_group_and_when_it_works(make_job, demo_graph, monkeypatch):
    def pretend_cuda():
        import torch.distributed as dist

        from dist_dignn.launch.ray import rendezvous

        current, join = threading.local(), dist.init_process_group

        def join_and_note(*arguments):
            torch.cuda.when_joining = current.index
            join(*arguments)

        rendezvous.check_assigned_gpu = lambda device: None
        torch.cuda.set_device = lambda device: setattr(current, "index", device.index)
        torch.cuda.current_device, dist.init_process_group = lambda: current.index, join_and_note

    def work(job, group, device, reporter):
        return group.gather((device.index, torch.cuda.when_joining, torch.cuda.current_device()))

    def init(start=session._init, **options):
        start(**options | {"runtime_env": {"worker_process_setup_hook": pretend_cuda}})

    monkeypatch.setattr(session, "_init", init)
    # More than half a GPU gives each worker its own, and Gloo.
    job = make_job(demo_graph, parts=2, gpus=0.6, max_failures=0)
    with session.private_ray(cpus=2, gpus=2) as scratch:
        seen = OnRay(job.config, scratch).run(work, job, SilentListener(lambda: False))
    assert sorted(seen) == [[0, 0, 0], [1, 1, 1]]


@pytest.mark.gpu
@pytest.mark.parametrize("share", [1, 0.5], ids=["nccl", "shared"])
def test_two_ray_workers_on_gpus_give_the_loss_curve_of_the_cpu(share, demo_graph):
    if torch.cuda.device_count() < 2 * share:
        pytest.skip("needs two GPUs" if share == 1 else "needs a GPU")
    cpu = dist_dignn.train(demo_graph, gpus=0, dtype="float64", **SMALL)
    gpu = dist_dignn.train(demo_graph, workers=2, gpus=share, dtype="float64", **SMALL)
    np.testing.assert_allclose(gpu.runs[0].loss, cpu.runs[0].loss, rtol=0, atol=1e-9)
