"""The ops that parse `tf.train.Example`.

What needs protobuf is imported when a kernel first runs.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence, Sized
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.dispatch import type_error
from tapeflow._core.dtypes import INDICES, TypeSet
from tapeflow._core.op import op
from tapeflow._core.schema import DTypes, Shapes
from tapeflow._core.tensor import Array, Dims, Tensor

FEATURE_TYPES = TypeSet(dtypes.float32, dtypes.int64, dtypes.string)

_OUTPUTS = """sparse_indices: {0}*int64, sparse_values: *sparse_types, sparse_shapes: {0}*int64,
    dense_values: *Tdense"""


def check_lengths(op_name: str, **lists: Sized | int) -> None:
    """Requires lists that describe the same features to be equally long."""
    lengths = [x if isinstance(x, int) else len(x) for x in lists.values()]
    if min(lengths) != max(lengths):
        raise errors.invalid(f"{op_name}: {list(lists)} must be equally long, not {lengths}.")


def check_types(op_name: str, types: Sequence[Any]) -> None:
    for dtype in types:
        if dtype not in FEATURE_TYPES:
            raise type_error(f"{op_name}: a feature is float32, int64 or string, not {dtype.name}.")


def batch_dims(op_name: str, serialized: Dims) -> Dims:
    if serialized is not None and len(serialized) > 1:
        raise errors.invalid(
            f"{op_name}: `serialized` must be a scalar or a vector, but has shape {serialized}."
        )
    return serialized


def check_dense(op_name: str, shapes: Shapes, defaults: Sequence[Any]) -> None:
    """Checks shapes against their defaults, which are arrays or tensors."""
    check_lengths(op_name, dense_shapes=shapes, dense_defaults=defaults)
    for shape, default in zip(shapes, defaults):
        dims, given = shape._dims, getattr(default, "_dims", None) or default.shape
        if dims is None or None in dims[1:]:
            raise errors.invalid(f"{op_name}: only the first size of {shape} may be unknown.")
        if isinstance(default, Tensor) and not default.shape.is_fully_defined():
            continue
        given = tuple(given)
        if dims[:1] == (None,):
            if set(given) - {1}:
                raise errors.invalid(f"{op_name}: padding is one value, not of shape {given}.")
        elif given != dims and 0 not in given:
            raise errors.invalid(f"{op_name}: a feature of shape {dims} has a default of {given}.")


def output_shapes(batch: Dims, sparse: int, dense: Shapes, steps: int = 0) -> list[Dims]:
    """Returns the shapes of the sparse and dense outputs, which may have an axis of steps."""
    rank = None if batch is None else len(batch) + 1 + steps
    found: list[Dims] = [(None, rank)] * sparse + [(None,)] * sparse + [(rank,)] * sparse
    return found + [None if batch is None else (*batch, *[None] * steps, *x) for x in dense]


def splits_shape(batch: Dims) -> Dims:
    return (batch[0] + 1 if batch and batch[0] is not None else None,)


@contextlib.contextmanager
def naming_examples(op_name: str, serialized: Array, names: Array) -> Iterator[None]:
    """Has the error for a bad example say which it was."""
    from tapeflow._protos.example_columns import BadExampleError

    if names.size not in (0, serialized.size):
        raise errors.invalid(f"{op_name}: {serialized.size} examples have {names.size} names.")
    try:
        yield
    except BadExampleError as error:
        label = repr(names.flat[error.index]) if names.size else error.index
        place = f"in example {label}, " if serialized.ndim or names.size else "in the example, "
        raise errors.invalid(f"{op_name}: {place}{error.problem}.") from None


class Request:
    """The features that an op is to find in each example."""

    def __init__(
        self,
        op_name: str,
        keys: Sequence[list[bytes]],
        sparse_types: DTypes,
        dense_defaults: list[Array],
        dense_shapes: Shapes,
        ragged_types: DTypes = (),
    ) -> None:
        sparse_keys, self._dense_keys, ragged_keys = keys
        check_lengths(op_name, sparse_keys=sparse_keys, sparse_types=sparse_types)
        check_lengths(op_name, dense_keys=self._dense_keys, dense_shapes=dense_shapes)
        check_lengths(op_name, ragged_keys=ragged_keys, ragged_value_types=ragged_types)
        check_dense(op_name, dense_shapes, dense_defaults)
        types = [*sparse_types, *(dtypes.BY_NUMPY[x.dtype] for x in dense_defaults), *ragged_types]
        check_types(op_name, types)
        self.wanted = list(zip(sparse_keys + self._dense_keys + ragged_keys, types))
        self._sparse, self._defaults, self._shapes = len(sparse_keys), dense_defaults, dense_shapes

    def outputs(self, columns: list[Any], is_batch: bool) -> list[Array]:
        """Lays out a column for each of `wanted`, in the order of the ops' outputs."""
        from tapeflow._protos import example_layouts as layouts

        sparse = [layouts.sparse(column, is_batch) for column in columns[: self._sparse]]
        described = (self._dense_keys, self._shapes, self._defaults)
        dense = list(map(layouts.dense, columns[self._sparse :], *described))
        ragged = columns[len(sparse) + len(dense) :]
        return [
            *(part for parts in zip(*sparse) for part in parts),
            *(dense if is_batch else (rows[0, ...] for rows in dense)),
            *(column.values for column in ragged),
            *(layouts.splits(column.counts) for column in ragged),
        ]


