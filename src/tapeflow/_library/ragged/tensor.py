"""`tf.RaggedTensor`: values cut into rows of different lengths."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor, register_tensor_conversion_function
from tapeflow._core.dtypes import DType
from tapeflow._core.overloads import Overloading
from tapeflow._core.shapes import TensorShape
from tapeflow._core.tensor import EagerTensor, Tensor
from tapeflow._library.ragged.factories import Factories
from tapeflow._library.ragged.partition import Partition
from tapeflow._ops import casting, creation, gathering, joining, sizes

if TYPE_CHECKING:
    from tapeflow._library.ragged.spec import RaggedTensorSpec


class RaggedTensor(Factories, Overloading):
    """A tensor whose rows differ in length. Make one with a `from_` method or `tf.ragged.constant`.

    Row `i` is `values[row_splits[i]:row_splits[i + 1]]`, and `values` may be ragged in turn.
    """

    @property
    def values(self) -> Any:
        return self._values

    @property
    def flat_values(self) -> Tensor:
        """The dense tensor at the bottom of all the levels."""
        values = self._values
        return values.flat_values if isinstance(values, RaggedTensor) else values

    @property
    def _partitions(self) -> tuple[Partition, ...]:
        return self._partition, *getattr(self._values, "_partitions", ())

    @property
    def dtype(self) -> DType:
        return self._values.dtype

    @property
    def shape(self) -> TensorShape:
        """The sizes, with None for a ragged dimension."""
        partition = self._partition
        outer = TensorShape([partition.known_count, partition.known_width])
        return outer.concatenate(self._values.shape[1:])

    def get_shape(self) -> TensorShape:
        return self.shape

    @property
    def ragged_rank(self) -> int:
        """How many levels of rows there are, uniform ones included."""
        return len(self._partitions)

    @property
    def row_splits(self) -> Tensor:
        return self._partition.splits

    @property
    def nested_row_splits(self) -> tuple[Tensor, ...]:
        return tuple(partition.splits for partition in self._partitions)

    @property
    def uniform_row_length(self) -> Tensor | None:
        return self._partition.width

    def nrows(self, out_type: Any = None, name: str | None = None) -> Tensor:
        return casting.cast(self._partition.count(), out_type or self._partition.dtype)

    def row_starts(self, name: str | None = None) -> Tensor:
        return self.row_splits[:-1]

    def row_limits(self, name: str | None = None) -> Tensor:
        return self.row_splits[1:]

    def value_rowids(self, name: str | None = None) -> Tensor:
        return self._partition.ids()

    def nested_value_rowids(self, name: str | None = None) -> tuple[Tensor, ...]:
        return tuple(partition.ids() for partition in self._partitions)

    def nested_row_lengths(self, name: str | None = None) -> tuple[Tensor, ...]:
        return tuple(partition.lengths() for partition in self._partitions)

    def row_lengths(self, axis: int = 1, name: str | None = None) -> Any:
        """Returns the length of every row along `axis`, in the shape of the axes before it."""
        axis, values = positive_axis(axis, self.shape.rank), self._values
        if axis < 2:
            return self._partition.lengths() if axis else self.nrows()
        if isinstance(values, RaggedTensor):
            return self.with_values(values.row_lengths(axis - 1))
        shape = sizes.shape(values, self._partition.dtype)
        return self.with_values(creation.fill(shape[: axis - 1], shape[axis - 1]))

    def bounding_shape(self, axis: Any = None, name: Any = None, out_type: Any = None) -> Tensor:
        """Returns the smallest dense shape that holds this, or its sizes at `axis`."""
        outer = [self.nrows(), *(partition.longest() for partition in self._partitions)]
        inner = sizes.shape(self.flat_values, self._partition.dtype)[1:]
        shape = casting.cast(joining.concat([outer, inner], 0), out_type or inner.dtype)
        return shape if axis is None else gathering.gather(shape, axis)

    def with_values(self, new_values: Any) -> RaggedTensor:
        """Returns the same rows of other values."""
        values, partition = as_ragged_or_tensor(new_values), self._partition
        values.shape.with_rank_at_least(1)[:1].assert_is_compatible_with(self._values.shape[:1])
        if isinstance(values, RaggedTensor):
            values = values.with_row_splits_dtype(partition.dtype)
        return RaggedTensor(values, partition)

    def with_flat_values(self, new_values: Any) -> RaggedTensor:
        if isinstance(self._values, RaggedTensor):
            new_values = self._values.with_flat_values(new_values)
        return self.with_values(new_values)

    def with_row_splits_dtype(self, dtype: Any) -> RaggedTensor:
        dtype = dtypes.as_dtype(dtype)
        if dtype not in dtypes.INDICES:
            raise ValueError(f"Row splits must have dtype int32 or int64, not {dtype.name}.")
        if dtype is self._partition.dtype:
            return self
        return nested(self.flat_values, [part.astype(dtype) for part in self._partitions])

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Any:
        """Returns this with the axes from `outer_axis` to `inner_axis` flattened into one."""
        from tapeflow._library.ragged import layout

        outer, inner = (positive_axis(axis, self.shape.rank) for axis in (outer_axis, inner_axis))
        if outer > inner:
            raise ValueError(f"merge_dims: `outer_axis`, {outer}, is past `inner_axis`, {inner}.")
        return layout.merged(self, outer, inner)

    def to_tensor(self, default_value: Any = None, name: Any = None, shape: Any = None) -> Tensor:
        """Returns the rows padded with `default_value`, to `shape` where that gives a size."""
        from tapeflow._library.ragged import conversions

        return conversions.to_tensor(self, default_value, shape)

    def to_sparse(self, name: str | None = None) -> Any:
        from tapeflow._library.ragged import conversions

        return conversions.to_sparse(self)

    def _rows(self, values: Any) -> list[Any]:
        splits = self.row_splits.numpy().tolist()  # type: ignore[attr-defined]
        return [values[start:stop] for start, stop in itertools.pairwise(splits)]

    def _is_eager(self) -> bool:
        parts = self.flat_values, *self.nested_row_splits
        return all(isinstance(part, EagerTensor) for part in parts)

    def _require_eager(self, method: str) -> None:
        if not self._is_eager():
            raise ValueError(f"RaggedTensor.{method}() needs values, which a trace does not have.")

    def to_list(self) -> list[Any]:
        """Returns the rows as nested Python lists."""
        self._require_eager("to_list")
        values = self._values
        is_ragged = isinstance(values, RaggedTensor)
        return self._rows(values.to_list() if is_ragged else values.numpy().tolist())

    def numpy(self) -> Any:
        """Returns an array: of objects, one a row, wherever the rows differ in length."""
        self._require_eager("numpy")
        values = self._values.numpy()
        rows = self._rows(values)
        if len(set(map(len, rows))) > 1:
            return np.fromiter(rows, object, len(rows))
        return values.reshape(len(rows), len(rows[0]) if rows else 0, *values.shape[1:])

    def __repr__(self) -> str:
        if not self._is_eager():
            return f"tf.RaggedTensor(values={self._values}, row_splits={self.row_splits})"
        rows = self.numpy()
        with np.printoptions(formatter={"all": _text}):
            return f"<tf.RaggedTensor {_text(rows)}>"

    def __getitem__(self, key: Any) -> Any:
        from tapeflow._library.ragged import subscripts

        return subscripts.getitem(self, key)

    def __iter__(self) -> Iterator[Any]:
        count = self._partition.known_count
        if count is None:
            raise TypeError("The number of rows is not known while tracing. Use `nrows()`.")
        return (self[index] for index in range(count))

    def _staged_iteration(self) -> Any:
        from tapeflow._function.autograph.iteration import Counted

        return Counted(0, self.nrows(dtypes.int32), self.__getitem__)

    def __bool__(self) -> bool:
        raise TypeError("A RaggedTensor has no truth value. Use tf.reduce_any or tf.reduce_all.")

    def __eq__(self, other: object) -> Any:
        return self._compared(operator.eq, other, unrelated=False)

    def __ne__(self, other: object) -> Any:
        return self._compared(operator.ne, other, unrelated=True)

    def _compared(self, compare: Callable[..., Any], other: Any, unrelated: bool) -> Any:
        """Compares elements. Shapes that do not broadcast are simply unequal."""
        try:
            return self._elementwise(compare.__name__, compare, [self, other])
        except (errors.InvalidArgumentError, ValueError):
            return unrelated

    __hash__ = None  # type: ignore[assignment]

    def _shape_invariant_to_type_spec(self, shape: Any) -> RaggedTensorSpec:
        from tapeflow._library.ragged.spec import RaggedTensorSpec

        return RaggedTensorSpec(shape, self.dtype, self.ragged_rank, self._partition.dtype)

    @staticmethod
    def _overload(name: str) -> Any:
        from tapeflow._library.ragged import overloads

        return overloads.VERSIONS.get(name, NotImplemented)

    @staticmethod
    def _elementwise(name: str, function: Callable[..., Any], operands: list[Any]) -> Any:
        from tapeflow._library.ragged import broadcasting

        return broadcasting.apply(name, function, operands)


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(value, separator=", ") if value.size else repr(value.tolist())
    return str(value)


def _operator(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    function = getattr(operator, f"__{name}__")

    def method(*operands: Any) -> Any:
        return RaggedTensor._elementwise(name, function, list(operands[:: -1 if reflected else 1]))

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    setattr(RaggedTensor, f"__{_name}__", _operator(_name))
    setattr(RaggedTensor, f"__r{_name}__", _operator(_name, reflected=True))
for _name in ("lt", "le", "gt", "ge", "neg", "abs", "invert"):
    setattr(RaggedTensor, f"__{_name}__", _operator(_name))


def _refuse_conversion(value: RaggedTensor, **_: Any) -> Tensor:
    raise ValueError(
        f"A RaggedTensor (here of shape {value.shape}) is not a dense tensor. "
        "Use its `to_tensor()`, or `tf.ragged.map_flat_values`."
    )


register_tensor_conversion_function(RaggedTensor, _refuse_conversion)


def nested(values: Any, partitions: Sequence[Partition]) -> Any:
    """Returns `values` cut by each of the partitions, of which the first is the outermost."""
    for partition in reversed(partitions):
        values = RaggedTensor(values, partition)
    return values


def as_ragged_or_tensor(value: Any, hint: DType | None = None) -> Any:
    return value if isinstance(value, RaggedTensor) else as_tensor(value, hint)


def positive_axis(axis: Any, rank: int | None) -> int:
    """Returns an axis that must be known while tracing, counted from the front."""
    if isinstance(axis, Tensor):
        if axis._value is None:
            raise ValueError("The axis of a ragged tensor must be known while tracing.")
        axis = axis._value
    axis = operator.index(axis)
    if axis < 0 if rank is None else not -rank <= axis < rank:
        raise ValueError(f"Axis {axis} is out of range for a ragged tensor of rank {rank}.")
    return axis if rank is None else axis % rank
