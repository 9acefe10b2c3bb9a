"""Files on a local disk or in an object store, through ``pyarrow.fs``. A file appears whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from dist_dignn.errors import InputError, first_line


@cache
def _bucket(uri: str) -> tuple[fs.FileSystem, str]:
    try:
        return fs.FileSystem.from_uri(uri)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"Cannot open {uri}: {first_line(error)}. Give a path, or an s3:// or gs:// address."
        ) from error


@dataclass(frozen=True)
class Location:
    """An absolute path or a URI. It is plain text, so each process opens it with its own credentials."""

    uri: str

    @classmethod
    def of(cls, place: "str | os.PathLike[str] | Location") -> "Location":
        text = str(place).removeprefix("file://")
        if "://" in text and "?" in text:
            raise InputError("A storage address takes no options after '?'. Set AWS_ENDPOINT_URL and the like instead.")
        return cls(text.rstrip("/") if "://" in text else os.path.abspath(os.path.expanduser(text)))

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.uri.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        head = self.uri.rpartition("/")[0]
        return self if head.endswith(":/") else Location(head or "/")

    @property
    def is_local(self) -> bool:
        return "://" not in self.uri

    def resolve(self) -> tuple[fs.FileSystem, str]:
        if self.is_local:
            return fs.LocalFileSystem(), self.uri
        scheme, _, rest = self.uri.partition("://")
        bucket, slash, key = rest.partition("/")
        filesystem, root = _bucket(f"{scheme}://{bucket}")
        return filesystem, root.rstrip("/") + slash + key

    def _type(self) -> fs.FileType:
        filesystem, path = self.resolve()
        return filesystem.get_file_info(path).type

    def exists(self) -> bool:
        return self._type() != fs.FileType.NotFound

    def is_file(self) -> bool:
        return self._type() == fs.FileType.File

    def children(self) -> list["Location"]:
        filesystem, path = self.resolve()
        found = filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True))
        return [self / name for name in sorted(entry.base_name for entry in found)]

    def remove(self) -> None:
        """Delete this file or folder, if it is there."""
        filesystem, path = self.resolve()
        with suppress(FileNotFoundError):
            filesystem.delete_file(path) if self.is_file() else filesystem.delete_dir(path)

    def open(self, *, mapped: bool = False) -> pa.NativeFile:
        """Open for reading; ``mapped`` memory-maps a local file."""
        filesystem, path = self.resolve()
        return pa.memory_map(path) if mapped and self.is_local else filesystem.open_input_file(path)

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    @contextmanager
    def create(self) -> Iterator[pa.NativeFile]:
        """Open for writing. The file replaces any other of its name once the block has ended without an error."""
        if not self.is_local:
            # An object appears only when its upload is closed. Arrow cannot abort one, so a failed new one is deleted.
            (filesystem, path), existed = self.resolve(), self.exists()
            try:
                with filesystem.open_output_stream(path, compression=None) as file:
                    yield file
            except BaseException:
                with suppress(OSError):
                    if not existed:
                        self.remove()
                raise
            return
        target = Path(self.uri)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
        try:
            with pa.OSFile(str(partial), "wb") as file:
                yield file
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def write_bytes(self, content: bytes) -> None:
        with self.create() as file:
            file.write(content)

    def holds_other_than(self, *prefixes: str) -> bool:
        """Whether this is a file, or a folder with an entry that starts with none of ``prefixes``."""
        return self.is_file() or any(not child.name.startswith(prefixes) for child in self.children())

    def nearest(self) -> "Location":
        """This, or the nearest folder above it that exists."""
        return self if self.exists() or self == self.parent else self.parent.nearest()

    def check_writable(self) -> None:
        """Refuse a folder that could be neither made nor written to."""
        if (nearest := self.nearest()).is_file() or not nearest.is_writable():
            raise InputError(f"Cannot write to {self}: {nearest} is not a writable folder. Choose another --out.")

    def is_writable(self) -> bool:
        """Whether files can be made in this folder, which exists."""
        # The superuser may write anywhere, but a folder without write bits is still meant to be left alone.
        if self.is_local:
            return os.access(self.uri, os.W_OK) and bool(os.stat(self.uri).st_mode & 0o222)
        probe = self / f".probe-{uuid.uuid4().hex}"
        try:
            probe.write_bytes(b"")
            probe.remove()
        except OSError:
            return False
        return True


def home() -> Path:
    """Where the default MLflow store and the cache live."""
    return Path(os.environ.get("DIST_DIGNN_HOME") or "~/.dist-dignn").expanduser().absolute()


def cache_root(default: Location | None = None) -> Location:
    """Where converted graphs and their partitions are kept. All of it can be made again."""
    return Location.of(os.environ.get("DIST_DIGNN_CACHE") or default or home() / "cache")
