"""Two drivers on one folder of an object store."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
import pytest
import torch
from fsspec.implementations.memory import MemoryFileSystem
from pyarrow import fs

from dist_dignn.distributed import Group
from dist_dignn.errors import InputError, TrainingError
from dist_dignn.job import SilentListener
from dist_dignn.storage import Location
from dist_dignn.training import lease
from dist_dignn.training.checkpoint import Checkpoints, saved_progress
from dist_dignn.training.progress import Progress
from dist_dignn.training.run_folder import check_out, exclusive


class Upload(io.BytesIO):
    def __init__(self, publish):
        super().__init__()
        self.publish = publish

    def close(self):
        if not self.closed:
            self.publish(self.getvalue())
        super().close()


class Bucket(fs.FSSpecHandler):
    """As in S3 and GCS, an object appears whole, when its upload ends."""

    def open_output_stream(self, path, metadata):
        return pa.PythonFile(Upload(partial(self.fs.pipe_file, path)), "w")


@pytest.fixture
def out(tmp_path, monkeypatch):
    bucket = fs.PyFileSystem(Bucket(MemoryFileSystem()))
    monkeypatch.setattr("dist_dignn.storage._bucket", lambda uri: (bucket, str(tmp_path)))
    monkeypatch.setattr(lease, "RENEW_S", 0.05)
    return Location("s3://bucket/run")


def test_a_second_driver_is_refused_until_the_first_has_ended(out):
    with exclusive(out):
        first = lease.holders(out)
        with pytest.raises(InputError, match="Another run is using s3://bucket/run"), exclusive(out):
            pass
        assert lease.holders(out) == first
        assert check_out(out, resume=False) is None
    assert lease.holders(out) == []


def test_of_drivers_that_start_together_exactly_one_gets_the_folder(out):
    together = threading.Barrier(4, timeout=60)

    def drive(_):
        together.wait()
        with lease.leased(out) as acquired:
            together.wait()
        return acquired

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(drive, range(4))) == 1


def test_a_silent_driver_is_replaced_and_then_writes_no_checkpoint(out, monkeypatch):
    def checkpoints():
        return Checkpoints(out, torch.arange(3), Group(), SilentListener(bool))

    monkeypatch.setattr(lease, "EXPIRE_S", 0.2)
    (out / lease.LEASES / "suspended").write_bytes(b"7")
    suspended = checkpoints()
    with exclusive(out):
        checkpoints().save(Progress(step=5), {})
        with pytest.raises(TrainingError, match="Another run has taken over"):
            suspended.save(Progress(step=1), {})
    assert saved_progress(out).step == 5
