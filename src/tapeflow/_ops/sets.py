"""Operations on the sets that lie along the last axis of dense and sparse tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import SIGNED
from tapeflow._core.op import Op, op
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import sequences

MEMBERS = SIGNED | dtypes.uint8 | dtypes.uint16 | dtypes.string

_OPERATIONS: dict[str, Callable[[set[Any], set[Any]], set[Any]]] = {
    "a-b": set.difference,
    "b-a": lambda a, b: b - a,
    "intersection": set.intersection,
    "union": set.union,
}


def _read(name: str, parts: tuple[Array, ...], validate: bool) -> tuple[Any, list[int]]:
    """Returns the rows of one dense array, or of a sparse tensor's parts, and their shape."""
    if len(parts) == 3:
        return sequences.from_sparse(name, *parts, check_order=validate), parts[2].tolist()[:-1]
    if parts[0].ndim < 2:
        raise errors.invalid(
            f"{name}: needs a rank of at least 2, but a shape is {list(parts[0].shape)}."
        )
    return sequences.from_dense(parts[0]), list(parts[0].shape[:-1])


def _parts(name: str, is_sparse: bool) -> str:
    sparse = f"{name}_indices: int64, {name}_values: T, {name}_shape: int64"
    return sparse if is_sparse else f"{name}: T"


def _set_op(name: str, first_is_sparse: bool, second_is_sparse: bool) -> Op:
    count = 3 if first_is_sparse else 1

    @op(
        f"{name}({_parts('set1', first_is_sparse)}, {_parts('set2', second_is_sparse)})"
        f" -> {_parts('result', True)}",
        T=MEMBERS,
        differentiable=False,
    )
    def combine(*parts: Array, set_operation: str, validate_indices: bool = True) -> Any:
        operation = _OPERATIONS.get(set_operation.lower())
        if operation is None:
            raise errors.invalid(
                f"{name}: `set_operation` must be one of {[*_OPERATIONS]}, not {set_operation!r}."
            )
        a, shape = _read(name, parts[:count], validate_indices)
        b, other_shape = _read(name, parts[count:], validate_indices)
        if shape != other_shape:
            raise errors.invalid(
                f"{name}: the shapes must agree but for the last axis; they start with {shape} "
                f"and {other_shape}."
            )
        keys = sorted(a.keys() | b.keys())
        rows = [sorted(operation(set(a.get(key, ())), set(b.get(key, ())))) for key in keys]
        places, values, (_, width) = sequences.to_sparse(rows, parts[count // 2].dtype)
        leading = np.array(keys, np.int64).reshape(-1, len(shape))[places[:, 0]]
        return np.column_stack([leading, places[:, 1]]), values, [*shape, width]

    @combine.shape
    def shape(*parts: Tensor, **_: Any) -> list[Dims]:
        first = parts[2].shape.num_elements() if first_is_sparse else parts[0].ndim
        second = parts[-1].shape.num_elements() if second_is_sparse else parts[-1].ndim
        return sequences.sparse_dims(first or second)

    return combine


dense_op = _set_op("DenseToDenseSetOperation", False, False)
mixed_op = _set_op("DenseToSparseSetOperation", False, True)
sparse_op = _set_op("SparseToSparseSetOperation", True, True)


@op(f"SetSize({_parts('set', True)}) -> size: int32", T=MEMBERS, differentiable=False)
def size_op(*parts: Array, validate_indices: bool = True) -> Array:
    rows, shape = _read("SetSize", parts, validate_indices)
    sizes = np.zeros(shape, np.int32)
    for key, row in rows.items():
        sizes[key] = len(set(row))
    return sizes


@size_op.shape
def _size_shape(set_indices: Tensor, set_values: Tensor, set_shape: Tensor, **_: Any) -> Dims:
    rank = set_shape.shape.num_elements()
    return None if rank is None else (None,) * (rank - 1)
