"""Converting what is given for a field to what its annotation says."""

from __future__ import annotations

import contextlib
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tapeflow._core.composite import CompositeTensor, TypeSpec
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import DType, as_dtype
from tapeflow._core.shapes import TensorShape, as_shape
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Tensor

UNIONS = (typing.Union, types.UnionType)
_CONVERTERS: dict[Any, Any] = {Tensor: as_tensor, TensorShape: as_shape, DType: as_dtype}
_PLAIN = (int, float, str, bytes, bool, type(None))


class FrozenMapping(Mapping[Any, Any]):
    def __init__(self, items: Any) -> None:
        self._items = dict(items)

    def __getitem__(self, key: Any) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return f"ImmutableDict({self._items})"


def check_annotation(kind: Any, where: str) -> None:
    """Refuses a type that no field can have. A name in quotes is checked once it is resolved."""
    if typing.get_origin(kind) in (*UNIONS, tuple, Mapping):
        for part in typing.get_args(kind):
            if part is not Ellipsis:
                check_annotation(part, where)
    elif not (
        kind in (None, *_PLAIN, *_CONVERTERS)
        or isinstance(kind, (str, typing.ForwardRef))
        or (isinstance(kind, type) and issubclass(kind, CompositeTensor))
    ):
        raise TypeError(
            f"{where} cannot be a {kind!r}. A field holds tensors, composite tensors, shapes, "
            "dtypes, numbers or strings, or unions, tuples or mappings of those."
        )


def converted(value: Any, kind: Any, where: str, in_spec: bool) -> Any:
    """Returns an immutable value of this kind. A spec has specs in the place of tensors."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)

    def inner(item: Any, part: Any) -> Any:
        return converted(item, part, f"An item of {where}", in_spec)

    if origin in UNIONS:
        for part in parts:
            with contextlib.suppress(TypeError):
                return converted(value, part, where, in_spec)
    elif origin is tuple:
        if isinstance(value, Sequence):
            parts = parts[:1] * len(value) if parts[1:] == (Ellipsis,) else parts
            if len(parts) == len(value):
                return tuple(map(inner, value, parts))
    elif origin is Mapping:
        if isinstance(value, Mapping):
            return FrozenMapping((inner(k, parts[0]), inner(v, parts[1])) for k, v in value.items())
    elif in_spec and kind is Tensor:
        if isinstance(value, TensorSpec):
            return value
    elif in_spec and issubclass(kind, CompositeTensor):
        if isinstance(value, TypeSpec) and issubclass(value.value_type, kind):
            return value
    elif kind in _CONVERTERS:
        with contextlib.suppress(TypeError, ValueError):
            return _CONVERTERS[kind](value)
    elif isinstance(value, kind):
        return value
    wanted = getattr(kind, "__name__", kind) if origin is None else kind
    raise TypeError(f"{where} must {'describe' if in_spec else 'be'} a {wanted}, not {value!r}.")
