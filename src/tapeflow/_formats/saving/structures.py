"""Nests of Python values and specs, to and from StructuredValue messages."""

from __future__ import annotations

import collections
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tapeflow._core import dtypes, nest
from tapeflow._core.composite import TypeSpec
from tapeflow._core.conversion import as_tensor
from tapeflow._core.shapes import TensorShape
from tapeflow._core.specs import NoneTensorSpec, TensorSpec
from tapeflow._core.state import init_scope, on_host
from tapeflow._core.tensor import EagerTensor
from tapeflow._library.extension.values import NAMED_SPECS
from tapeflow._protos import messages, tensors
from tapeflow._protos.messages import Message

_SCALARS = {bool: "bool_value", int: "int64_value", float: "float64_value", str: "string_value"}
_SPEC_NUMBERS = {"SparseTensorSpec": 1, "IndexedSlicesSpec": 2, "RaggedTensorSpec": 3}
_SPEC_NUMBERS |= {"TensorArraySpec": 4, "VariableSpec": 9}
_EXTENSION = 13


class VariableSpec(NamedTuple):
    """An argument that is a variable. A function takes its handle."""

    shape: TensorShape
    dtype: dtypes.DType
    trainable: bool = True
    alias_id: int | None = None


class UnknownSpec:
    """Stands for a spec of a class that is not here, so that the rest of a model can be used."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"<{self.name}, which tapeflow cannot load>"


def encode(value: Any) -> Message:
    """Returns a StructuredValue, or raises TypeError for a value that none can describe."""
    return messages.structure.StructuredValue(**_fields(value))


def can_encode(value: Any) -> bool:
    try:
        return bool(_fields(value))
    except TypeError:
        return False


def _fields(value: Any) -> dict[str, Any]:
    if value is None:
        return {"none_value": {}}
    for kind, field in _SCALARS.items():
        if isinstance(value, kind):
            return {field: value}
    if isinstance(value, TensorShape):
        return {"tensor_shape_value": tensors.write_shape(value)}
    if isinstance(value, dtypes.DType):
        return {"tensor_dtype_value": int(value)}
    if isinstance(value, TensorSpec):
        shape, dtype = tensors.write_shape(value.shape), int(value.dtype)
        return {"tensor_spec_value": {"name": value.name, "shape": shape, "dtype": dtype}}
    if isinstance(value, (TypeSpec, VariableSpec)):
        return {"type_spec_value": encode_spec(value)}
    if isinstance(value, (EagerTensor, np.ndarray)):
        with init_scope():
            proto = tensors.write_tensor(on_host(as_tensor(value)))
        return {"numpy_value" if isinstance(value, np.ndarray) else "tensor_value": proto}
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"dict_value": {"fields": {key: encode(item) for key, item in value.items()}}}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        pairs = [{"key": key, "value": encode(item)} for key, item in zip(value._fields, value)]
        return {"named_tuple_value": {"name": type(value).__name__, "values": pairs}}
    if isinstance(value, (list, tuple)):
        field = "list_value" if isinstance(value, list) else "tuple_value"
        return {field: {"values": list(map(encode, value))}}
    raise TypeError(f"A SavedModel cannot describe {value!r}, a {type(value).__name__}.")


def encode_spec(spec: TypeSpec | VariableSpec) -> Message:
    """Returns the TypeSpecProto of a composite tensor."""
    extension = getattr(spec, "_saved_name", None)
    name = extension or type(spec).__name__
    if not extension and name not in _SPEC_NUMBERS:
        cure = " An extension type needs a `__name__`." if hasattr(spec, "_saved_name") else ""
        raise TypeError(f"A SavedModel cannot describe {spec!r}.{cure}")
    is_variable = isinstance(spec, VariableSpec)
    return messages.structure.TypeSpecProto(
        type_spec_class=_EXTENSION if extension else _SPEC_NUMBERS[name],
        type_state=encode(tuple(spec) if isinstance(spec, VariableSpec) else spec._serialize()),
        type_spec_class_name=name,
        num_flat_components=1 if is_variable else len(nest.flatten(spec, expand_composites=True)),
    )


def decode(proto: Message) -> Any:
    """Returns the value of a StructuredValue. It runs no code that the message chooses."""
    field = proto.WhichOneof("kind")
    if field is None:
        raise ValueError("A StructuredValue holds nothing that is known here.")
    value = getattr(proto, field)
    match field:
        case "none_value":
            return None
        case "tensor_shape_value":
            return tensors.read_shape(value)
        case "tensor_dtype_value":
            return dtypes.as_dtype(value)
        case "tensor_spec_value" | "bounded_tensor_spec_value":
            return TensorSpec(tensors.read_shape(value.shape), value.dtype, value.name or None)
        case "type_spec_value":
            return decode_spec(value)
        case "tensor_value":
            return tensors.read_tensor(value)
        case "numpy_value":
            return tensors.read_tensor(value)._array
        case "list_value":
            return list(map(decode, value.values))
        case "tuple_value":
            return tuple(map(decode, value.values))
        case "dict_value":
            return {key: decode(value.fields[key]) for key in sorted(value.fields)}
        case "named_tuple_value":
            kind = _named_tuple(value.name, tuple(pair.key for pair in value.values))
            return kind(*(decode(pair.value) for pair in value.values))
    return value


@functools.lru_cache(maxsize=256)
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields)  # it refuses whatever is not an identifier


def decode_spec(proto: Message) -> Any:
    """Returns the spec in a TypeSpecProto: a TypeSpec, a `VariableSpec` or an `UnknownSpec`."""
    kind: Any
    match proto.type_spec_class:
        case 1:
            from tapeflow._library.sparse.tensor import SparseTensorSpec as kind
        case 2:
            from tapeflow._ops.indexed_slices import IndexedSlicesSpec as kind
        case 3:
            from tapeflow._library.ragged.spec import RaggedTensorSpec as kind
        case 4:
            from tapeflow._library.tensor_arrays import TensorArraySpec as kind
        case 9:
            kind = VariableSpec
        case 13 if proto.type_spec_class_name in NAMED_SPECS:
            return NAMED_SPECS[proto.type_spec_class_name]._deserialize(decode(proto.type_state))
        case _ if proto.type_spec_class_name == "tf.NoneTensorSpec":
            kind = NoneTensorSpec
        case _:
            return UnknownSpec(proto.type_spec_class_name or "a TypeSpec")
    return kind(*decode(proto.type_state))
