"""The functions of `tf.sparse` that make sparse tensors and move their entries."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor, convert_to_tensor
from tapeflow._core.static import known_ints, known_sizes
from tapeflow._core.tensor import Tensor
from tapeflow._library import ordering
from tapeflow._library.ragged.partition import require
from tapeflow._library.sparse.tensor import SparseTensor, as_sparse, shaped
from tapeflow._ops import (
    arithmetic,
    casting,
    comparisons,
    creation,
    gathering,
    joining,
    masking,
    reductions,
    reshaping,
    sizes,
    sparse,
)
from tapeflow._ops.indexed_slices import IndexedSlices


def _int64(value: Any) -> Tensor:
    return casting.cast(as_tensor(value, dtypes.int64), dtypes.int64)


def to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: Any = None
) -> Tensor:
    """Returns the dense tensor, with `default_value` (or zero) where there is no entry.

    With `validate_indices`, the indices must be distinct and in row-major order.
    """
    x = as_sparse("to_dense", sp_input)
    default = creation.zeros((), x.dtype) if default_value is None else default_value
    dense = sparse.to_dense_op(
        x.indices, x.dense_shape, x.values, default, validate_indices=validate_indices
    )
    dense.set_shape(x.shape)
    return dense


def from_dense(tensor: Any, name: str | None = None) -> SparseTensor:
    """Returns the elements that are not zero, False or the empty string."""
    x = as_tensor(tensor)
    indices = masking.where_op(comparisons.not_equal(x, creation.zeros((), x.dtype)))
    return SparseTensor(indices, gathering.gather_nd(x, indices), sizes.shape(x, dtypes.int64))


def eye(
    num_rows: Any, num_columns: Any = None, dtype: Any = dtypes.float32, name: Any = None
) -> SparseTensor:
    """Returns a matrix with ones on its diagonal."""
    shape = [_int64(num_rows), _int64(num_rows if num_columns is None else num_columns)]
    diagonal = creation.range(arithmetic.minimum(shape[0], shape[1]))
    return SparseTensor(
        joining.stack([diagonal] * 2, 1), creation.ones_like(diagonal, dtype), shape
    )


def reorder(sp_input: Any, name: str | None = None) -> SparseTensor:
    """Returns the same tensor with its entries in row-major order."""
    x = as_sparse("reorder", sp_input)
    indices, values = sparse.reorder_op(*x._parts)
    return shaped(SparseTensor(indices, values, x.dense_shape), x.shape)


def reshape(sp_input: Any, shape: Any, name: str | None = None) -> SparseTensor:
    """Returns the same entries in another shape, of which one size may be left as -1."""
    x, shape = as_sparse("reshape", sp_input), _int64(shape)
    indices, dense_shape = sparse.reshape_op(x.indices, x.dense_shape, shape)
    known: Any = known_sizes("reshape", "shape", shape)
    if known is not None and None not in known and x.shape.is_fully_defined():
        try:
            known = sparse.resolved(x.shape._dims, known)  # type: ignore[arg-type]
        except errors.InvalidArgumentError as error:
            raise ValueError(error.message) from None
    known = known and [None if size == -1 else size for size in known]
    return shaped(SparseTensor(indices, x.values, dense_shape), known)


def expand_dims(sp_input: Any, axis: Any = None, name: str | None = None) -> SparseTensor:
    """Inserts an axis of size one, by default at the end."""
    x, axis = as_sparse("expand_dims", sp_input), as_tensor(-1 if axis is None else axis)
    rank = sizes.size(x.dense_shape, axis.dtype)
    require((axis >= -rank - 1) & (axis <= rank), "expand_dims: `axis` is out of range.")
    at = axis % (rank + 1)
    zeros = creation.zeros([sizes.dims(x.indices)[0], 1], dtypes.int64)
    indices = joining.concat([x.indices[:, :at], zeros, x.indices[:, at:]], 1)
    shape = joining.concat([x.dense_shape[:at], [1], x.dense_shape[at:]], 0)
    result = SparseTensor(indices, x.values, shape)
    if at._value is not None and x.shape.rank is not None:
        result.set_shape(x.shape[: int(at._value)] + [1] + x.shape[int(at._value) :])
    return result


def transpose(sp_input: Any, perm: Any = None, name: str | None = None) -> SparseTensor:
    """Permutes the axes, which by default reverses them."""
    x = as_sparse("transpose", sp_input)
    axes = creation.range(sizes.size(x.dense_shape))
    perm = axes[::-1] if perm is None else casting.cast(perm, dtypes.int32)
    require(ordering.sort(perm) == axes, "transpose: `perm` must name each axis once.")
    indices, shape = (
        gathering.gather(x.indices, perm, axis=1),
        gathering.gather(x.dense_shape, perm),
    )
    order = known_ints(perm)
    return reorder(
        shaped(SparseTensor(indices, x.values, shape), order and [x.shape[i] for i in order])
    )


def concat(
    axis: int, sp_inputs: Any, expand_nonconcat_dims: bool = False, name: str | None = None
) -> SparseTensor:
    """Joins tensors along `axis`. With `expand_nonconcat_dims` their other sizes may differ."""
    if not isinstance(sp_inputs, (list, tuple)):
        raise TypeError("concat: `sp_inputs` must be a list of SparseTensors.")
    items = [as_sparse("concat", x) for x in sp_inputs]
    indices, values, shapes = zip(*(x._parts for x in items))
    if expand_nonconcat_dims:
        rank = sizes.size(shapes[0])
        is_joined, largest = creation.range(rank) == axis % rank, reductions.reduce_max(shapes, 0)
        shapes = tuple(comparisons.select(is_joined, shape, largest) for shape in shapes)
    result = SparseTensor(*sparse.concat_op(indices, values, shapes, concat_dim=axis))
    if all(x.shape.rank for x in items):
        columns: list[Any] = list(zip(*(x.shape for x in items)))
        known = [None if None in column else max(column) for column in columns]
        known[axis] = None if None in columns[axis] else sum(columns[axis])
        result.set_shape(known)
    return result


def split(
    sp_input: Any = None, num_split: Any = None, axis: Any = None, name: str | None = None
) -> list[SparseTensor]:
    """Cuts a tensor into `num_split` parts along `axis`. The first ones take what is over."""
    if sp_input is None or num_split is None or axis is None:
        raise ValueError("split needs `sp_input`, `num_split` and `axis`.")
    parts = sparse.split_op(_int64(axis), *as_sparse("split", sp_input)._parts, num_split=num_split)
    return [SparseTensor(*parts[index::num_split]) for index in range(num_split)]


def slice(sp_input: Any, start: Any, size: Any, name: str | None = None) -> SparseTensor:
    """Returns the block of `size` at `start`, or as much of it as there is."""
    x = as_sparse("slice", sp_input)
    return SparseTensor(*sparse.slice_op(*x._parts, _int64(start), _int64(size)))


def retain(sp_input: Any, to_retain: Any) -> SparseTensor:
    """Keeps the entries for which the vector `to_retain` is true."""
    x, keep = as_sparse("retain", sp_input), as_tensor(to_retain, dtypes.bool)
    keep.shape.assert_is_compatible_with(x.values.shape.with_rank(1))
    require(sizes.size(keep) == sizes.size(x.values), "retain: each entry needs one flag.")
    chosen = reshaping.reshape(masking.where_op(keep), [-1])
    indices, values = (gathering.gather(part, chosen) for part in (x.indices, x.values))
    return shaped(SparseTensor(indices, values, x.dense_shape), x.shape)


def reset_shape(sp_input: Any, new_shape: Any = None) -> SparseTensor:
    """Returns the same entries in a larger shape, or by default in the smallest that holds them."""
    x = as_sparse("reset_shape", sp_input)
    if new_shape is None:
        shape = arithmetic.maximum(reductions.reduce_max(x.indices, 0), -1) + 1
        return SparseTensor(x.indices, x.values, shape)
    result = SparseTensor(x.indices, x.values, _int64(new_shape))
    problem = f"reset_shape: the new shape, {result.shape}, must not be smaller than {x.shape}."
    fits = result.dense_shape >= x.dense_shape
    if fits._value is not None and not fits._value.all():
        raise ValueError(problem)
    require(fits, problem)
    return result


def fill_empty_rows(sp_input: Any, default_value: Any, name: str | None = None) -> tuple[Any, Any]:
    """Gives each empty row an entry in its first column. Also returns which rows were empty."""
    x = as_sparse("fill_empty_rows", sp_input)
    default = convert_to_tensor(default_value, x.dtype)
    indices, values, was_empty, _ = sparse.fill_empty_rows_op(*x._parts, default)
    return shaped(SparseTensor(indices, values, x.dense_shape), x.shape), was_empty


def to_indicator(sp_input: Any, vocab_size: Any, name: str | None = None) -> Tensor:
    """Replaces the last axis by `vocab_size` flags, which say if a row holds that id."""
    x = as_sparse("to_indicator", sp_input)
    indices = joining.concat([x.indices[:, :-1], _int64(x.values)[:, None]], 1)
    shape = joining.concat([x.dense_shape[:-1], [_int64(vocab_size)]], 0)
    return sparse.to_dense_op(indices, shape, True, False, validate_indices=False)


def mask(a: Any, mask_indices: Any, name: str | None = None) -> IndexedSlices:
    """Returns IndexedSlices without the rows at `mask_indices`."""
    indices = as_tensor(a.indices)
    is_masked = indices[:, None] == as_tensor(mask_indices, indices.dtype)
    keep = ~reductions.reduce_any(is_masked, 1)
    values, indices = (masking.boolean_mask(part, keep) for part in (a.values, indices))
    return IndexedSlices(values, indices, a.dense_shape)
