"""Numba's compiler, with its cache wherever there is a safe place for one."""

import logging
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit

log = logging.getLogger(__name__)


def cached_njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Numba tries ``NUMBA_CACHE_DIR``, the source's ``__pycache__`` and the user's cache, and raises if none serves."""

    def decorate(function: Callable[..., Any]) -> Any:
        with suppress(RuntimeError):
            compiled = njit(cache=True, **options)(function)
            if compiled is function:  # NUMBA_DISABLE_JIT
                return function
            # Loading a cache runs what it holds. Python already trusts __pycache__ that far.
            folder = Path(compiled.stats.cache_path).resolve()
            if folder == Path(function.__code__.co_filename).with_name("__pycache__").resolve() or _is_private(folder):
                return compiled
        _warn_once()
        return njit(**options)(function)

    return decorate


def _is_private(folder: Path) -> bool:
    """Whether no other user can put a file in ``folder``, or another folder in its place."""
    for path in (folder, *folder.parents):
        status = path.stat()
        user = os.geteuid()
        # A group with the user's own number is the user's alone.
        shared = status.st_mode & (stat.S_IWOTH if status.st_gid == user else stat.S_IWOTH | stat.S_IWGRP)
        if status.st_uid not in (0, user) or (shared and (path == folder or not status.st_mode & stat.S_ISVTX)):
            return False
    return True


@cache
def _warn_once() -> None:
    log.warning(
        "Numba has nowhere safe to keep compiled code. Set NUMBA_CACHE_DIR to a folder that only you can write."
    )
