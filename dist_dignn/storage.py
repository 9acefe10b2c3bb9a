"""Files on a local disk or in an object store, through ``pyarrow.fs``. A file appears whole or not at all."""

import errno
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from dist_dignn.errors import InputError, first_line

GCS = ("gs://", "gcs://")
GCS_RETRY_S = 30
"""How long a failing request is tried again. Google's client would go on for 15 minutes."""
GCS_FAILURE = re.compile(r"google::cloud::Status\((\w+): (?:.*?a last message of )?(.*?)(?: error_info=|$)", re.DOTALL)
COPIED_FROM = 2**25
"""A smaller object is read into memory."""
RAY_UPLOAD = re.compile(r"/runtime_resources/(working_dir|py_modules)_files/")
"""Where Ray unpacks a job's files. The job's working directory is in there."""
HOME_REMEDY = "Set DIST_DIGNN_HOME to a writable folder, or DIST_DIGNN_CACHE and MLFLOW_TRACKING_URI to other places."


@cache
def _bucket(uri: str) -> tuple[fs.FileSystem, str]:
    if uri == MEMORY.uri:
        from fsspec.implementations.memory import MemoryFileSystem

        return fs.PyFileSystem(fs.FSSpecHandler(MemoryFileSystem())), "/dist-dignn"
    address = uri
    if uri.startswith(GCS):
        # Google's client follows this variable by itself, but would still look for credentials, and send them there.
        if os.environ.get("CLOUD_STORAGE_EMULATOR_ENDPOINT") and "@" not in uri:
            address = uri.replace("://", "://anonymous@")
        address += f"?retry_limit_seconds={GCS_RETRY_S}"
    try:
        return fs.FileSystem.from_uri(address)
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

    @contextmanager
    def accessing(self) -> Iterator[tuple[fs.FileSystem, str]]:
        """``resolve``, for a block in which a failure of the storage is put in the user's terms."""
        try:
            yield self.resolve()
        except (pa.ArrowException, OSError) as error:
            # Arrow raises some failures of GCS as a ValueError, which would pass for damage.
            found = GCS_FAILURE.search(str(error)) or GCS_FAILURE.search(str(error.__context__))
            if found and self.uri.startswith(GCS) and not error.__cause__:
                kind = type(error) if isinstance(error, OSError) else OSError
                cause = re.sub("The request was not sent.*message was: ", "", found[2])  # Of missing credentials.
                raise kind(f"Cannot use {self}: {found[1]}: {cause}") from error
            code = getattr(error, "errno", None)
            if code in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR) and self._is_in_home():
                raise InputError(f"Cannot write to {home()}: {os.strerror(code)}. {HOME_REMEDY}") from error
            raise

    def _is_in_home(self) -> bool:
        with suppress(InputError):
            return Path(self.uri).is_relative_to(home())
        return False

    def _type(self) -> fs.FileType:
        with self.accessing() as (filesystem, path):
            return filesystem.get_file_info(path).type

    def exists(self) -> bool:
        return self._type() != fs.FileType.NotFound

    def is_file(self) -> bool:
        return self._type() == fs.FileType.File

    def children(self) -> list["Location"]:
        with self.accessing() as (filesystem, path):
            # Arrow's flat listing of GCS leaves out the folders that have no marker object, as ours have not.
            selector = fs.FileSelector(path, allow_not_found=True, recursive=self.uri.startswith(GCS))
            found = filesystem.get_file_info(selector)
        names = {entry.path.removeprefix(path).lstrip("/").partition("/")[0] for entry in found}
        return [self / name for name in sorted(names)]

    def versions(self) -> list[tuple[str, int, int | None]]:
        """The path, the size and the time of this file, or of each file below this folder."""
        with self.accessing() as (filesystem, path):
            own = filesystem.get_file_info(path)
            is_folder = own.type == fs.FileType.Directory
            found = filesystem.get_file_info(fs.FileSelector(path, recursive=True)) if is_folder else [own]
        files = (entry for entry in found if entry.type == fs.FileType.File)
        return sorted((file.path, file.size, file.mtime_ns) for file in files)

    def device(self) -> int:
        """The disk of this local path, which exists."""
        return os.stat(self.uri).st_dev

    def remove(self) -> None:
        """Delete this file or folder, if it is there."""
        # On GCS a missing folder is a plain OSError, and one with no marker is "not found" once it has been emptied.
        if (kind := self._type()) != fs.FileType.NotFound:
            with suppress(FileNotFoundError), self.accessing() as (filesystem, path):
                filesystem.delete_file(path) if kind == fs.FileType.File else filesystem.delete_dir(path)

    def move_to(self, target: "Location") -> None:
        """Move this file within its disk or its bucket."""
        with self.accessing() as (filesystem, path):
            filesystem.move(path, target.resolve()[1])

    def copy_files_to(self, target: "Location") -> "Location":
        """Copy the files of this folder, but none of its folders. Returns ``target``."""
        for file in filter(Location.is_file, self.children()):
            with file.accessing(), file.open() as source, (target / file.name).create() as copy:
                shutil.copyfileobj(source, copy)
        return target

    def open(self, *, mapped: bool = False) -> pa.NativeFile:
        """Open for reading. If ``mapped``, it is memory-mapped: a large object, from a copy in ``TMPDIR``."""
        with self.accessing() as (filesystem, path):
            file = pa.memory_map(path) if mapped and self.is_local else filesystem.open_input_file(path)
        if file.closed:  # All that Arrow says of a download from GCS that fails to start.
            raise OSError(f"Cannot use {self}: the store does not send it")
        if not mapped or self.is_local or self.uri.startswith(MEMORY.uri) or file.size() < COPIED_FROM:
            return file
        with self.accessing(), file, tempfile.NamedTemporaryFile(prefix="dist-dignn-") as copy:
            shutil.copyfileobj(file, copy, COPIED_FROM)
            copy.flush()
            return pa.memory_map(copy.name)

    def read_bytes(self) -> bytes:
        with self.accessing(), self.open() as file:
            return file.read()

    @contextmanager
    def create(self) -> Iterator[pa.NativeFile]:
        """Open for writing. The file replaces any other of its name once the block has ended without an error."""
        with self.accessing() as (filesystem, path):
            if self.is_local:
                target = Path(path)
                target.parent.mkdir(parents=True, exist_ok=True)
                partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
                try:
                    with pa.OSFile(str(partial), "wb") as file:
                        yield file
                        os.fsync(file.fileno())
                    partial.replace(target)
                finally:
                    partial.unlink(missing_ok=True)
            # Arrow cannot abort an upload. So what replaces an object is made here first, and a failed new one deleted.
            elif self.is_file():
                with tempfile.NamedTemporaryFile() as whole:
                    with pa.OSFile(whole.name, "wb") as file:
                        yield file
                    with filesystem.open_output_stream(path, compression=None) as file:
                        shutil.copyfileobj(whole, file)
            else:
                try:
                    with filesystem.open_output_stream(path, compression=None) as file:
                        yield file
                except BaseException:
                    with suppress(OSError, pa.ArrowException):
                        filesystem.delete_file(path)
                    raise

    def write_bytes(self, content: bytes) -> None:
        with self.create() as file:
            file.write(content)

    def holds_other_than(self, *prefixes: str) -> bool:
        """Whether this is a file, or a folder with an entry that starts with none of ``prefixes``."""
        return self.is_file() or any(not child.name.startswith(prefixes) for child in self.children())

    def nearest(self) -> "Location":
        """This, or the nearest folder above it that exists."""
        return self if self.exists() or self == self.parent else self.parent.nearest()

    def check_lasting(self, option: str) -> None:
        """Refuse a folder that would be deleted with a Ray job. ``option`` is how the user has named it."""
        if self.is_local and RAY_UPLOAD.search(os.path.realpath(self.uri)):
            raise InputError(
                f"{self} is inside the Ray job's working directory, which Ray deletes after the job. "
                f"Give {option} an absolute path outside it."
            )

    def check_writable(self) -> None:
        """Refuse a folder that could be neither made nor written to, or that would not last."""
        self.check_lasting("DIST_DIGNN_HOME" if self._is_in_home() else "--out")
        if (nearest := self.nearest()).is_file() or not nearest.is_writable():
            remedy = HOME_REMEDY if self._is_in_home() else "Choose another --out."
            raise InputError(f"Cannot write to {self}: {nearest} is not a writable folder. {remedy}")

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


MEMORY = Location("memory://dist-dignn")
"""A folder in this process's memory, for files that no other process reads."""


@contextmanager
def temporary(parent: Location) -> Iterator[Location]:
    """A new folder, which is removed again."""
    folder = parent / uuid.uuid4().hex
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.remove()


def home() -> Path:
    """Where the default MLflow store and the cache live."""
    try:
        return Path(os.environ.get("DIST_DIGNN_HOME") or "~/.dist-dignn").expanduser().absolute()
    except RuntimeError:
        raise InputError(f"This user has no home folder. {HOME_REMEDY}") from None


def cache_root(default: Location | None = None) -> Location:
    """Where converted graphs and their partitions are kept. All of it can be made again."""
    return Location.of(os.environ.get("DIST_DIGNN_CACHE") or default or home() / "cache")
