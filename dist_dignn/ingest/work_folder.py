"""The finished parts of an import, which lie in its store's folder until the store is whole."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import xxhash

from dist_dignn import __version__
from dist_dignn.errors import InputError
from dist_dignn.storage import Location

log = logging.getLogger(__name__)
PREFIX = ".import-"
WORTH_KEEPING_S = 10


@contextmanager
def work_folder(options: object, files: Iterable[str | None], out: Location) -> Iterator[Location]:
    """The same folder for the same options and unchanged files. It outlasts an interruption, but no refusal."""
    versions = [Location.of(file).versions() for file in files if file]
    folder = out / (PREFIX + xxhash.xxh3_64_hexdigest(repr((__version__, options, versions)).encode()))
    existed = out.exists()
    for child in out.children():
        if child == folder:
            log.info("Going on with the import that was interrupted")
        elif child.name.startswith(PREFIX):
            child.remove()
    started = time.monotonic()
    keep = folder.exists()
    try:
        yield folder
        keep = False
    except InputError:
        keep = False
        raise
    except BaseException:
        keep |= time.monotonic() - started >= WORTH_KEEPING_S and folder.exists()
        raise
    finally:
        if keep:
            log.warning("The import has stopped. The same command goes on from the parts that are finished.")
        else:
            with suppress(OSError):
                folder.remove()
                if not existed and not out.children():
                    out.remove()
