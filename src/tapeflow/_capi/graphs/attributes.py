"""Reading an operation's attributes. A list is cut short where the caller's room ends."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapeflow._capi.graphs import definitions
from tapeflow._capi.graphs.ports import fill, new_buffer, parse_buffer, put
from tapeflow._capi.headers import C_API
from tapeflow._capi.objects import Pointer, encode, ffi, give, null
from tapeflow._capi.op_questions import _KINDS
from tapeflow._capi.tensors import HostTensor
from tapeflow._core import errors
from tapeflow._formats.graphs.elements import Operation
from tapeflow._formats.importing.nodes import read_constant
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

C_API.define(
    """
    typedef struct TF_AttrMetadata {
      unsigned char is_list;
      int64_t list_size;   // -1 unless it is a list
      TF_AttrType type;    // of the value, or of a list's elements
      int64_t total_size;  // all the bytes of strings, or the axes of shapes; otherwise -1
    } TF_AttrMetadata;
    """
)


def _attr(oper: Operation, name: str) -> Message:
    if name not in oper._proto.attr:
        raise errors.invalid(f"The operation {oper.name!r} has no attribute named {name!r}.")
    return oper._proto.attr[name]


def _value(oper: Operation, name: str, kind: str) -> Any:
    """Returns the value as its message holds it, if it is of this kind."""
    attr = _attr(oper, name)
    if not definitions.fits(attr, kind):
        found = definitions.kind_of(attr, "list")
        raise errors.invalid(f"The attribute {name!r} of {oper.name!r} is {found}, not {kind}.")
    if kind.startswith("list("):
        return [item for _, items in attr.list.ListFields() for item in items]
    return getattr(attr, attr.WhichOneof("value"))


def _copy(target: Pointer | None, content: bytes, name: str) -> None:
    if content and not target:
        raise null(name)
    if content:
        ffi.memmove(target, content, len(content))


def _sizes(shape: Message) -> list[int]:
    return [dim.size for dim in shape.dim]


def _tensor(proto: Message) -> Pointer:
    return give(HostTensor.of(read_constant(proto)))


@C_API.function(
    """TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* oper, const char* attr_name,
    TF_Status* status)"""
)
def _metadata(oper: Operation, attr_name: str) -> Any:
    """Returns an attribute's type, and the room that reading it takes."""
    attr, definition = _attr(oper, attr_name), definitions.definition_of(oper.graph, oper.type)
    declared = [x.type for x in getattr(definition, "attr", ()) if x.name == attr_name]
    kind = definitions.kind_of(attr, *declared)
    element = kind.removeprefix("list(").removesuffix(")")
    if element not in _KINDS:
        raise errors.invalid(f"The attribute {attr_name!r} of {oper.name!r} has no value.")
    value, is_list = _value(oper, attr_name, kind), element != kind
    values, total = value if is_list else [value], -1
    if element == "string" and values:
        total = sum(map(len, values))
    elif element == "shape" and values and (is_list or not value.unknown_rank):
        total = sum(len(shape.dim) for shape in values)
    return is_list, len(values) if is_list else -1, _KINDS.index(element), total


def _getter(name: str, parameters: str) -> Callable[[Any], Any]:
    return C_API.function(
        f"void TF_OperationGetAttr{name}(TF_Operation* oper, const char* attr_name, {parameters}, "
        "TF_Status* status)"
    )


def _export_getters(kind: str, ctype: str, convert: Callable[[Any], Any], note: str = "") -> None:
    def get_one(oper: Operation, attr_name: str, value: Pointer) -> None:
        value[0] = convert(_value(oper, attr_name, kind))

    def get_list(oper: Operation, attr_name: str, values: Pointer | None, max_values: int) -> None:
        found = _value(oper, attr_name, f"list({kind})")[: max(max_values, 0)]
        fill(values, max_values, list(map(convert, found)) if values else found, "values")

    get_one.__doc__ = f"Reads an attribute of type {kind}.{note}"
    get_list.__doc__ = f"Reads an attribute of type list({kind}), as far as there is room.{note}"
    _getter(kind.title(), f"{ctype}* value")(get_one)
    _getter(f"{kind.title()}List", f"{ctype}* values, int max_values")(get_list)


_export_getters("int", "int64_t", int)
_export_getters("float", "float", float)
_export_getters("bool", "unsigned char", int)
_export_getters("type", "TF_DataType", int)
_export_getters("tensor", "TF_Tensor*", _tensor, " The caller deletes each tensor.")


@_getter("String", "void* value, size_t max_length")
def _string(oper: Operation, attr_name: str, value: Pointer | None, max_length: int) -> None:
    """Copies as many of the bytes as there is room for, with no zero after them."""
    _copy(value, _value(oper, attr_name, "string")[:max_length], "value")


