"""The ops that read, write and list whole files."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from tapeflow._core import errors
from tapeflow._core.op import op
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._formats import gfile
from tapeflow._formats.filesystems import locate, open_binary, reporting


def _check_scalars(op_name: str, **inputs: Tensor) -> None:
    for name, tensor in inputs.items():
        if tensor.ndim:
            raise errors.invalid(
                f"{op_name}: `{name}` must be a scalar, but has shape {tensor.shape}."
            )


def _named(path: Any) -> Any:
    return os.fsencode(path) if isinstance(path, os.PathLike) else path


# TensorFlow does not call reading stateful, and so may fold a read or move it across a write.
@op("ReadFile(filename: string) -> contents: string", check_eagerly=True, stateful=True)
def read_file_op(filename: Array) -> bytes:
    path = filename.item()
    with reporting(path), open_binary(path, "rb") as file:
        return file.read()


@read_file_op.shape
def _read_file_shape(filename: Tensor) -> Dims:
    _check_scalars("ReadFile", filename=filename)
    return ()


def read_file(filename: Any, name: str | None = None) -> Tensor:
    """Returns a file's bytes, as a scalar string."""
    return read_file_op(_named(filename))


@op("WriteFile(filename: string, contents: string)", check_eagerly=True, stateful=True)
def write_file_op(filename: Array, contents: Array) -> None:
    path = filename.item()
    system, name = locate(path)
    with reporting(path):
        if (folder := os.path.dirname(name)).strip("/"):
            system.makedirs(folder, exist_ok=True)
        with open_binary(path, "wb") as file:
            file.write(contents.item())


@write_file_op.shape
def _write_file_shape(filename: Tensor, contents: Tensor) -> list[Dims]:
    _check_scalars("WriteFile", filename=filename, contents=contents)
    return []


def write_file(filename: Any, contents: Any, name: str | None = None) -> None:
    """Writes a scalar string to a file, making its folders if they are missing."""
    write_file_op(_named(filename), contents)


@op("MatchingFiles(pattern: string) -> filenames: string", check_eagerly=True, stateful=True)
def matching_files_op(pattern: Array) -> Array:
    return np.array(sorted(map(os.fsencode, gfile.glob(pattern.flat))), object)


@matching_files_op.shape
def _matching_files_shape(pattern: Tensor) -> Dims:
    if (pattern.ndim or 0) > 1:
        raise errors.invalid(
            f"MatchingFiles: `pattern` must be a scalar or a vector, but has shape {pattern.shape}."
        )
    return (None,)


def matching_files(pattern: Any, name: str | None = None) -> Tensor:
    """Returns the paths that match one pattern or several, sorted."""
    return matching_files_op(_named(pattern))
