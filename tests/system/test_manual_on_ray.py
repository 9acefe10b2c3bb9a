"""The manual's examples that only Ray can show: the sweeps, and a user's own module on several workers."""

import pytest

from tests.support.manual import run_examples


@pytest.mark.usefixtures("on_cluster")
@pytest.mark.parametrize("page", ["sweeps.md", "extending.md"])
def test_the_examples_run(page, cli, tmp_path, monkeypatch):
    run_examples(page, True, cli, tmp_path, monkeypatch)
