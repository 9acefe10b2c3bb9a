import signal
import tempfile
from pathlib import Path

import pytest

from dist_dignn.runtime.signals import stop_on_signals


@pytest.mark.parametrize(("first", "ending"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)])
def test_further_sigterms_leave_time_for_the_checkpoint_and_ctrl_c_does_not(first, ending):
    with stop_on_signals() as stop:
        for number in (first, signal.SIGTERM, signal.SIGTERM):
            signal.raise_signal(number)
        assert stop
        with pytest.raises(ending):
            signal.raise_signal(signal.SIGINT)


def test_a_command_cleans_up_on_sigterm_even_if_a_second_one_comes(cli, tmp_path, monkeypatch):
    def command(**_):
        scratch = Path(tempfile.mkdtemp(dir=tmp_path))
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)
            scratch.rmdir()

    monkeypatch.setattr("dist_dignn.cli.app", command)
    before = signal.signal(signal.SIGTERM, lambda *_: pytest.fail("SIGTERM would have killed the process."))
    try:
        assert cli()[0] == 143
    finally:
        signal.signal(signal.SIGTERM, before)
    assert not list(tmp_path.iterdir())
