"""Ray Train's workers on GPUs, pretended and real."""

import threading

import numpy as np
import pytest
import torch

import dist_dignn
from dist_dignn.job import SilentListener
from dist_dignn.runtime.ray import session
from dist_dignn.runtime.ray.train import OnRay

SMALL = {"encoder": "linkx", "hidden": 8, "epochs": 6}


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_workers_gpu_is_current_when_it_joins_the_group_and_when_it_works(make_job, demo_graph, monkeypatch):
    def pretend_cuda():
        import torch.distributed as dist

        from dist_dignn.runtime.ray import rendezvous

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
