"""What a training step costs on the stand-in device, with the kernels that a GPU would use, and on the CPU."""

from contextlib import ExitStack
from dataclasses import dataclass
from unittest.mock import patch

import torch

from dist_dignn.kernels import elimination_loops, numba_backend, torch_backend
from dist_dignn.loaders import worker_data
from dist_dignn.solvers import Solver
from dist_dignn.training.loop import SplitTrainer
from dist_dignn.training.progress import Progress
from tests.support import accelerator
from tests.support.workers import Listener


class CountedTriton:
    """The Triton backend, whose launches are noted and not run. The reference then supplies the results."""

    def __getattr__(self, name):
        from triton import JITFunction

        from dist_dignn.kernels import triton_backend

        def launch(program, *arguments, **options):
            accelerator.queued.append(f"triton {program.__name__}")

        def kernel(*arguments):
            with patch.object(JITFunction, "run", launch):
                getattr(triton_backend, name)(*arguments)
            launched = len(accelerator.queued)
            result = getattr(torch_backend, name)(*arguments)
            del accelerator.queued[launched:]
            return result

        return kernel


@dataclass
class StepCost:
    operations: list[str]
    """What the step has queued on the device."""
    sweeps: float
    """The multiply-adds of its linear solves, over those of one product of W with a right-hand side."""


def _work_of_calls(channels):
    """For each function that does a solver's work on the edges: its multiply-adds, given its arguments."""

    def product(csr, weight, z, *others):
        return csr.entries * z.shape[1]

    def substitution(pivots, offsets, neighbors, *others):
        return len(neighbors) * channels

    def factorization(pivots, offsets, neighbors, weight, inverse, mass, pair_slots, entries, *others):
        return len(entries) + len(pair_slots) + 2 * len(neighbors)

    return {
        **{(backend, name): product for backend in (numba_backend, torch_backend) for name in ("relax", "aggregate")},
        (elimination_loops, "factorize"): factorization,
        (elimination_loops, "substitute_forward"): substitution,
        (elimination_loops, "substitute_back"): substitution,
        (torch_backend, "factorize"): lambda csr, terms, *others: csr.entries + terms.entries,
        (torch.linalg, "cholesky_ex"): lambda matrix: len(matrix) ** 3 / 6,
        (torch, "cholesky_solve"): lambda rhs, factor: factor.numel() * rhs.shape[1],
    }


def _counting_sweeps(solve, sweeps):
    """``Solver.__call__``, which appends to ``sweeps`` what each of its parts costs."""

    def counted_solve(solver, system, rhs):
        sweep = system.graph.csr.entries * rhs.shape[1]
        running = []

        def counted(function, work):
            def call(*arguments):
                if not running:  # The reference's sweep calls its product.
                    sweeps.append(work(*arguments) / sweep)
                running.append(function)
                result = function(*arguments)
                running.pop()
                return result

            return call

        with ExitStack() as patches:
            for (owner, name), work in _work_of_calls(rhs.shape[1]).items():
                patches.enter_context(patch.object(owner, name, counted(getattr(owner, name), work)))
            return solve(solver, system, rhs)

    return counted_solve


def step_cost(group, job, on_device):
    """That of the second step, since the first also derives what a graph's pattern gives. No step may evaluate."""
    stand_in = accelerator.install()  # Autograd counts the devices in its first backward pass.
    device = stand_in if on_device else torch.device("cpu")
    with patch.object(worker_data, "select_kernels", return_value=CountedTriton() if on_device else numba_backend):
        data = worker_data.load_worker_data(job.partition, job.config, group, device)
    trainer = SplitTrainer(job, data, Progress(), None, Listener())
    batches = trainer.examples.batches(0)
    trainer._step(batches)
    accelerator.queued.clear()
    sweeps = []
    with patch.object(Solver, "__call__", _counting_sweeps(Solver.__call__, sweeps)):
        trainer._step(batches)
    return StepCost(list(accelerator.queued), sum(sweeps))
