"""Element types, numbered as in TensorFlow's `DataType` enum."""

from __future__ import annotations

import builtins
import functools
from typing import Any

import numpy as np


class _ByNumpy(dict[np.dtype, "DType"]):
    """Finds the dtypes of `ml_dtypes` by name, since it is not loaded until it is needed."""

    def __missing__(self, numpy_type: np.dtype) -> Any:
        found = _BY_NAME.get(numpy_type.name)
        return found if type(found) is _MlDType else None


_BY_NAME: dict[str, DType] = {}
_BY_NUMBER: dict[int, DType] = {}
BY_NUMPY = _ByNumpy()  # gives None for a NumPy dtype that has no DType


class DType:
    """The type of a tensor's elements. Each has one instance, so `is` compares them."""

    __slots__ = ("_bit", "_kind", "_numpy", "as_datatype_enum", "name")

    name: str
    as_datatype_enum: int
    _bit: int  # a set of dtypes is a mask of these, which dispatch tests without hashing
    _kind: str  # NumPy's kind letter; "f" for bfloat16 too, and "S" for strings
    _numpy: np.dtype

    def __new__(cls, type_enum: Any) -> DType:
        return as_dtype(type_enum)

    @property
    def as_numpy_dtype(self) -> Any:
        return self._numpy.type

    @property
    def base_dtype(self) -> DType:
        return self

    @property
    def real_dtype(self) -> DType:
        return {"complex64": float32, "complex128": float64}.get(self.name, self)

    @property
    def size(self) -> int:
        return 0 if self._numpy.hasobject else self._numpy.itemsize

    @property
    def is_bool(self) -> builtins.bool:
        return self._kind == "b"

    @property
    def is_integer(self) -> builtins.bool:
        return self._kind in "iu"

    @property
    def is_unsigned(self) -> builtins.bool:
        return self._kind == "u"

    @property
    def is_floating(self) -> builtins.bool:
        return self._kind == "f"

    @property
    def is_complex(self) -> builtins.bool:
        return self._kind == "c"

    @property
    def is_numeric(self) -> builtins.bool:
        return self._kind in "iufc"

    @property
    def is_quantized(self) -> builtins.bool:
        return False

    @property
    def is_numpy_compatible(self) -> builtins.bool:
        return self._kind != "O"

    @property
    def min(self) -> Any:
        return self._range("minimum").min

    @property
    def max(self) -> Any:
        return self._range("maximum").max

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of an image's intensities in this type."""
        return (0, self.max) if self.is_integer else (False, True) if self.is_bool else (0, 1)

    def _range(self, end: str) -> Any:
        if self.is_integer:
            return np.iinfo(self._numpy)
        if self.is_floating:
            return finfo(self._numpy)
        raise TypeError(f"{self.name} has no {end} value: only real numbers are ordered.")

    def is_compatible_with(self, other: Any) -> builtins.bool:
        return self is as_dtype(other)

    def __eq__(self, other: object) -> builtins.bool:
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __int__(self) -> int:
        return self.as_datatype_enum

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"


class _MlDType(DType):
    @functools.cached_property
    def _numpy(self) -> np.dtype:  # type: ignore[override]
        return np.dtype(getattr(_ml_dtypes(), self.name))


def _ml_dtypes() -> Any:
    """Importing it can take longer than all the rest of our start."""
    import ml_dtypes

    return ml_dtypes


def finfo(numpy_type: Any) -> Any:
    """As `np.finfo`, for the dtypes of `ml_dtypes` too."""
    is_foreign = type(BY_NUMPY[np.dtype(numpy_type)]) is _MlDType
    return (_ml_dtypes() if is_foreign else np).finfo(numpy_type)


def _define(name: str, number: int, numpy_type: Any, kind: str = "") -> DType:
    dtype = object.__new__(DType if numpy_type else _MlDType)
    dtype.name, dtype.as_datatype_enum, dtype._bit = name, number, 1 << number
    if numpy_type:
        dtype._numpy = np.dtype(numpy_type)
        BY_NUMPY.setdefault(dtype._numpy, dtype)
    dtype._kind = kind or dtype._numpy.kind
    _BY_NAME[name] = _BY_NUMBER[number] = dtype
    return dtype


