"""The manual's examples run, on one worker and without the sweeps."""

import pytest

from tests.support.manual import PAGES, examples, run_examples

WITH_A_TEST_OF_ITS_OWN = "decisions.md"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != WITH_A_TEST_OF_ITS_OWN and any(examples(PAGES[page]))]
)
def test_the_examples_run(page, cli, tmp_path, monkeypatch):
    run_examples(page, False, cli, tmp_path, monkeypatch)
