"""`tf.io.gfile`: files and folders, by path or URL."""

from __future__ import annotations

import fnmatch
import os
import posixpath
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple, Self

from tapeflow._core import errors
from tapeflow._formats.filesystems import DISK, SCHEME, Path, locate, open_binary, reporting

_WILDCARD = re.compile(r"[*?[\\]")


def as_bytes(data: Any) -> bytes:
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, (bytes, bytearray, memoryview)):
        return bytes(data)
    raise TypeError(f"Expected bytes or a string, not {data!r}.")


class GFile:
    """A file that opens on first use. Text is UTF-8, and sizes and positions count bytes."""

    def __init__(self, name: Path, mode: str = "r") -> None:
        self._reader: IO[bytes] | None = None
        self._writer: IO[bytes] | None = None
        self._name, self._mode, self._access = name, mode, mode.replace("b", "")
        self._closed = False
        if self._access not in ("r", "w", "a", "r+", "w+", "a+"):
            raise errors.invalid(
                f"GFile: `mode` must be r, w, a, r+, w+ or a+, with or without b, not {mode!r}."
            )

    @property
    def name(self) -> Path:
        return self._name

    @property
    def mode(self) -> str:
        return self._mode

    @property
    def closed(self) -> bool:
        return self._closed

    def _refusal(self, purpose: str) -> errors.OpError:
        message = f"{os.fsdecode(self._name)} has mode {self._mode!r}, which is not for {purpose}."
        return errors.PermissionDeniedError(None, None, message)

    def _for_reading(self) -> IO[bytes]:
        if self._reader is None:
            if self._access in ("w", "a"):
                raise self._refusal("reading")
            self._reader = open_binary(self._name, "rb")
        return self._reader

    def _for_writing(self) -> IO[bytes]:
        if self._writer is None:
            if self._access == "r":
                raise self._refusal("writing")
            self._writer = open_binary(self._name, "ab" if "a" in self._access else "wb")
        return self._writer

    def _presented(self, data: bytes) -> Any:
        return data if "b" in self._mode else data.decode()

    def size(self) -> int:
        return stat(self._name).length

    def write(self, file_content: str | bytes) -> None:
        with reporting(self._name):
            self._for_writing().write(as_bytes(file_content))

    def read(self, n: int = -1) -> Any:
        with reporting(self._name):
            return self._presented(self._for_reading().read(n))

    def readline(self) -> Any:
        """Returns the next line with its line feed. Carriage returns are dropped in every mode."""
        with reporting(self._name):
            return self._presented(self._for_reading().readline().replace(b"\r", b""))

    def readlines(self) -> list[Any]:
        return list(self)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int | None = None, whence: int = 0, position: int | None = None) -> None:
        """Moves the position for reading. `position` is an older name for `offset`."""
        if (offset is None) == (position is None):
            raise TypeError("GFile.seek needs one of `offset` and `position`.")
        if whence not in (0, 1, 2):
            raise errors.invalid(f"GFile.seek: `whence` must be 0, 1 or 2, not {whence}.")
        reader, size = self._for_reading(), self.size()
        target = (offset or position or 0) + (0, reader.tell(), size)[whence]
        if not 0 <= target <= size:
            kind = errors.InvalidArgumentError if target < 0 else errors.OutOfRangeError
            raise kind(None, None, f"GFile.seek: {self._name!r} has no byte {target}, of {size}.")
        with reporting(self._name):
            reader.seek(target)

    def _opened(self) -> IO[bytes]:
        return self._for_writing() if self._access in ("w", "a") else self._for_reading()

    def tell(self) -> int:
        return self._opened().tell()

    def fileno(self) -> int:
        return self._opened().fileno()

    def flush(self) -> None:
        if self._writer is not None:
            with reporting(self._name):
                self._writer.flush()

    def close(self) -> None:
        opened = filter(None, (self._reader, self._writer))
        self._reader, self._writer, self._closed = None, None, True
        with reporting(self._name):
            for file in opened:
                file.close()

    __del__ = close

    def __enter__(self) -> Self:
        if self._access[0] != "r":
            self._for_writing()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


def stat(path: Path) -> FileStatistics:
    """Returns a file's size and time of change, which is 0 if its file system gives none."""
    system, name = locate(path)
    with reporting(path):
        info = system.info(name)
        is_directory, seconds = info["type"] == "directory", info.get("mtime")
        if not isinstance(seconds, (int, float)):
            try:
                seconds = 0 if is_directory else system.modified(name).timestamp()
            except NotImplementedError:
                seconds = 0
    return FileStatistics(info["size"] or 0, int(seconds * 1e9), is_directory)


def exists(path: Path) -> bool:
    system, name = locate(path)
    with reporting(path):
        return system.exists(name)


def isdir(path: Path) -> bool:
    try:
        system, name = locate(path)
        with reporting(path):
            return system.isdir(name)
    except errors.OpError:
        return False


