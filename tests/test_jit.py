import os
import runpy

import numba
import pytest

from tests.support.processes import REPOSITORY

SOURCE = "from dist_dignn.jit import cached_njit\n@cached_njit()\ndef double(x):\n    return 2 * x\n"


@pytest.fixture
def cache_hits(tmp_path):
    """Loads and calls a compiled function afresh, as a new process would."""
    (tmp_path / "loop.py").write_text(SOURCE)

    def count():
        double = runpy.run_path(str(tmp_path / "loop.py"), run_name=__name__.partition(".")[0])["double"]
        assert double(21) == 42
        return sum(double.stats.cache_hits.values())

    return count


@pytest.fixture
def cache_dir(tmp_path, monkeypatch):
    (folder := tmp_path / "numba").mkdir()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(folder))
    numba.core.config.reload_config()
    yield folder
    monkeypatch.undo()
    numba.core.config.reload_config()


def test_compiled_code_is_kept_beside_its_source(cache_hits):
    assert [cache_hits(), cache_hits()] == [0, 1]


def test_code_runs_where_no_cache_can_be_made(cache_hits, tmp_path, monkeypatch):
    (tmp_path / "__pycache__").touch()  # A file in a folder's place stops the superuser too.
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "__pycache__"))
    assert [cache_hits(), cache_hits()] == [0, 0]


@pytest.mark.parametrize(
    ("outer", "inner", "hits"), [(0o755, 0o755, 1), (0o1777, 0o755, 1), (0o777, 0o755, 0), (0o755, 0o1777, 0)]
)
def test_a_cache_is_loaded_only_if_no_other_user_can_write_it(outer, inner, hits, cache_hits, cache_dir):
    assert cache_hits() == 0
    (folder,) = cache_dir.iterdir()
    folder.chmod(inner)
    cache_dir.chmod(outer)
    assert cache_hits() == hits


@pytest.mark.skipif(os.geteuid() != 0, reason="only the superuser can give a folder away")
@pytest.mark.parametrize("owners", [(12345, 0), (0, 12345)], ids=["user", "group"])
def test_the_cache_of_another_user_or_group_is_not_loaded(owners, cache_hits, cache_dir):
    cache_dir.chmod(0o775)
    assert [cache_hits(), cache_hits()] == [0, 1]
    os.chown(cache_dir, *owners)
    assert cache_hits() == 0


def test_no_other_module_asks_numba_for_a_cache():
    asking = [path.name for path in (REPOSITORY / "dist_dignn").rglob("*.py") if "cache=True" in path.read_text()]
    assert asking == ["jit.py"]
