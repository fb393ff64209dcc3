"""`tf.SparseTensor` and its spec."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.composite import TypeSpec
from tapeflow._core.conversion import (
    as_tensor,
    register_tensor_conversion_function,
)
from tapeflow._core.dtypes import DType, as_dtype
from tapeflow._core.overloads import Overloading
from tapeflow._core.shapes import TensorShape, as_shape
from tapeflow._core.specs import TensorSpec
from tapeflow._core.static import known_sizes
from tapeflow._core.tensor import EagerTensor, Tensor
from tapeflow._ops import gathering, joining


class SparseTensor(Overloading):
    """A tensor of `dense_shape` that holds `values[i]` at `indices[i]`, and zero elsewhere."""

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        self._indices = _as_int64("indices", indices)
        self._values = as_tensor(values)
        self._dense_shape = _as_int64("dense_shape", dense_shape)
        try:
            count, rank = self._indices.shape.with_rank(2)
            self._values.shape.assert_is_compatible_with([count])
            self._dense_shape.shape.assert_is_compatible_with([rank])
        except ValueError:
            raise ValueError(
                "SparseTensor: `indices`, `values` and `dense_shape` must have the shapes "
                f"[count, rank], [count] and [rank], not {self._indices.shape}, "
                f"{self._values.shape} and {self._dense_shape.shape}."
            ) from None
        known = known_sizes("SparseTensor", "dense_shape", self._dense_shape)
        self._shape = TensorShape(known and [None if size == -1 else size for size in known])
        self._shape = self._shape.with_rank(rank)

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> SparseTensor:
        value = as_sparse("from_value", sparse_tensor_value)
        return cls(value.indices, value.values, value.dense_shape)

    @property
    def indices(self) -> Tensor:
        return self._indices

    @property
    def values(self) -> Tensor:
        return self._values

    @property
    def dense_shape(self) -> Tensor:
        return self._dense_shape

    @property
    def _parts(self) -> tuple[Tensor, Tensor, Tensor]:
        return self._indices, self._values, self._dense_shape

    @property
    def dtype(self) -> DType:
        return self._values.dtype

    @property
    def shape(self) -> TensorShape:
        """What is known of `dense_shape` while tracing."""
        return self._shape

    def get_shape(self) -> TensorShape:
        return self._shape

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape."""
        self._shape = self._shape.merge_with(shape)

    def with_values(self, new_values: Any) -> SparseTensor:
        """Returns other values at the same indices."""
        return shaped(SparseTensor(self._indices, new_values, self._dense_shape), self._shape)

    def __repr__(self) -> str:
        return "SparseTensor(indices={}, values={}, dense_shape={})".format(*map(str, self._parts))

    def __mul__(self, other: Any) -> SparseTensor:
        from tapeflow._library.sparse import maths

        return maths.scaled(self, other)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> SparseTensor:
        from tapeflow._library.sparse import maths

        return maths.divided(self, other)

    def _shape_invariant_to_type_spec(self, shape: Any) -> SparseTensorSpec:
        return SparseTensorSpec(shape, self.dtype)

    @staticmethod
    def _overload(name: str) -> Any:
        from tapeflow._library.sparse import overloads

        return overloads.VERSIONS.get(name, NotImplemented)

    @staticmethod
    def _elementwise(name: str, function: Callable[..., Any], operands: list[Any]) -> Any:
        if name not in _ON_VALUES:
            return NotImplemented
        return operands[0].with_values(function(operands[0].values))


# The functions that TensorFlow applies to the stored values alone.
_ON_VALUES = {
    *("abs", "cast", "negative", "sign", "sqrt", "square", "erf", "bessel_i0e", "bessel_i1e"),
    *("sin", "tan", "tanh", "asin", "atan", "asinh", "atanh"),
}


def _as_int64(name: str, value: Any) -> Tensor:
    tensor = as_tensor(value, dtypes.int64)
    if tensor.dtype is not dtypes.int64:
        raise TypeError(f"SparseTensor: `{name}` must be int64, not {tensor.dtype.name}.")
    return tensor


