"""The message classes. They have a pool of their own, so TensorFlow's can be loaded beside them.

Each file in `definitions` is an attribute of this module, loaded on first use, which holds the
file's messages, enums and enum values: `messages.tensor.TensorProto`. To add a file, write it
there and run `tools/compile_protos.py`.
"""

from __future__ import annotations

import threading
from importlib import resources
from types import SimpleNamespace
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from tapeflow._core import errors

Message = Any  # its fields are known only once its file has been loaded

_pool = descriptor_pool.DescriptorPool()
_loading = threading.RLock()


def __getattr__(stem: str) -> Any:
    compiled = resources.files("tapeflow._protos") / "definitions" / f"{stem}.binpb"
    if not compiled.is_file():
        raise AttributeError(f"There is no compiled {stem}.proto.")
    with _loading:
        if stem not in globals():
            globals()[stem] = _load(stem, compiled.read_bytes())
    return globals()[stem]


def _load(stem: str, compiled: bytes) -> SimpleNamespace:
    (described,) = descriptor_pb2.FileDescriptorSet.FromString(compiled).file
    for imported in described.dependency:
        __getattr__(imported.removesuffix(".proto"))
    _pool.Add(described)
    file = _pool.FindFileByName(described.name)
    members = {name: _class(stem, found) for name, found in file.message_types_by_name.items()}
    for name, enum in file.enum_types_by_name.items():
        members[name] = EnumTypeWrapper(enum)
        members.update(members[name].items())
    return SimpleNamespace(**members)


def _class(scope: str, descriptor: Any) -> Any:
    """Returns a message's class, under a name by which pickle finds it here."""
    made: Any = message_factory.GetMessageClass(descriptor)
    made.__module__, made.__qualname__ = __name__, f"{scope}.{descriptor.name}"
    made.__reduce__ = _reduce  # protobuf's own looks for nested classes in the default pool
    for nested in descriptor.nested_types:
        setattr(made, nested.name, _class(made.__qualname__, nested))
    return made


def _reduce(proto: Message) -> tuple[Any, ...]:
    return parse, (type(proto), proto.SerializePartialToString())


def parse(kind: Any, data: bytes) -> Message:
    """Returns the message of class `kind` in `data`, or raises InvalidArgumentError."""
    try:
        return kind.FromString(data)
    except message.DecodeError:
        raise errors.invalid(f"These {len(data)} bytes are not a valid {kind.__name__}.") from None