def _stored(items: list[Any], storage: Pointer, size: int) -> list[Pointer]:
    """Copies runs of elements one after another, and returns where each starts."""
    if (needed := sum(map(len, items))) > size:
        raise errors.invalid(f"`storage_size` is {size}, but the attribute needs {needed}.")
    if needed and not storage:
        raise null("storage")
    starts = []
    for item in items:
        starts.append(storage)
        if item:
            storage[0 : len(item)] = item
            storage += len(item)
    return starts


@_getter(
    "StringList",
    "void** values, size_t* lengths, int max_values, void* storage, size_t storage_size",
)
def _strings(
    oper: Operation,
    attr_name: str,
    values: Pointer | None,
    lengths: Pointer | None,
    max_values: int,
    storage: Pointer | None,
    storage_size: int,
) -> None:
    """Copies the strings into `storage`, and writes where each starts and how long it is."""
    found = _value(oper, attr_name, "list(string)")[: max(max_values, 0)]
    starts = _stored(found, ffi.cast("char*", storage or 0), storage_size)
    fill(values, max_values, starts, "values")
    fill(lengths, max_values, list(map(len, found)), "lengths")


@_getter("Shape", "int64_t* value, int num_dims")
def _shape(oper: Operation, attr_name: str, value: Pointer | None, num_dims: int) -> None:
    """Writes the sizes as far as there is room, with -1 for those that are unknown."""
    fill(value, num_dims, _sizes(_value(oper, attr_name, "shape")), "value")


@_getter(
    "ShapeList", "int64_t** dims, int* num_dims, int num_shapes, int64_t* storage, int storage_size"
)
def _shapes(
    oper: Operation,
    attr_name: str,
    dims: Pointer | None,
    num_dims: Pointer | None,
    num_shapes: int,
    storage: Pointer | None,
    storage_size: int,
) -> None:
    """Copies the sizes into `storage`, and writes where each shape starts, and its rank or -1."""
    found = _value(oper, attr_name, "list(shape)")[: max(num_shapes, 0)]
    starts = _stored(list(map(_sizes, found)), storage or ffi.NULL, storage_size)
    fill(dims, num_shapes, starts, "dims")
    fill(num_dims, num_shapes, [-1 if x.unknown_rank else len(x.dim) for x in found], "num_dims")


@_getter("TensorShapeProto", "TF_Buffer* value")
def _shape_proto(oper: Operation, attr_name: str, value: Pointer) -> None:
    """Fills the buffer with a TensorShapeProto."""
    put(value, _value(oper, attr_name, "shape"))


@_getter("TensorShapeProtoList", "TF_Buffer** values, int max_values")
def _shape_protos(oper: Operation, attr_name: str, values: Pointer | None, max_values: int) -> None:
    """Writes a TensorShapeProto for each shape, in buffers that the caller deletes."""
    found = _value(oper, attr_name, "list(shape)")[: max(max_values, 0)]
    fill(values, max_values, list(map(new_buffer, found)) if values else found, "values")


@_getter("ValueProto", "TF_Buffer* output_attr_value")
def _value_proto(oper: Operation, attr_name: str, output_attr_value: Pointer) -> None:
    """Fills the buffer with an AttrValue."""
    put(output_attr_value, _attr(oper, attr_name))


@C_API.function("int TF_OperationGetNumAttrs(TF_Operation* oper)", fails=-1)
def _count(oper: Operation) -> int:
    """Returns how many attributes it has."""
    return len(oper._proto.attr)


def _name_at(oper: Operation, i: int) -> bytes:
    names = sorted(oper._proto.attr)
    if not 0 <= i < len(names):
        message = f"`i` is {i}, but {oper.name!r} has {len(names)} attributes."
        raise errors.OutOfRangeError(None, None, message)
    return encode(names[i])


@C_API.function("int TF_OperationGetAttrNameLength(TF_Operation* oper, int i)", fails=-1)
def _name_length(oper: Operation, i: int) -> int:
    """Returns the length of an attribute's name. They are in alphabetical order."""
    return len(_name_at(oper, i))


@C_API.function(
    "void TF_OperationGetAttrName(TF_Operation* oper, int i, char* output, TF_Status* status)"
)
def _name(oper: Operation, i: int, output: Pointer) -> None:
    """Copies that name, with no zero after it."""
    _copy(output, _name_at(oper, i), "output")


@C_API.function("void TF_TensorFromProto(const TF_Buffer* proto, TF_Tensor* to, TF_Status* status)")
def _tensor_from_proto(proto: Pointer, to: HostTensor) -> None:
    """Gives a tensor the type, the shape and the elements in a serialized TensorProto."""
    read = HostTensor.of(read_constant(parse_buffer(messages.tensor.TensorProto, proto, "proto")))
    to.dtype, to.dims, to.memory = read.dtype, read.dims, read.memory