def join(path: Any, *paths: Any) -> Any:
    """Joins parts of a path, with forward slashes if it is a URL."""
    return (posixpath if SCHEME.match(os.fsdecode(path)) else os.path).join(path, *paths)


def listdir(path: Path) -> list[str]:
    """Returns the names in a folder, sorted."""
    system, name = locate(path)
    if not isdir(path):
        raise errors.NotFoundError(None, None, f"Could not find directory {os.fsdecode(path)}")
    with reporting(path):
        entries = [entry.rstrip("/") for entry in system.ls(name, detail=False)]
    # An object store may list a folder's own marker among its contents.
    own = None if system is DISK else name.rstrip("/")
    return sorted(posixpath.basename(entry) for entry in entries if entry != own)


def walk(
    top: Path, topdown: bool = True, onerror: Callable[[Exception], Any] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yields each folder under `top`, with the names of its folders and of its files."""
    top = os.fsdecode(top)
    folders: list[str] = []
    files: list[str] = []
    try:
        for name in listdir(top):
            (folders if isdir(join(top, name)) else files).append(name)
    except errors.NotFoundError as error:
        if onerror is not None:
            onerror(error)
        return
    if topdown:
        yield top, folders, files
    for name in folders:
        yield from walk(join(top, name), topdown, onerror)
    if not topdown:
        yield top, folders, files


def glob(pattern: Path | Iterable[Path]) -> list[str]:
    """Returns the paths that match, sorted for each pattern. No wildcard matches a slash."""
    if not isinstance(pattern, (str, bytes, os.PathLike)):
        return [path for each in pattern for path in glob(each)]
    text = os.fsdecode(pattern)
    wildcard = _WILDCARD.search(text)
    if wildcard is None:
        return [text] if exists(text) else []
    fixed = text[: wildcard.start()]
    if "/" not in fixed:
        return glob(f"./{text}")
    found = [fixed[: fixed.rindex("/") + 1]]
    locate(found[0])  # an unknown scheme is an error, not an empty match
    for part in filter(None, text[len(found[0]) :].split("/")):
        found = [join(folder, name) for folder in found for name in _matches(folder, part)]
    return found


def _matches(folder: str, part: str) -> list[str]:
    if not _WILDCARD.search(part):
        return [part] if exists(join(folder, part)) else []
    # Python's patterns lack two things that the shell's have: escapes, and `[^...]`.
    part = re.sub(r"\\([*?[])|\\(.)|\[\^", lambda m: f"[{m[1]}]" if m[1] else m[2] or "[!", part)
    try:
        return [name for name in listdir(folder) if fnmatch.fnmatchcase(name, part)]
    except (errors.NotFoundError, errors.PermissionDeniedError):
        return []


def mkdir(path: Path) -> None:
    """Makes a folder, unless the name is taken. Its parent must exist."""
    system, name = locate(path)
    with reporting(path):
        if not system.exists(name):
            system.mkdir(name, create_parents=False)


def makedirs(path: Path) -> None:
    """Makes a folder and its parents, where they are missing."""
    system, name = locate(path)
    with reporting(path):
        if system.isfile(name):
            message = f"{os.fsdecode(path)} is not a directory"
            raise errors.FailedPreconditionError(None, None, message)
        system.makedirs(name or ".", exist_ok=True)


def remove(path: Path) -> None:
    system, name = locate(path)
    with reporting(path):
        system.rm_file(name)


def rmtree(path: Path) -> None:
    system, name = locate(path)
    with reporting(path):
        system.rm(name, recursive=True)


def _check_free(path: Path, overwrite: bool) -> None:
    if not overwrite and exists(path):
        message = f"{os.fsdecode(path)} already exists. Pass overwrite=True to replace it."
        raise errors.AlreadyExistsError(None, None, message)


def copy(src: Path, dst: Path, overwrite: bool = False) -> None:
    """Copies a file, within a file system or between two."""
    _check_free(dst, overwrite)
    (system, source), (other, target) = locate(src), locate(dst)
    with open_binary(src, "rb") as reader, reporting(dst):
        # Opening a file as its own copy would empty it.
        is_local = system is DISK and other is DISK and exists(dst)
        if os.path.samefile(source, target) if is_local else (system, source) == (other, target):
            return
        with open_binary(dst, "wb") as writer:
            shutil.copyfileobj(reader, writer)


def rename(src: Path, dst: Path, overwrite: bool = False) -> None:
    """Moves a file or folder within a file system. On the local disk that is atomic."""
    _check_free(dst, overwrite)
    (system, source), (other, target) = locate(src), locate(dst)
    if system != other:
        message = f"Cannot rename {src!r} to {dst!r}, in another file system. Copy it instead."
        raise errors.UnimplementedError(None, None, message)
    with reporting(src):
        system.mv(source, target, recursive=True)


def get_registered_schemes() -> list[str]:
    """Returns the schemes that a URL may have, though some need a package of their own."""
    try:
        import fsspec
    except ImportError:
        return ["", "file"]
    return sorted({"", "file", "ram", *fsspec.available_protocols()})
