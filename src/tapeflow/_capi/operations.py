"""`TFE_Op`: a call of an op or a named function, which C puts together and then executes."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Sequence
from typing import Any

from tapeflow._capi import function_ops
from tapeflow._capi.contexts import Context
from tapeflow._capi.executors import CancellationManager
from tapeflow._capi.function_ops import FUNCTION_OPS
from tapeflow._core import cancellation, catalog, dispatch, errors
from tapeflow._core.context import _check_policy, attracting_device, current_placement
from tapeflow._core.device import Device, HostDevice
from tapeflow._core.device_names import DeviceSpec
from tapeflow._core.fast_paths import call_checked
from tapeflow._core.op import REGISTRY, Attrs, Op
from tapeflow._core.schema import Arg, Attr, Schema
from tapeflow._core.state import thread
from tapeflow._core.tensor import EagerTensor, Tensor


def find_op(name: str) -> Op:
    if catalog.find_op(name) is None:
        raise errors.NotFoundError(None, None, f"There is no op or function named {name!r}.")
    return REGISTRY[name]


def find_schema(name: str) -> Schema:
    return FUNCTION_OPS[name][0] if name in FUNCTION_OPS else find_op(name).schema


@functools.cache
def attrs_of(schema: Schema) -> dict[str, Attr]:
    return schema.attrs


@functools.cache
def _deciding_inputs(schema: Schema) -> dict[str | None, int]:
    """Returns which input each type attribute follows from, unless lists make that vary."""
    names = [] if schema.lists else [arg.type_attr for arg in schema.inputs]
    return {name: names.index(name) for name in names if name in schema.inferred}


@functools.lru_cache
def canonical_device(name: str | None) -> str:
    if name and not name.startswith("/"):
        raise errors.invalid(f"`device_name` must start with a slash, as '/cpu:0' does: {name!r}.")
    return DeviceSpec.from_string(name or "").to_string()


def _length_attr(arg: Arg) -> str:
    """Returns the name of the number, or the list of types, that gives a list's length."""
    return arg.number_attr or arg.type_attr or ""


