"""`tf.map_fn` where rows or results are ragged or sparse."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapeflow._core import dtypes, nest
from tapeflow._core.composite import TypeSpec
from tapeflow._core.conversion import as_tensor
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Tensor
from tapeflow._library.ragged import RaggedTensor, RaggedTensorSpec
from tapeflow._library.ragged.layout import row_count
from tapeflow._library.ragged.partition import Partition, require
from tapeflow._library.ragged.tensor import nested
from tapeflow._library.sparse import SparseTensor, SparseTensorSpec, layout
from tapeflow._library.tensor_arrays import TensorArray, repeated
from tapeflow._ops import arithmetic, casting, joining, reductions


def _count(x: Any) -> Any:
    if isinstance(x, SparseTensor):
        return casting.cast(x.dense_shape[0], dtypes.int32)
    return row_count(x, dtypes.int32)


def _row(x: Any, index: Tensor) -> Any:
    if not isinstance(x, SparseTensor):
        return x[index]
    row = layout.retain(x, x.indices[:, 0] == casting.cast(index, dtypes.int64))
    return SparseTensor(row.indices[:, 1:], row.values, x.dense_shape[1:])


def _row_spec(x: Any) -> Any:
    return x.dtype if isinstance(x, Tensor) else x._type_spec._unbatch()


def _piece_dtypes(spec: Any) -> list[dtypes.DType]:
    if isinstance(spec, SparseTensorSpec):
        return [spec.dtype, *[dtypes.int64] * 3]
    if isinstance(spec, RaggedTensorSpec):
        return [spec.dtype, *[spec.row_splits_dtype] * (spec.ragged_rank + 1)]
    return [spec.dtype]


def _pieces(spec: Any, value: Any) -> list[Tensor]:
    """Returns tensors that, concatenated with those of the other rows, describe the result."""
    if isinstance(spec, TensorSpec):
        return [as_tensor(value, spec.dtype)[None]]
    if not isinstance(value, (RaggedTensor, SparseTensor)):
        value = as_tensor(value, spec.dtype)
    if not spec.is_compatible_with(value):
        raise ValueError(f"map_fn: `fn` returned {value!r}, which does not fit {spec}.")
    if isinstance(value, SparseTensor):
        count = row_count(value.values, dtypes.int64)
        return [value.values, count[None], value.indices, value.dense_shape[None]]
    count = row_count(value, spec.row_splits_dtype)[None]
    if isinstance(value, Tensor):
        return [value, count]
    return [value.flat_values, count, *value.nested_row_lengths()]


def _assembled(spec: Any, pieces: list[Tensor]) -> Any:
    values, *rest = pieces
    if isinstance(spec, TensorSpec):
        return values
    if isinstance(spec, RaggedTensorSpec):
        return nested(values, [Partition.from_lengths(lengths) for lengths in rest])
    counts, indices, shapes = rest
    rows = Partition.from_lengths(counts)
    shape = joining.concat(
        [[rows.count()], arithmetic.maximum(reductions.reduce_max(shapes, 0), 0)], 0
    )
    return SparseTensor(joining.concat([rows.ids()[:, None], indices], 1), values, shape)


def _piece_shapes(spec: Any) -> list[Any]:
    """Returns the shapes of the pieces, as far as a spec gives them."""
    if isinstance(spec, SparseTensorSpec):
        return [[None], [1], [None, spec.shape.rank], [1, spec.shape.rank]]
    depth = spec.ragged_rank + 1 if isinstance(spec, RaggedTensorSpec) else 0
    return [[None] + spec.shape[depth:], *[[None]] * depth]


def map_rows(fn: Callable[[Any], Any], elems: Any, signature: Any) -> Any:
    leaves = [
        x if isinstance(x, (RaggedTensor, SparseTensor)) else as_tensor(x)
        for x in nest.flatten(elems)
    ]
    count, *others = map(_count, leaves)
    for other in others:
        require(other == count, "map_fn: the tensors of `elems` differ in length.")
    if signature is None:
        signature = nest.pack_sequence_as(elems, list(map(_row_spec, leaves)))
    specs = [x if isinstance(x, TypeSpec) else TensorSpec(None, x) for x in nest.flatten(signature)]

    def step(index: Tensor, arrays: list[list[TensorArray]]) -> list[list[TensorArray]]:
        result = fn(nest.pack_sequence_as(elems, [_row(x, index) for x in leaves]))
        nest.assert_same_structure(signature, result)
        return [
            [array.write(index, piece) for array, piece in zip(group, _pieces(spec, value))]
            for group, spec, value in zip(arrays, specs, nest.flatten(result))
        ]

    empty = [
        [
            TensorArray(dtype, count, infer_shape=False, element_shape=shape)
            for dtype, shape in zip(_piece_dtypes(spec), _piece_shapes(spec))
        ]
        for spec in specs
    ]
    groups = repeated(count if count._value is None else int(count._value), step, empty)
    results = [_assembled(spec, [x.concat() for x in group]) for spec, group in zip(specs, groups)]
    return nest.pack_sequence_as(signature, results)
