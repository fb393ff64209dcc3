"""`tf.TensorArray`: a list of tensors that loops read and write one element at a time."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

from tapeflow._core import dtypes, errors
from tapeflow._core.composite import CompositeTensor, TypeSpec
from tapeflow._core.conversion import as_tensor, convert_to_tensor
from tapeflow._core.dtypes import DType, as_dtype
from tapeflow._core.outline import outline_of
from tapeflow._core.shapes import TensorShape, as_shape
from tapeflow._core.specs import TensorSpec
from tapeflow._core.state import inside_function
from tapeflow._core.tensor import Operand, Tensor
from tapeflow._function.control_flow import while_loop
from tapeflow._ops import casting, checks, creation, joining, lists, reductions, reshaping, sizes


class TensorArray(CompositeTensor):
    """A list of tensors of one dtype, with O(1) reads and writes that gradients flow through.

    Always use the array that a write returns. As in TensorFlow, that is the same object eagerly,
    but a new one in a tf.function.
    """

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Any = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        """Makes an array of `size` elements, which read as zeros until they are written.

        Args:
            dynamic_size: let a write past the end make the array longer.
            clear_after_read: refuse to read an element twice. It is the default, but only eagerly.
            flow: in place of `size`, another array's `flow`, whose elements this one starts with.
            infer_shape: require all elements to have one shape, which is then known statically.
        """
        if handle is not None:
            raise ValueError("TensorArray: `handle` is for TensorFlow 1's arrays. Pass `flow`.")
        if (size is None) == (flow is None):
            raise ValueError("TensorArray: give `size`, which may be 0 with `dynamic_size=True`.")
        self._dtype, self._element_shape = as_dtype(dtype), as_shape(element_shape)
        self._dynamic_size, self._infer_shape = bool(dynamic_size), bool(infer_shape)
        self._clears = clear_after_read is None or clear_after_read
        self._cleared: set[int] = set()
        self._static_size: int | None = None
        if flow is None:
            size = _as_index("TensorArray", "size", size)
            flow = lists.reserve(size, self._dtype)
            if size._value is not None and not dynamic_size:
                self._static_size = int(size._value)
        elif not (isinstance(flow, Tensor) and flow.dtype is dtypes.variant):
            raise TypeError(f"TensorArray: `flow` must be another array's `flow`, not {flow!r}.")
        self._flow: Tensor = flow

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def dynamic_size(self) -> bool:
        return self._dynamic_size

    @property
    def element_shape(self) -> TensorShape:
        """What is known of the shape of every element."""
        return self._element_shape

    @property
    def flow(self) -> Tensor:
        """The variant tensor that holds the elements."""
        return self._flow

    @property
    def handle(self) -> None:
        """None, as for every array of TensorFlow 2."""

    def size(self, name: str | None = None) -> Tensor:
        """Returns the number of elements."""
        known = self._static_size
        return lists.length(self._flow) if known is None else as_tensor(known)

    def read(self, index: Any, name: str | None = None) -> Tensor:
        """Returns the element at `index`."""
        index = _as_index("TensorArray.read", "index", index)
        if (position := _eager_int(index)) is not None:
            self._check_range("read", position)
            if position in self._cleared:
                raise errors.invalid(
                    f"TensorArray.read: index {position} was cleared when it was first read. "
                    "To read it twice, make the array with clear_after_read=False."
                )
            self._require_shape("read")
            if self._clears:
                self._cleared.add(position)
        return self._get(index)

    def write(self, index: Any, value: Any, name: str | None = None) -> TensorArray:
        """Returns the array with `value` at `index`."""
        index = _as_index("TensorArray.write", "index", index)
        value = self._accept("write", value)
        shape = self._merged_shape("write", value.shape)
        if (position := _eager_int(index)) is not None:
            self._check_range("write", position)
            self._cleared.discard(position)
        return self._updated(lists.set_item(self._flow, index, value, self._dynamic_size), shape)

    def stack(self, name: str | None = None) -> Tensor:
        """Returns the elements stacked along a new first axis."""
        if _eager_int(self.size()):
            self._require_shape("stack")
        return self._stacked(self._flow, self._static_size)

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        """Returns the elements at a vector of indices, stacked."""
        indices = _as_vector("gather", "indices", indices)
        count = sizes.dims(indices)[0]
        chosen = repeated(
            count,
            lambda i, flow: lists.set_item(flow, i, self._get(indices[i])),
            lists.reserve(as_tensor(count), self._dtype),
        )
        return self._stacked(chosen, indices.shape[0])

    def concat(self, name: str | None = None) -> Tensor:
        """Returns the elements joined along their first axis, in which alone they may differ."""
        shape = self._element_shape
        if shape.rank == 0:
            raise errors.invalid("TensorArray.concat: the elements are scalars. Use `stack`.")
        if shape.is_fully_defined():
            return reshaping.reshape(self.stack(), [self.size() * shape[0], *shape[1:]])
        # Without the other sizes there is no empty start, and the first element must serve.
        has_start = shape[1:].is_fully_defined()
        empty = creation.zeros([0, *shape[1:]] if has_start else [0], self.dtype)
        if (count := _eager_int(self.size())) is not None:
            return joining.concat([self._get(as_tensor(i)) for i in range(count)] or [empty], 0)
        joined_shape = shape if shape.rank is None else TensorShape([None, *shape[1:]])
        _, joined = while_loop(
            lambda i, _: i < self.size(),
            lambda i, joined: (i + 1, joining.concat([joined, self._get(i)], 0)),
            (as_tensor(0), empty) if has_start else (as_tensor(1), self._get(as_tensor(0))),
            shape_invariants=(TensorShape([]), joined_shape),
        )
        return joined

    def unstack(self, value: Any, name: str | None = None) -> TensorArray:
        """Returns the array whose elements are the rows of `value`."""
        value = self._accept("unstack", value, has_rows=True)
        shape = self._merged_shape("unstack", value.shape[1:])
        count, size = value.shape[0], self._static_size
        if count is not None and size is not None and count > size:
            raise ValueError(
                f"TensorArray.unstack: `value` has {count} rows, but the array's size is {size}. "
                "Make it longer, or use dynamic_size=True."
            )
        return self._replaced(lists.from_tensor(value), shape, count)

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> TensorArray:
        """Returns the array with each row of `value` written at its index in `indices`."""
        indices = _as_vector("scatter", "indices", indices)
        value = self._accept("scatter", value, has_rows=True)
        count = sizes.dims(indices)[0]
        require_equal(
            count, row_count(value), "TensorArray.scatter: `indices` and `value` differ in length:"
        )
        rows = TensorArray(self._dtype, count, clear_after_read=False).unstack(value)
        start = self._updated(self._flow, self._merged_shape("scatter", value.shape[1:]))
        written = repeated(count, lambda i, array: array.write(indices[i], rows.read(i)), start)
        return self._updated(written._flow, written._element_shape)

    def split(self, value: Any, lengths: Any, name: str | None = None) -> TensorArray:
        """Returns the array whose elements are consecutive runs of the rows of `value`."""
        value = self._accept("split", value, has_rows=True)
        lengths = _as_vector("split", "lengths", lengths)
        count, total = sizes.dims(lengths)[0], reductions.reduce_sum(lengths)
        require_equal(
            total, row_count(value), "TensorArray.split: `lengths` must sum to the number of rows:"
        )
        if not self._dynamic_size and not inside_function():
            require_equal(
                count, self.size(), "TensorArray.split: `lengths` must have the array's size:"
            )

        def cut(i: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            start, flow = state
            stop = start + lengths[i]
            return stop, lists.set_item(flow, i, value[start:stop])

        _, flow = repeated(count, cut, (as_tensor(0), lists.reserve(as_tensor(count), self._dtype)))
        known = set() if lengths._value is None else set(lengths._value.tolist())
        piece = TensorShape([known.pop() if len(known) == 1 else None]).concatenate(value.shape[1:])
        return self._replaced(flow, self._merged_shape("split", piece), lengths.shape[0])

    def identity(self) -> TensorArray:
        """Returns an array with the same elements."""
        return self._updated(self._flow, self._element_shape)

    def close(self, name: str | None = None) -> None:
        """Lets go of the elements. In a tf.function, that happens after their last use anyway."""
        if not inside_function():
            self._replaced(lists.reserve(as_tensor(0), self._dtype), self._element_shape, 0)

    @property
    def _type_spec(self) -> TensorArraySpec:
        spec = TensorArraySpec.from_value(self)
        spec._static_size = self._static_size
        return spec

    def _get(self, index: Tensor) -> Tensor:
        return lists.get_item(self._flow, index, self._dtype, self._element_shape)

    def _stacked(self, flow: Tensor, count: int | None) -> Tensor:
        shape = self._element_shape
        if not shape.is_fully_defined() and _eager_int(lists.length(flow)) == 0:
            return creation.zeros([0], self._dtype)
        stacked = lists.stack(flow, self._dtype, shape)
        stacked.set_shape(TensorShape([count]).concatenate(shape))
        return stacked

    def _updated(self, flow: Tensor, element_shape: TensorShape) -> TensorArray:
        array = copy.copy(self) if inside_function() else self
        array._flow, array._element_shape = flow, element_shape
        return array

    def _replaced(self, flow: Tensor, element_shape: TensorShape, size: int | None) -> TensorArray:
        """As `_updated`, when none of the earlier elements is left."""
        array = self._updated(flow, element_shape)
        array._static_size, array._cleared = None if self._dynamic_size else size, set()
        return array

    def _accept(self, method: str, value: Any, has_rows: bool = False) -> Tensor:
        if isinstance(value, Operand):
            tensor = as_tensor(value)
        else:
            tensor = convert_to_tensor(value, dtype_hint=self._dtype)
        if tensor.dtype is not self._dtype:
            raise errors.invalid(
                f"TensorArray.{method}: `value` has dtype {tensor.dtype.name}, but the array holds "
                f"{self._dtype.name}. Use tf.cast."
            )
        if has_rows and tensor.ndim == 0:
            raise ValueError(f"TensorArray.{method}: `value` is a scalar, which has no rows.")
        return tensor

    def _merged_shape(self, method: str, shape: TensorShape) -> TensorShape:
        known = self._element_shape
        if not known.is_compatible_with(shape):
            raise ValueError(
                f"TensorArray.{method}: an element of shape {shape} does not fit the array's "
                f"elements of shape {known}. For elements that differ, use infer_shape=False."
            )
        return known.merge_with(shape) if self._infer_shape else known

    def _require_shape(self, method: str) -> None:
        if outline_of(self._flow).item is None and not self._element_shape.is_fully_defined():
            raise ValueError(
                f"TensorArray.{method}: nothing was written, and zeros cannot stand in while the "
                f"elements' shape is {self._element_shape}. Give the array an `element_shape`."
            )

    def _check_range(self, method: str, index: int) -> None:
        size = _eager_int(self.size())
        may_grow = method == "write" and self._dynamic_size
        if index < 0 or (size is not None and index >= size and not may_grow):
            hint = " To let it grow, use dynamic_size=True." * (method == "write" and index >= 0)
            raise errors.OutOfRangeError(
                None,
                None,
                f"TensorArray.{method}: index {index} is outside an array of size {size}.{hint}",
            )

    def __repr__(self) -> str:
        return f"<tf.TensorArray dtype={self._dtype.name} element_shape={self._element_shape}>"


class TensorArraySpec(TypeSpec):
    """The static part of a TensorArray."""

    # An array's own spec knows this too, so that `stack` has a static length after a loop.
    _static_size: int | None = None

    def __init__(
        self,
        element_shape: Any = None,
        dtype: Any = dtypes.float32,
        dynamic_size: bool = False,
        infer_shape: bool = True,
    ) -> None:
        self._element_shape, self._dtype = as_shape(element_shape), as_dtype(dtype)
        self._dynamic_size, self._infer_shape = dynamic_size, infer_shape

    @staticmethod
    def from_value(value: TensorArray) -> TensorArraySpec:
        if not isinstance(value, TensorArray):
            raise TypeError(f"TensorArraySpec.from_value: {value!r} is not a TensorArray.")
        return TensorArraySpec(
            value.element_shape, value.dtype, value.dynamic_size, value._infer_shape
        )

    @property
    def value_type(self) -> type:
        return TensorArray

    def is_compatible_with(self, other: Any) -> bool:
        other = other._type_spec if isinstance(other, TensorArray) else other
        return self._is_like(other) and self._element_shape.is_compatible_with(other._element_shape)

    def is_subtype_of(self, other: Any) -> bool:
        return (
            self._is_like(other)
            and other._static_size in (None, self._static_size)
            and self._element_shape.is_subtype_of(other._element_shape)
        )

    def most_specific_common_supertype(self, others: Sequence[Any]) -> TensorArraySpec | None:
        """Joins the specs of one array on several paths.

        An array that knows less of its element shape has merely not been written to yet, so the
        result knows what any of them does, unless they contradict each other.
        """
        if not all(map(self._is_like, others)):
            return None
        common = copy.copy(self)
        shapes = [other._element_shape for other in others]
        try:
            for shape in shapes:
                common._element_shape = common._element_shape.merge_with(shape)
            is_uniform = all(spec._infer_shape for spec in (self, *others))
        except ValueError:
            is_uniform = False
        if not is_uniform:
            common._element_shape = self._element_shape
            for shape in shapes:
                common._element_shape = common._element_shape.most_specific_compatible_shape(shape)
        if any(other._static_size != self._static_size for other in others):
            common._static_size = None
        return common

    def _is_like(self, other: Any) -> bool:
        return (
            isinstance(other, TensorArraySpec)
            and self._dtype is other._dtype
            and self._dynamic_size == other._dynamic_size
        )

    def _serialize(self) -> tuple[Any, ...]:
        return self._element_shape, self._dtype, self._dynamic_size, self._infer_shape

    @property
    def _component_specs(self) -> list[TensorSpec]:
        return [TensorSpec([], dtypes.variant)]

    def _to_components(self, value: TensorArray) -> list[Tensor]:
        return [value.flow]

    def _from_components(self, components: Sequence[Tensor]) -> TensorArray:
        array = TensorArray.__new__(TensorArray)
        array._element_shape, array._dtype = self._element_shape, self._dtype
        array._dynamic_size, array._infer_shape = self._dynamic_size, self._infer_shape
        array._flow, array._static_size = components[0], self._static_size
        array._clears, array._cleared = False, set()
        return array

    def __eq__(self, other: Any) -> bool:
        return super().__eq__(other) and self._static_size == other._static_size

    __hash__ = TypeSpec.__hash__


def repeated(count: sizes.Size, step: Callable[[Tensor, Any], Any], state: Any) -> Any:
    """Returns `state` after `state = step(i, state)` for each i below `count`, as one loop."""
    return while_loop(
        lambda i, _: i < count, lambda i, state: (i + 1, step(i, state)), (as_tensor(0), state)
    )[1]


def row_count(tensor: Tensor) -> sizes.Size:
    return sizes.dims(tensor)[0]


def require_equal(a: sizes.Size, b: sizes.Size, problem: str) -> None:
    """Raises InvalidArgumentError unless two sizes are equal, as soon as both are known."""
    if isinstance(a, Tensor) or isinstance(b, Tensor) or a != b:
        checks.assert_op(as_tensor(a) == b, [problem, a, "and", b])


def _as_index(caller: str, name: str, value: Any) -> Tensor:
    tensor = as_tensor(value, dtypes.int32)
    if not tensor.dtype.is_integer or tensor.ndim not in (0, None):
        raise TypeError(
            f"{caller}: `{name}` must be an integer scalar, but is {tensor.dtype.name} of shape "
            f"{tensor.shape}."
        )
    return casting.cast(tensor, dtypes.int32)


def _as_vector(method: str, name: str, value: Any) -> Tensor:
    tensor = as_tensor(value, dtypes.int32)
    if not tensor.dtype.is_integer or tensor.ndim not in (1, None):
        raise errors.invalid(
            f"TensorArray.{method}: `{name}` must be a vector of integers, but is "
            f"{tensor.dtype.name} of shape {tensor.shape}."
        )
    tensor.set_shape([None])
    return casting.cast(tensor, dtypes.int32)


def _eager_int(scalar: Tensor) -> int | None:
    """Returns a scalar's value, unless this is a trace or a device keeps it."""
    return None if inside_function() or scalar._value is None else int(scalar._value)
