"""`tapeflow show` and `tapeflow predict`."""

from __future__ import annotations

import argparse
import sys
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors, nest
from tapeflow._core.conversion import constant
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Array, Tensor
from tapeflow._formats.loading.constants import DEFAULT_SERVING_SIGNATURE_DEF_KEY


def main(command: str, options: argparse.Namespace) -> None:
    try:
        (_show if command == "show" else _predict)(options)
    except (errors.OpError, OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
        sys.exit(f"tapeflow: {error.args[0] if type(error) is KeyError else error}")


def _show(options: argparse.Namespace) -> None:
    from tapeflow._formats.loading.description import describe

    for line in describe(options.model):
        print(printable(line))


def printable(text: str) -> str:
    """Names come from a file, which must not get to control the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _predict(options: argparse.Namespace) -> None:
    from tapeflow._formats.loading.load import load

    model = load(options.model, options.tags and options.tags.split(","))
    offered = list(model.signatures)
    default = offered[0] if len(offered) == 1 else DEFAULT_SERVING_SIGNATURE_DEF_KEY
    signature = model.signatures[options.signature or default]
    specs = signature.structured_input_signature[1]
    paths = dict(text.partition("=")[::2] for text in options.input)
    if paths.keys() != specs.keys() or len(paths) < len(options.input) or not all(paths.values()):
        wanted = " ".join(f"--input {name}=FILE.npy" for name in specs) or "no input"
        raise ValueError(printable(f"The signature takes {wanted}, not {options.input}."))
    results = signature(**{name: _input(name, paths[name], specs[name]) for name in specs})
    arrays = dict(pair for name in sorted(results) for pair in _outputs(name, results[name]))
    if options.output:
        import zipfile  # np.savez would take an output named "file" for its own parameter

        with zipfile.ZipFile(options.output, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.save(file, array, allow_pickle=False)
        return
    for name, array in arrays.items():
        print(f"{printable(name)}: {results.get(name, array).dtype.name} {list(array.shape)}")
        print(array)


def _input(name: str, path: str, spec: TensorSpec) -> Tensor:
    """Numbers are converted to the input's dtype if they are of its kind and in its range."""
    with open(path, "rb") as file:
        try:
            array = np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, MemoryError) as error:
            raise ValueError(f"{path} does not hold a plain array: {error}") from None
    if spec.dtype is dtypes.string:
        fits = array.dtype.kind in "SU"
    elif spec.dtype.is_integer:
        fits = array.dtype.kind in "biu" and np.array_equal(array, array.astype(spec.dtype._numpy))
    else:
        fits = array.dtype.kind in (
            "b" if spec.dtype.is_bool else "biuf" + "c" * spec.dtype.is_complex
        )
    if not fits or not spec.shape.is_compatible_with(array.shape):
        raise ValueError(
            f"The input {name!r} must be {spec.dtype.name} {spec.shape}, "
            f"but {path} holds {array.dtype} {array.shape}."
        )
    return constant(array if spec.dtype is dtypes.string else array.astype(spec.dtype._numpy))


def _outputs(name: str, value: Any) -> list[tuple[str, Array]]:
    """A sparse or ragged output becomes its parts, numbered."""
    parts = [part for part in nest.flatten(value, expand_composites=True) if part is not None]
    names = [name] if isinstance(value, Tensor) else [f"{name}.{i}" for i in range(len(parts))]
    return list(zip(names, map(_storable, parts)))


def _storable(tensor: Any) -> Array:
    """A .npy file has no bfloat16, and holds strings only at one width."""
    kinds = {"string": np.bytes_, "bfloat16": np.float32}
    return np.asarray(tensor.numpy(), kinds.get(tensor.dtype.name))
