"""The failures that a user can act on. Each message names the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class DistDignnError(Exception):
    """Base of the errors that the command line shows without a traceback."""


class InputError(DistDignnError, ValueError):
    """A graph, file or setting cannot be used."""


class DamagedError(InputError):
    """Something that was stored is no longer whole."""


class NoSpaceError(DistDignnError):
    """A step would not fit on its disk or in memory, and so has not begun."""


class TrainingError(DistDignnError, RuntimeError):
    """A run that had started cannot go on."""


class ConvergenceWarning(UserWarning):
    """A solve stopped short of its tolerance."""


class SlowBackendWarning(UserWarning):
    """The kernels that suit the device cannot run."""


def suggest(given: object, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to ``given``, or all of them if none is near."""
    names = sorted(valid)
    nearest = get_close_matches(str(given).lower(), names, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."


def first_line(error: BaseException) -> str:
    """The gist of a library's exception, to quote inside one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(".") if lines else type(error).__name__