def _parse(op_name: str, serialized: Array, names: Array, *features: Any) -> list[Array]:
    from tapeflow._protos.example_columns import read_examples

    is_batch, request = bool(batch_dims(op_name, serialized.shape)), Request(op_name, *features)
    with naming_examples(op_name, serialized, names):
        return request.outputs(read_examples(serialized.ravel().tolist(), request.wanted), is_batch)


@op(
    f"""ParseExampleV2(serialized: string, names: string, sparse_keys: string, dense_keys: string,
    ragged_keys: string, dense_defaults: *Tdense) -> {_OUTPUTS.format("num_sparse")},
    ragged_values: *ragged_value_types, ragged_row_splits: *ragged_split_types""",
    Tdense=FEATURE_TYPES,
    sparse_types=FEATURE_TYPES,
    ragged_value_types=FEATURE_TYPES,
    ragged_split_types=INDICES,
    differentiable=False,
)
def parse_example_op(
    serialized: Array,
    names: Array,
    sparse_keys: Array,
    dense_keys: Array,
    ragged_keys: Array,
    dense_defaults: list[Array],
    *,
    num_sparse: int,
    sparse_types: DTypes,
    ragged_value_types: DTypes,
    ragged_split_types: DTypes,
    dense_shapes: Shapes,
) -> list[Array]:
    name = "ParseExampleV2"
    check_lengths(name, num_sparse=num_sparse, sparse_types=sparse_types)
    check_lengths(
        name, ragged_value_types=ragged_value_types, ragged_split_types=ragged_split_types
    )
    keys = [each.ravel().tolist() for each in (sparse_keys, dense_keys, ragged_keys)]
    features = (keys, sparse_types, dense_defaults, dense_shapes, ragged_value_types)
    return _parse(name, serialized, names, *features)


@parse_example_op.shape
def _parse_example_shape(serialized: Tensor, *inputs: Any, **attrs: Any) -> list[Dims]:
    name, ragged = "ParseExampleV2", len(attrs["ragged_value_types"])
    batch = batch_dims(name, serialized._dims)
    check_dense(name, attrs["dense_shapes"], inputs[-1])
    check_types(name, [*attrs["sparse_types"], *(default.dtype for default in inputs[-1])])
    shapes = output_shapes(batch, attrs["num_sparse"], attrs["dense_shapes"])
    return shapes + [(None,)] * ragged + [splits_shape(batch)] * ragged


@op(
    f"""ParseExample(serialized: string, names: string, sparse_keys: Nsparse*string,
    dense_keys: Ndense*string, dense_defaults: *Tdense) -> {_OUTPUTS.format("Nsparse")}""",
    Tdense=FEATURE_TYPES,
    sparse_types=FEATURE_TYPES,
    list_lengths=lambda attrs: [len(attrs["sparse_types"]), *[len(attrs["dense_shapes"])] * 2],
    differentiable=False,
    check_eagerly=True,
)
def parse_example_v1_op(
    serialized: Array,
    names: Array,
    sparse_keys: list[Array],
    dense_keys: list[Array],
    dense_defaults: list[Array],
    *,
    sparse_types: DTypes,
    dense_shapes: Shapes,
) -> list[Array]:
    keys = [[key.item() for key in each] for each in (sparse_keys, dense_keys, ())]
    features = (keys, sparse_types, dense_defaults, dense_shapes)
    return _parse("ParseExample", serialized, names, *features)


@parse_example_v1_op.shape
def _parse_example_v1_shape(
    serialized: Tensor, *inputs: Any, sparse_types: DTypes, dense_shapes: Shapes
) -> list[Dims]:
    if serialized.ndim not in (None, 1):
        raise errors.invalid(
            f"ParseExample: `serialized` must be a vector, but has shape {serialized.shape}."
        )
    return output_shapes(serialized._dims or (None,), len(sparse_types), dense_shapes)


@op(
    f"""ParseSingleExample(serialized: string, dense_defaults: *Tdense)
    -> {_OUTPUTS.format("num_sparse")}""",
    Tdense=FEATURE_TYPES,
    sparse_types=FEATURE_TYPES,
    differentiable=False,
    check_eagerly=True,
)
def parse_single_example_op(
    serialized: Array,
    dense_defaults: list[Array],
    *,
    num_sparse: int,
    sparse_keys: tuple[str, ...],
    dense_keys: tuple[str, ...],
    sparse_types: DTypes,
    dense_shapes: Shapes,
) -> list[Array]:
    keys = [[key.encode() for key in each] for each in (sparse_keys, dense_keys, ())]
    features = (keys, sparse_types, dense_defaults, dense_shapes)
    return _parse("ParseSingleExample", serialized, np.empty(0, object), *features)


@parse_single_example_op.shape
def _parse_single_example_shape(
    serialized: Tensor, dense_defaults: list[Tensor], **attrs: Any
) -> list[Dims]:
    name = "ParseSingleExample"
    if serialized.ndim:
        raise errors.invalid(f"{name}: `serialized` must be a scalar, not of {serialized.shape}.")
    check_lengths(name, num_sparse=attrs["num_sparse"], sparse_types=attrs["sparse_types"])
    check_dense(name, attrs["dense_shapes"], dense_defaults)
    return output_shapes((), attrs["num_sparse"], attrs["dense_shapes"])
