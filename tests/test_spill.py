import os
import tempfile

import numpy as np
import pyarrow as pa
import pytest

from dist_dignn import spill

COLUMNS = [
    pa.array([1, 2, 3, None, 5, 6], pa.int16()),
    pa.array([0.5, 1.5, 2.5, 3.5, 4.5, 5.5], pa.float32()),
    pa.array([1, None, 3, 4, 5, 6], pa.timestamp("ms", "UTC")),
    pa.array(["a", "", None, "é節", "x" * 30, "b"], pa.large_string()),
    pa.array([[1, 2], None, [], [None], [3], [4, 5, 6]]),
    pa.array([["a"], ["b", None], None, [], ["c"], []]),
    pa.array([[1, 2], [3, 4], None, [5, None], [6, 7], [8, 9]], pa.list_(pa.float32(), 2)),
    pa.array([True, None, False, True, True, False]),
    pa.array([{"size": k} for k in range(6)]),
    pa.nulls(6),
]


@pytest.mark.parametrize("small", [0, 10, 2**18])
@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: str(column.type))
def test_slices_joined_are_the_column(column, small, monkeypatch):
    monkeypatch.setattr(spill, "SMALL", small)
    joined = spill.concatenated(column.type, [column[:1], column[1:1], column[1:4], column[4:]])
    joined.validate(full=True)
    assert joined.to_pylist() == column.to_pylist()


@pytest.mark.skipif(not os.path.exists("/proc/self/fd"), reason="needs Linux")
def test_large_arrays_leave_no_file_and_keep_none_open(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = len(os.listdir("/proc/self/fd"))
    arrays = [spill.spilled(np.full((2**15, 2), k)) for k in range(20)]
    spill.Spill(arrays[0]).append(arrays[0])  # This one is given up.
    assert len(os.listdir("/proc/self/fd")) <= before and not list(tmp_path.iterdir())
    assert [array[-1, -1] for array in arrays] == list(range(20))
    with open("/proc/self/maps") as maps:
        assert maps.read().count(str(tmp_path)) == 20
