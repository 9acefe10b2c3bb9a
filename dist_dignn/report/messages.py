"""Showing the package's log to the person who started a command."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Standard error is looked up each time, because the progress bar redirects it to keep itself at the bottom.
        print(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


@contextmanager
def messages_shown(quiet: bool = False) -> Iterator[None]:
    """Print the package's log to standard error; if ``quiet``, only its warnings."""
    logger = logging.getLogger("dist_dignn")
    handler = _StderrHandler()
    before = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before[0])
        logger.propagate = before[1]