float32 = _define("float32", 1, np.float32)
float64 = double = _define("float64", 2, np.float64)
int32 = _define("int32", 3, np.int32)
uint8 = _define("uint8", 4, np.uint8)
int16 = _define("int16", 5, np.int16)
int8 = _define("int8", 6, np.int8)
string = _define("string", 7, object, "S")  # held as an object array of bytes
complex64 = _define("complex64", 8, np.complex64)
int64 = _define("int64", 9, np.int64)
bool = _define("bool", 10, np.bool_)
bfloat16 = _define("bfloat16", 14, None, "f")
uint16 = _define("uint16", 17, np.uint16)
complex128 = _define("complex128", 18, np.complex128)
float16 = half = _define("float16", 19, np.float16)
resource = _define("resource", 20, object)
variant = _define("variant", 21, object)
uint32 = _define("uint32", 22, np.uint32)
uint64 = _define("uint64", 23, np.uint64)
float8_e5m2 = _define("float8_e5m2", 24, None, "f")
float8_e4m3fn = _define("float8_e4m3fn", 25, None, "f")

_BY_NAME.update(half=float16, float=float32, double=float64)
_BY_PYTHON_TYPE = {float: float32, builtins.bool: bool, object: string}


def as_dtype(type_value: Any) -> DType:
    """Returns the DType for a DType, a name, an enum number or a NumPy type."""
    if isinstance(type_value, DType):
        return type_value
    found = None
    if isinstance(type_value, str):
        found = _BY_NAME.get(type_value)
    elif isinstance(type_value, int):
        found = _BY_NUMBER.get(type_value)
    elif isinstance(type_value, type) and type_value in _BY_PYTHON_TYPE:
        found = _BY_PYTHON_TYPE[type_value]
    elif isinstance(type_value, (np.dtype, type)) or hasattr(type_value, "dtype"):
        numpy_type = np.dtype(type_value)
        if numpy_type.kind in "SU":
            found = string
        elif not numpy_type.hasobject or type_value in (numpy_type, np.object_):
            found = BY_NUMPY[numpy_type.newbyteorder("=")]
    if found is None:
        raise TypeError(f"Cannot convert {type_value!r} to a TensorFlow DType.")
    return found


class TypeSet:
    """The dtypes that an op's type attribute may take, and its default if it has one."""

    __slots__ = ("default", "mask")

    def __init__(self, *members: DType | TypeSet, default: DType | None = None) -> None:
        self.mask = 0
        for member in members:
            self.mask |= member._bit if isinstance(member, DType) else member.mask
        self.default = default

    def __or__(self, other: DType | TypeSet) -> TypeSet:
        return TypeSet(self, other)

    def __sub__(self, other: DType | TypeSet) -> TypeSet:
        return TypeSet(*(dtype for dtype in self if dtype not in TypeSet(other)))

    def __contains__(self, dtype: DType) -> builtins.bool:
        return dtype._bit & self.mask != 0

    def __iter__(self) -> Any:
        return (dtype for dtype in _BY_NUMBER.values() if dtype in self)

    def defaulting_to(self, default: DType) -> TypeSet:
        return TypeSet(self, default=default)


FLOATS = TypeSet(float16, bfloat16, float32, float64)
COMPLEX = TypeSet(complex64, complex128)
INEXACT = FLOATS | COMPLEX
SIGNED = TypeSet(int8, int16, int32, int64)
UNSIGNED = TypeSet(uint8, uint16, uint32, uint64)
INTEGERS = SIGNED | UNSIGNED
REALS = FLOATS | INTEGERS
NUMBERS = REALS | COMPLEX
FLOAT8 = TypeSet(float8_e5m2, float8_e4m3fn)  # these can only be cast
ANY = TypeSet(*_BY_NUMBER.values()) - FLOAT8
INDICES = TypeSet(int32, int64)
INDICES_32 = INDICES.defaulting_to(int32)
INDICES_64 = INDICES.defaulting_to(int64)