class Operation:
    """A `TFE_Op`. `attrs` holds Python values, and a function in it is a name.

    `op` is None for a function, which has no `schema` either, and for one of `FUNCTION_OPS`.
    """

    # Defaults stand here, so that making one takes few steps.
    op: Op | None = None
    schema: Schema | None = None
    error: errors.OpError | None = None
    manager: CancellationManager | None = None
    _surplus = 0  # by how much the handles outnumber the schema's inputs that they fill

    def __init__(self, context: Context, name: str, device_name: str = "") -> None:
        if name in REGISTRY and name not in FUNCTION_OPS and name not in context.functions:
            self.op = op = REGISTRY[name]
            self.schema = op.schema
        elif name not in context.functions:
            self.schema = find_schema(name)
            self.op = None if name in FUNCTION_OPS else REGISTRY[name]
        self.context, self.name, self.device_name = context, name, device_name
        self.inputs: list[Tensor] = []
        self.attrs: dict[str, Any] = {}
        self.kinds: dict[str, str] = {}  # of the attributes that C has set

    @classmethod
    def of(
        cls, context: Context, op: Op, inputs: Sequence[Tensor], attrs: Attrs, device_name: str
    ) -> Operation:
        """Returns the call that a device was asked to run."""
        operation = cls(context, op.name, device_name)
        lengths = [_length_attr(arg) for arg in op.schema.inputs if arg.is_list]
        operation.attrs = {name: op._attr(name, inputs, attrs) for name in lengths} | dict(attrs)
        operation.inputs = list(inputs)
        return operation

    def reset(self, name: str, device_name: str = "") -> None:
        self.__dict__ = vars(Operation(self.context, name, device_name))

    def defer(self, error: errors.OpError) -> None:
        self.error = self.error or error

    def add_inputs(self, tensors: Sequence[Tensor]) -> None:
        """Adds the handles for an input that is a list."""
        if self.schema is not None:
            args = self.schema.inputs[len(self.inputs) - self._surplus :]
            if not (args and args[0].is_list):
                raise errors.invalid(f"{self.name}: the next input is not a list.")
            length = tuple(tensor.dtype for tensor in tensors) if args[0].mixed else len(tensors)
            self.attrs.setdefault(_length_attr(args[0]), length)
            self._surplus += len(tensors) - 1
        self.inputs += tensors

    def set_attr(self, name: str, kind: str, value: Any) -> None:
        """Sets an attribute, unless it has been set or has followed from an input."""
        schema = self.schema
        if schema is not None and name not in schema.hints:
            attr = attrs_of(schema).get(name)
            if attr is not None and attr.kind != kind:
                raise errors.invalid(f"{self.name}: `{name}` is of type {attr.kind}, not {kind}.")
            if _deciding_inputs(schema).get(name, sys.maxsize) < len(self.inputs):
                return
        if name not in self.attrs:
            self.attrs[name], self.kinds[name] = value, kind

    def attr_kinds(self) -> dict[str, str]:
        """Returns the types of the attributes that are declared or set."""
        declared = attrs_of(self.schema) if self.schema else {}
        return {name: attr.kind for name, attr in declared.items()} | self.kinds

    def length(self, arg: Arg) -> int:
        """Returns how many tensors an input or output has."""
        if not arg.is_list:
            return 1
        name = _length_attr(arg)
        if name not in self.attrs:
            message = f"{self.name}: the length of `{arg.name}` is not known until `{name}` is set."
            raise errors.NotFoundError(None, None, message)
        return len(self.attrs[name]) if arg.mixed else self.attrs[name]

    def execute(self, room: int = sys.maxsize) -> Sequence[Tensor]:
        """Returns the flat outputs, of which there may be at most `room`, and drops the inputs."""
        if self.error is not None:
            raise errors.reworded(self.error, self.error.message)
        context = self.context
        choices, device = context.choices, None
        is_placed = choices.executor.queue or thread.target or context.core.logs_placement
        if self.device_name:
            device = context.device(self.device_name, softly=True)
            stays = device is context.core.host and {EagerTensor}.issuperset(map(type, self.inputs))
            is_placed = is_placed or not stays
        if choices.policy != "silent":
            self._check_policy(choices.policy, device)
        if not (is_placed or self.manager):
            return self._run(room)
        with context.scope(device) if is_placed else contextlib.nullcontext():
            if self.manager is None:
                return self._run(room)
            if self.op is None:
                self.manager.refuse_if_cancelled(self.name)
            parts = (*cancellation.participations(), self.manager.participation)
            with cancellation.taking_part(parts):
                return self._run(room)

    def _check_policy(self, policy: str, device: Device | None) -> None:
        device = device or attracting_device(self.inputs) or self.context.core.host
        if self.op is not None and isinstance(device, HostDevice):
            _check_policy(policy, device, self.op, self.inputs)

    def _run(self, room: int) -> Sequence[Tensor]:
        op = self.op
        if op is None:
            return self._run_function(room)
        schema = op.schema
        if self.attrs or schema.required or schema.lists or len(self.inputs) != len(schema.inputs):
            attrs = self._accepted_attrs(op)
        else:
            attrs = schema.defaults
        inputs = dispatch.accept_inputs(op, schema.group(self.inputs, attrs), attrs)
        if not (schema.single and room > 0):
            self._check_room(len(op.output_dtypes(inputs, attrs)), room)
        self.inputs, self._surplus = [], 0
        if schema.output_like is None or op.check_eagerly or op.stateful:
            return dispatch.execute(op, inputs, attrs)
        return (call_checked(op, inputs, attrs, inputs[schema.output_like].dtype),)

    def _run_function(self, room: int) -> Sequence[Tensor]:
        if self.schema is None:
            outputs = function_ops.call(self.context, self.name, self.inputs)
        elif any(self._holds_graph(attr) for attr in self.schema.explicit.values()):
            self.op = find_op(self.name)  # a device is passing on the call that it was given
            return self._run(room)
        else:
            self._check_input_count(self.schema)
            if missing := [name for name in self.schema.explicit if name not in self.attrs]:
                raise errors.invalid(f"{self.name} needs the attribute `{missing[0]}`.")
            attrs = {name: self.attrs[name] for name in self.schema.explicit}
            outputs = FUNCTION_OPS[self.name][1](self.context, self.inputs, **attrs)
        self._check_room(len(outputs), room)
        self.inputs, self._surplus = [], 0
        return outputs

    def _holds_graph(self, attr: Attr) -> bool:
        return attr.kind == "func" and not isinstance(self.attrs.get(attr.name, ""), str)

    def _accepted_attrs(self, op: Op) -> Attrs:
        """Returns the kernel's attributes. As in TensorFlow, those that it lacks are dropped."""
        schema = op.schema
        given = {name: value for name, value in self.attrs.items() if name in schema.explicit}
        # Where the lists can differ in length, only the attributes tell them apart.
        lengths = dispatch.accept_attrs(op, given) if schema.list_lengths else {}
        self._check_input_count(schema, lengths)
        for name, value in self.attrs.items():
            if name in schema.inferred and self.inputs:
                index = _deciding_inputs(schema).get(name)
                found = (
                    op._attr(name, self.inputs, lengths)
                    if index is None
                    else self.inputs[index].dtype
                )
                if found is not value and found != (list(value) if type(value) is tuple else value):
                    message = f"{op.name}: `{name}` is set to {value!r}, but the inputs make it"
                    raise errors.invalid(f"{message} {found!r}.")
        # On a task, all clients see the same names.
        is_remote = getattr(current_placement().device, "is_remote", False)
        if given.get("shared_name") and "container" in schema.explicit and not is_remote:
            prefix = self.context.container
            given["container"] = prefix + given.get("container", "").removeprefix(prefix)
        return dispatch.accept_attrs(op, given)

    def _check_input_count(self, schema: Schema, attrs: Attrs | None = None) -> None:
        in_lists = len(self.inputs) - len(schema.inputs) + schema.lists
        least = sum(arg.number_attr is not None for arg in schema.inputs) if schema.lists else 0
        if schema.list_lengths and attrs:
            is_wrong = in_lists != sum(schema.list_lengths(attrs))
        else:
            is_wrong = in_lists < least or bool(
                in_lists % schema.lists if schema.lists else in_lists
            )
        if is_wrong:
            names = ", ".join(arg.name + "..." * arg.is_list for arg in schema.inputs)
            raise errors.invalid(f"{self.name} takes ({names}), but has {len(self.inputs)} inputs.")

    def _check_room(self, count: int, room: int) -> None:
        if count > room:
            raise errors.invalid(f"`num_retvals` is {room}, but {self.name} has {count} outputs.")
