"""An op's schema as an OpDef, and the attributes that a schema makes needless."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from tapeflow._core.dtypes import ANY, TypeSet
from tapeflow._core.op import REGISTRY, Op
from tapeflow._core.schema import REQUIRED, Arg, Attr
from tapeflow._protos import messages
from tapeflow._protos.attributes import write_attr
from tapeflow._protos.messages import Message


def op_def(op: Op) -> Message:
    schema = op.schema
    return messages.op_def.OpDef(
        name=op.name,
        input_arg=map(_arg_def, schema.inputs),
        output_arg=map(_arg_def, schema.outputs),
        attr=map(_attr_def, schema.attrs.values()),
        is_stateful=op.stateful,
    )


def _arg_def(arg: Arg) -> dict[str, Any]:
    return {
        "name": arg.name,
        "type": arg.dtype and int(arg.dtype),
        "type_list_attr" if arg.mixed else "type_attr": arg.type_attr,
        "number_attr": arg.number_attr,
    }


def _attr_def(attr: Attr) -> dict[str, Any]:
    fields: dict[str, Any] = {"name": attr.name, "type": attr.kind}
    if attr.default is not REQUIRED:
        fields["default_value"] = write_attr(attr.kind, attr.default)
    if not isinstance(attr.allowed, TypeSet):
        fields["allowed_values"] = attr.allowed and write_attr("list(string)", attr.allowed)
    elif attr.allowed.mask != ANY.mask:
        fields["allowed_values"] = write_attr("list(type)", attr.allowed)
    return fields


@functools.cache
def defaults_of(op: Op) -> dict[str, Message]:
    """Returns the AttrValue of each attribute that has a default."""
    attrs = op.schema.attrs.values()
    return {a.name: write_attr(a.kind, a.default) for a in attrs if a.default is not REQUIRED}


def strip_defaults(nodes: Iterable[Message]) -> None:
    """Drops the attributes that have their defaults, of which an older reader may not know."""
    for node in nodes:
        for name, default in defaults_of(REGISTRY[node.op]).items() if node.op in REGISTRY else ():
            if name in node.attr and node.attr[name] == default:
                del node.attr[name]
