import math
import re
from unittest.mock import patch

import pytest

from dist_dignn.distributed import Group
from tests.support.processes import REPOSITORY

VALUES = [None, {"é": [1, 0.1 + 0.2, math.inf], "text": "x " * 500}]


def gathered(group):
    with patch("pickle.loads", None), patch("torch.distributed.distributed_c10d._unpickler", None):
        return group.gather(VALUES[group.rank])


def test_values_of_unequal_length_arrive_exactly_and_without_pickle(workers):
    assert workers(2).call(gathered) == [VALUES, VALUES]


def test_one_worker_refuses_what_several_could_not_send():
    with pytest.raises(TypeError, match="not JSON serializable"):
        Group().gather(print)


def test_no_collective_of_python_objects_is_used():
    sources = (REPOSITORY / "dist_dignn").rglob("*.py")
    assert [path.name for path in sources if re.search(r"(gather_object|_object_list)\(", path.read_text())] == []
