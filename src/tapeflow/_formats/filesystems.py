"""Where a path leads, the local disk or one of fsspec's file systems, and their errors as ours."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shutil
import stat
from collections.abc import Iterator
from typing import IO, Any

from tapeflow._core import errors

Path = str | bytes | os.PathLike[Any]

SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")

# fsspec's errors often have a class but no number.
_BY_CLASS: dict[type, Any] = {
    FileNotFoundError: errors.NotFoundError,
    FileExistsError: errors.AlreadyExistsError,
    PermissionError: errors.PermissionDeniedError,
    IsADirectoryError: errors.FailedPreconditionError,
    NotADirectoryError: errors.FailedPreconditionError,
    TimeoutError: errors.DeadlineExceededError,
    ConnectionError: errors.UnavailableError,
}
_BY_NUMBER: dict[int | None, Any] = {
    errno.EINVAL: errors.InvalidArgumentError,
    errno.ENAMETOOLONG: errors.InvalidArgumentError,
    errno.ESPIPE: errors.InvalidArgumentError,
    errno.ENOTEMPTY: errors.FailedPreconditionError,
    errno.EROFS: errors.PermissionDeniedError,
    errno.ENOSPC: errors.ResourceExhaustedError,
    errno.EDQUOT: errors.ResourceExhaustedError,
    errno.EMFILE: errors.ResourceExhaustedError,
    errno.EFBIG: errors.OutOfRangeError,
    errno.EXDEV: errors.UnimplementedError,
}


class _Disk:
    """The part of fsspec's interface that is used here, so that local files need no fsspec."""

    open = staticmethod(open)
    exists = staticmethod(os.path.exists)
    isdir = staticmethod(os.path.isdir)
    isfile = staticmethod(os.path.isfile)
    makedirs = staticmethod(os.makedirs)
    rm_file = staticmethod(os.remove)
    mv = staticmethod(lambda source, target, recursive: os.replace(source, target))
    mkdir = staticmethod(lambda path, create_parents: os.mkdir(path))

    def info(self, path: str) -> dict[str, Any]:
        found = os.stat(path)
        kind = "directory" if stat.S_ISDIR(found.st_mode) else "file"
        return {"size": found.st_size, "type": kind, "mtime": found.st_mtime}

    def ls(self, path: str, detail: bool) -> list[str]:
        return os.listdir(path)

    def rm(self, path: str, recursive: bool) -> None:
        (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.remove)(path)


DISK = _Disk()


def locate(path: Path) -> tuple[Any, str]:
    """Returns a path's file system, and its name there."""
    text = os.fsdecode(path)
    if "\0" in text:
        raise errors.invalid(f"The path {text[:200]!r} holds a null byte.")
    match = SCHEME.match(text)
    if match is None:
        return DISK, text
    scheme, rest = match[1], text[match.end() :]
    if scheme == "file":
        return DISK, rest
    try:
        import fsspec
    except ImportError:
        message = f"{text}: URLs need fsspec. Run `pip install 'tapeflow[remote-files]'`."
        raise errors.UnimplementedError(None, None, message) from None
    try:
        return fsspec.url_to_fs(f"memory://{rest}" if scheme == "ram" else text)
    except (ImportError, ValueError) as error:
        message = f"{text}: there is no file system for the scheme '{scheme}'. {error}"
        raise errors.UnimplementedError(None, None, message) from None


def explained(error: OSError, path: Path) -> errors.OpError:
    """Returns the error that TensorFlow raises in place of the operating system's."""
    by_class = (ours for theirs, ours in _BY_CLASS.items() if isinstance(error, theirs))
    kind = next(by_class, None) or _BY_NUMBER.get(error.errno, errors.UnknownError)
    return kind(None, None, f"{os.fsdecode(path)}; {error.strerror or repr(error)}")


@contextlib.contextmanager
def reporting(path: Path) -> Iterator[None]:
    """Turns an OSError in its block into TensorFlow's error about `path`."""
    try:
        yield
    except OSError as error:
        raise explained(error, path) from None


def open_binary(path: Path, mode: str) -> IO[bytes]:
    """Opens a file in mode "rb", "wb" or "ab". Use it under `reporting`."""
    system, name = locate(path)
    with reporting(path):
        return system.open(name, mode)
