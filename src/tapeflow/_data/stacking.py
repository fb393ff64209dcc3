"""Joining rows into a batch and cutting a batch into rows, for every kind of leaf."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tapeflow._core import errors, nest
from tapeflow._core.shapes import TensorShape
from tapeflow._core.specs import NoneTensorSpec, TensorSpec
from tapeflow._core.state import executing_on
from tapeflow._core.tensor import Array, wrap
from tapeflow._data.chunks import Chunk, Row, of_columns, stack
from tapeflow._data.structure import Structure


def batched(structure: Structure, size: int | None, where: str) -> Structure:
    def stacked(spec: Any) -> Any:
        if isinstance(spec, TensorSpec):
            return TensorSpec(TensorShape([size]).concatenate(spec.shape), spec.dtype)
        return spec if isinstance(spec, NoneTensorSpec) else _batchable(spec, where)._batch(size)

    return structure.with_leaves(list(map(stacked, structure.leaves)))


def unbatched(structure: Structure, where: str) -> Structure:
    def sliced(spec: Any) -> Any:
        if isinstance(spec, TensorSpec):
            return TensorSpec(spec.shape[1:], spec.dtype)
        return spec if isinstance(spec, NoneTensorSpec) else _batchable(spec, where)._unbatch()

    if any(isinstance(x, TensorSpec) and x.shape.rank == 0 for x in structure.leaves):
        raise ValueError(f"{where}: a scalar has no axis to slice, in {structure.spec}.")
    if len(lengths := known_lengths(structure)) > 1:
        raise ValueError(
            f"{where}: all tensors must have the same first dimension, but the dimensions "
            f"{' and '.join(map(str, sorted(lengths)))} are not compatible."
        )
    return structure.with_leaves(list(map(sliced, structure.leaves)))


def known_lengths(structure: Structure) -> set[int]:
    shapes = (getattr(spec, "shape", TensorShape(None)) for spec in structure.leaves)
    return {size for shape in shapes if shape.rank and (size := shape[0]) is not None}


def _batchable(spec: Any, where: str) -> Any:
    if not hasattr(spec, "_batch"):
        raise TypeError(f"{where}: values of {spec} have no batched form.")
    return spec


def _arrays(value: Any) -> list[Array]:
    return [tensor._array for tensor in nest.flatten(value, expand_composites=True)]


def _is_plain(spec: Any) -> bool:
    """Says whether a batch of such values is the stack of their components."""
    return not hasattr(spec, "_stack")


def stacks_plainly(structure: Structure) -> bool:
    return all(map(_is_plain, structure.leaves))


def joined(pieces: Sequence[Chunk]) -> Row:
    """Returns the elements of some chunks as one batch of tensors."""
    stacks = [piece.columns for piece in pieces if piece.columns is not None]
    are_alike = (len({part.shape[1:] for part in parts}) == 1 for parts in zip(*stacks))
    if len(stacks) == len(pieces) and all(are_alike):
        return tuple(map(np.concatenate, zip(*stacks)))
    rows = [row for piece in pieces for row in piece.rows]
    return tuple(_stacked(arrays, place) for place, arrays in enumerate(zip(*rows)))


def _stacked(arrays: Sequence[Array], component: int) -> Array:
    shape = arrays[0].shape
    for index, array in enumerate(arrays):
        if array.shape != shape:
            raise errors.invalid(
                f"Cannot batch tensors with different shapes in component {component}: the first "
                f"element has shape {list(shape)} and element {index} has {list(array.shape)}. "
                "Use padded_batch or ragged_batch."
            )
    return stack(arrays)


def joined_composites(structure: Structure, pieces: Sequence[Chunk]) -> Row:
    rows = [row for piece in pieces for row in piece.rows]
    tensors = [list(map(wrap, row, structure.dtypes)) for row in rows]
    arrays: list[Array] = []
    for place, (spec, span) in enumerate(zip(structure.leaves, structure.spans)):
        if _is_plain(spec):
            arrays += (_stacked(parts, place) for parts in zip(*(row[span] for row in rows)))
        else:
            arrays += _arrays(spec._stack(list(map(structure.leaf_packers[place], tensors))))
    return tuple(arrays)


def common_length(arrays: Sequence[Any]) -> int:
    if any(isinstance(array, np.ndarray) and array.ndim == 0 for array in arrays):
        raise errors.invalid("A scalar cannot be sliced into a dataset's elements.")
    if len(lengths := set(map(len, arrays))) > 1:
        raise errors.invalid(
            f"To be sliced, all tensors must have the same first dimension, not {sorted(lengths)}."
        )
    return lengths.pop() if lengths else 0


def unstacked(whole: Structure, row: Row) -> Chunk:
    """Returns the elements in a batch whose structure is `whole`."""
    if stacks_plainly(whole):
        return of_columns(*row) if common_length(row) else Chunk(0, ())
    tensors = list(map(wrap, row, whole.dtypes))
    leaves = []  # the part of each row that belongs to each leaf
    with executing_on(None):
        for spec, span, pack in zip(whole.leaves, whole.spans, whole.leaf_packers):
            if not _is_plain(spec):
                leaves.append(list(map(_arrays, spec._unstack(pack(tensors)))))
            elif arrays := row[span]:
                leaves.append(Chunk(common_length(arrays), None, arrays).rows)  # type: ignore[arg-type]
    rows = [tuple(array for part in parts for array in part) for parts in zip(*leaves)]
    return Chunk(common_length(leaves), rows)