def _refuse_conversion(value: SparseTensor, **_: Any) -> Tensor:
    raise ValueError(
        f"A SparseTensor (here of shape {value.shape}) is not a dense tensor. "
        "Use `tf.sparse.to_dense`, or another function of `tf.sparse`."
    )


register_tensor_conversion_function(SparseTensor, _refuse_conversion)


def as_sparse(caller: str, value: Any) -> SparseTensor:
    if not isinstance(value, SparseTensor):
        raise TypeError(f"{caller}: expected a SparseTensor, not a {type(value).__name__}.")
    return value


def shaped(x: SparseTensor, shape: Any) -> SparseTensor:
    """Returns `x`, having told it what else is known of its shape."""
    x.set_shape(shape)
    return x


class SparseTensorSpec(TypeSpec):
    """The dtype of a sparse tensor and what is known of its dense shape."""

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        self._shape, self._dtype = as_shape(shape), as_dtype(dtype)

    @classmethod
    def from_value(cls, value: SparseTensor) -> SparseTensorSpec:
        return as_sparse("from_value", value)._type_spec

    @property
    def shape(self) -> TensorShape:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def value_type(self) -> type:
        return SparseTensor

    def _serialize(self) -> tuple[Any, ...]:
        return self._shape, self._dtype

    @property
    def _component_specs(self) -> list[TensorSpec]:
        rank = self._shape.rank
        return [
            TensorSpec([None, rank], dtypes.int64),
            TensorSpec([None], self._dtype),
            TensorSpec([rank], dtypes.int64),
        ]

    def _to_components(self, value: SparseTensor) -> list[Tensor]:
        return list(value._parts)

    def _from_components(self, components: Any) -> SparseTensor:
        # A nest's parts may be replaced by anything, such as their shapes, so nothing is checked.
        result = SparseTensor.__new__(SparseTensor)
        result._indices, result._values, result._dense_shape = components
        is_known = isinstance(result._dense_shape, EagerTensor)
        result._shape = TensorShape(components[2]._value.tolist()) if is_known else self._shape
        return result

    def _batch(self, batch_size: int | None) -> SparseTensorSpec:
        """Returns the spec of a batch of these values."""
        return SparseTensorSpec(TensorShape([batch_size]).concatenate(self._shape), self._dtype)

    def _unbatch(self) -> SparseTensorSpec:
        """Returns the spec of one row."""
        if self._shape.rank == 0:
            raise ValueError("A sparse tensor of rank 0 has no rows.")
        return SparseTensorSpec(self._shape[1:], self._dtype)

    def _stack(self, elements: Sequence[SparseTensor]) -> SparseTensor:
        """Returns the batch of some eager values of this spec, as large as the largest of them."""
        indices, values, shapes = zip(*(x._parts for x in elements))
        if len(ranks := set(map(len, shapes))) > 1:
            raise errors.invalid(f"Sparse tensors of ranks {sorted(ranks)} do not make a batch.")
        rows = np.repeat(np.arange(len(elements)), list(map(len, values)))
        return SparseTensor(
            np.column_stack([rows, np.concatenate(indices)]),
            joining.concat(values, 0),
            np.append(len(elements), np.max(shapes, 0)),
        )

    def _unstack(self, value: SparseTensor) -> list[SparseTensor]:
        """Returns the rows of an eager value of this spec."""
        indices, (count, *shape) = np.asarray(value.indices), np.asarray(value.dense_shape)
        if ((indices[:, 0] < 0) | (indices[:, 0] >= count)).any():
            raise errors.invalid(f"A sparse tensor has an index outside its {count} rows.")
        order = np.argsort(indices[:, 0], kind="stable")
        splits = np.searchsorted(indices[order, 0], np.arange(count + 1))
        chosen = (order[start:stop] for start, stop in itertools.pairwise(splits))
        return [
            SparseTensor(indices[row, 1:], gathering.gather(value.values, row), shape)
            for row in chosen
        ]
