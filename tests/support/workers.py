"""Real worker processes in a real Gloo group, kept alive between tests. Ray would take half a minute to start each."""

import gc
import multiprocessing
import os
import sys
import traceback
from datetime import timedelta
from unittest.mock import patch

import torch
import torch.distributed as dist

from dist_dignn.distributed import Group
from dist_dignn.prediction.predictor import Predictor
from dist_dignn.training import worker


class Workers:
    def __init__(self, size, folder):
        # The imports take seconds, so one server does them for all the workers of this process.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["tests.support.parity"])
        self._pipes, self._processes = [], []
        for rank in range(size):
            ours, theirs = context.Pipe()
            self._pipes.append(ours)
            self._processes.append(context.Process(target=_serve, args=(rank, size, folder, theirs), daemon=True))
            self._processes[-1].start()
            theirs.close()

    def call(self, function, *arguments):
        """Each worker's ``function(group, *arguments)``."""
        for pipe in self._pipes:
            pipe.send((function, arguments))
        outcomes = [pipe.recv() for pipe in self._pipes]
        for failed, outcome in outcomes:
            assert not failed, outcome
        return [outcome for _, outcome in outcomes]

    def close(self):
        """A worker ends when its pipe does, unless it is stuck in a collective call."""
        for pipe in self._pipes:
            pipe.close()
        for process in self._processes:
            process.join(5)
            process.kill()
            process.join()


def _serve(rank, size, folder, pipe):
    gc.freeze()
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    dist.init_process_group("gloo", f"file://{folder}/meeting", timedelta(seconds=120), size, rank)
    while True:
        try:
            function, arguments = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send((False, function(Group(dist.group.WORLD), *arguments)))
        except Exception:
            pipe.send((True, traceback.format_exc()))


class Listener:
    def __init__(self, stop_after=None):
        self.events, self.steps, self.stop_after = [], 0, stop_after

    def report(self, event):
        self.events.append(event)

    def stop_requested(self):
        self.steps += 1
        return self.steps == self.stop_after

    def saved(self, checkpoint):
        pass


def run_job(group, job, stop_after=None, device="cpu"):
    """A worker's run, without the MLP beside the model. Only the last worker hears the request to stop."""
    listener = Listener(stop_after if group.rank == group.size - 1 else None)
    with patch.object(worker, "features_alone", return_value=None):
        return worker.run_worker(job, group, torch.device(device), listener)


def run_question(group, folder, question, job):
    """The model in ``folder`` answers on its training graph. ``Outputs(job)`` reads the answers."""
    worker.run_prediction(Predictor.load(folder), question, None, job, group, torch.device("cpu"), Listener())
