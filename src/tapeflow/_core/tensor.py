"""Tensors: the base class, and the eager kind that wraps a NumPy array."""

from __future__ import annotations

import contextvars
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np

from tapeflow._core import dtypes
from tapeflow._core.dtypes import DType
from tapeflow._core.shapes import TensorShape, shape_of_dims

if TYPE_CHECKING:
    from tapeflow._core.state import Target

Array = np.ndarray[Any, Any]
Dims = tuple[int | None, ...] | None

HOST_NAME = "/job:localhost/replica:0/task:0/device:CPU:0"
DLPACK_HOST = (1, 0)  # kDLCPU, and its only index

new_key = itertools.count(1).__next__

# NumPy keeps its floating-point warnings in a context variable. `quiet().run(f, ...)` calls `f`
# with them off, for a fraction of the cost of `np.errstate`, and leaves the user's setting alone.
_silent = contextvars.Context()
_silent.run(np.seterr, all="ignore")
quiet = _silent.copy


class Operand:
    """What tensors and variables share. `_ops.operators` fills in the operators."""

    __slots__ = ()
    __array_priority__ = 100  # makes `array * tensor` call our reflected operator

    if TYPE_CHECKING:

        def __add__(self, other: Any) -> Tensor: ...
        def __neg__(self) -> Tensor: ...

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __add__
        __matmul__ = __rmatmul__ = __and__ = __rand__ = __or__ = __ror__ = __add__
        __xor__ = __rxor__ = __lt__ = __le__ = __gt__ = __ge__ = __getitem__ = __add__
        __invert__ = __abs__ = __neg__

    def __hash__(self) -> NoReturn:
        kind = "Tensor" if isinstance(self, Tensor) else "Variable"
        raise TypeError(
            f"A {kind} is unhashable, since `==` compares its elements. Use `x.ref()` as the key."
        )

    def ref(self) -> Reference:
        """Returns a hashable stand-in that compares by identity."""
        return Reference(self)

    experimental_ref = ref


class Reference:
    """A tensor or variable, wrapped to serve in a set or as a dictionary's key."""

    __slots__ = ("__weakref__", "_wrapped")

    def __init__(self, wrapped: Any) -> None:
        self._wrapped = wrapped

    def deref(self) -> Any:
        return self._wrapped

    def __hash__(self) -> int:
        return id(self._wrapped)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._wrapped is other._wrapped

    def __repr__(self) -> str:
        return f"<Reference wrapping {self._wrapped!r}>"


class Tensor(Operand):
    """An immutable array of one dtype."""

    __slots__ = ("__dict__", "__weakref__", "_key", "dtype")

    dtype: DType
    # Recorders know a tensor by this number, which outlives it. None until one takes an interest.
    _key: int | None

    if TYPE_CHECKING:

        @property
        def _dims(self) -> Dims: ...
        @property
        def _value(self) -> Array | None:
            """The elements, if they are known already."""

        @property
        def _home(self) -> Target:
            """Where an op goes that has this input and no other target. Not on eager tensors."""

    @property
    def shape(self) -> TensorShape:
        return shape_of_dims(self._dims)

    def get_shape(self) -> TensorShape:
        return self.shape

    @property
    def ndim(self) -> int | None:
        return None if self._dims is None else len(self._dims)

    def set_shape(self, shape: Any) -> None:
        """Asserts that the tensor has this shape."""
        if not self.shape.is_compatible_with(shape):
            raise ValueError(f"A tensor of shape {self.shape} cannot take the shape {shape}.")

    def __len__(self) -> int:
        dims = self._dims
        if dims == ():
            raise TypeError("A scalar tensor has no `len()`.")
        if dims is None or dims[0] is None:
            raise TypeError(
                f"The length of a tensor of shape {self.shape} is not known while tracing. "
                "Use `tf.shape(x)[0]`."
            )
        return dims[0]

    def __iter__(self) -> Iterator[Tensor]:
        if self._dims == ():
            raise TypeError("Cannot iterate over a scalar tensor.")
        return (self[index] for index in range(len(self)))


class EagerTensor(Tensor):
    """A tensor in host memory. Nobody writes to its array, which may be any view."""

    __slots__ = ("_array", "_batch", "_slot")

    _array: Array
    _batch: Any  # these two are for a tensor that is, or was, pending; see `deferral`
    _slot: Any
    _report_escape: ClassVar[Callable[[EagerTensor], None]]  # `state` fills it in

    device = backing_device = HOST_NAME

    @property
    def _dims(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def _value(self) -> Array:
        return self._array

    def numpy(self) -> Any:
        """Returns a copy of the elements: an array, or a NumPy scalar at rank 0."""
        if not self.dtype.is_numpy_compatible:
            raise TypeError(f"A tensor of dtype {self.dtype.name} has no NumPy value.")
        if self._key:
            self._report_escape()
        array = self._array
        return array.copy() if array.ndim else array[()]

    def cpu(self) -> EagerTensor:
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self._key:
            self._report_escape()
        view = self._array.view()
        view.flags.writeable = False
        return np.array(view, dtype, copy=copy, order="C" if copy else "K")

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        from tapeflow._core import dlpack

        return dlpack.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_HOST

    def __bool__(self) -> bool:
        array = self._array
        if array.size > 1:
            raise ValueError(
                f"The truth value of a tensor of shape {array.shape} is ambiguous. "
                "Use tf.reduce_any or tf.reduce_all."
            )
        return array.size == 1 and bool(array)

    def __int__(self) -> int:
        return int(self._array)

    def __float__(self) -> float:
        if self._key:
            self._report_escape()
        return float(self._array)

    def __complex__(self) -> complex:
        if self._key:
            self._report_escape()
        return complex(self._array)

    def __index__(self) -> int:
        return operator.index(self._array)

    def __copy__(self) -> EagerTensor:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> EagerTensor:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.numpy(), self.dtype.name)

    def __format__(self, spec: str) -> str:
        summary = self._summary()
        return format(self._array[()] if summary is None else summary, spec)

    def __str__(self) -> str:
        text = self._summary() or self._text(str)
        return f"tf.Tensor({text}, shape={self.shape}, dtype={self.dtype.name})"

    def __repr__(self) -> str:
        return f"<tf.Tensor: shape={self.shape}, dtype={self.dtype.name}, {self._labelled_text()}>"

    def _summary(self) -> str | None:
        """Returns what a device prints in place of the value."""
        return None

    def _labelled_text(self) -> str:
        summary = self._summary()
        label = "numpy" if summary is None and self.dtype.is_numpy_compatible else "value"
        return f"{label}={summary or self._text(repr)}"

    def _text(self, convert: Any) -> str:
        array = self._array
        text = convert(array) if array.ndim else str(array[()])
        return "\n" + text if "\n" in text else text


def wrap(array: Array, dtype: DType) -> EagerTensor:
    """Makes a tensor of an array that nobody will write to again."""
    tensor = EagerTensor()
    tensor._array = array
    tensor.dtype = dtype
    tensor._key = None
    return tensor


def _unpickle(value: Any, name: str) -> EagerTensor:
    dtype = dtypes.as_dtype(name)
    return wrap(np.array(value, dtype._numpy), dtype)


def is_tensor(x: Any) -> bool:
    """Says whether `x` is a tensor, a variable or a composite tensor that ops accept."""
    return isinstance(x, Operand) or getattr(x, "is_tensor_like", False)
