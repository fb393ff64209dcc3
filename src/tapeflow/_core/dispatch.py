"""The general path of an op call: accept the arguments, execute, tell the recorders."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tapeflow._core import errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.deferral import PendingTensor, defer
from tapeflow._core.dtypes import INDICES, DType, int32
from tapeflow._core.kernels import run_kernel
from tapeflow._core.literals import from_literal
from tapeflow._core.schema import REQUIRED, Arg
from tapeflow._core.state import inside_function, thread
from tapeflow._core.tensor import EagerTensor, Operand, Tensor

if TYPE_CHECKING:
    from tapeflow._core.op import Attrs, Op

_INT = frozenset([int])


def accept_attrs(op: Op, given: dict[str, Any]) -> dict[str, Any]:
    """Returns all the attributes that the kernel takes, checked and with defaults."""
    schema = op.schema
    attrs = schema.defaults.copy()
    for name, value in given.items():
        if name in attrs:
            if value is not None:
                attrs[name] = schema.explicit[name].accept(op.name, value)
        elif name not in schema.hints:
            raise TypeError(f"{op.name} has no attribute `{name}`.")
    for name in schema.required:
        if attrs[name] is REQUIRED:
            raise TypeError(f"{op.name} needs the attribute `{name}`.")
    return attrs


def accept_inputs(op: Op, values: Sequence[Any], attrs: Attrs) -> list[Tensor]:
    """Returns the inputs as a flat list of tensors whose dtypes the op allows."""
    args: Sequence[Arg] = op.schema.inputs
    if len(values) != len(args):
        raise TypeError(f"{op.name} takes {len(args)} inputs, but was given {len(values)}.")
    if tensors := (_accept_list_quickly if op.schema.lists else _accept_quickly)(op, values):
        return tensors
    if op.schema.lists:
        args, values = _spread(op, args, values, attrs)
    # Tensors settle the type attributes first, and Python values then follow them.
    settled: dict[str | None, DType] = {}
    for arg, value in zip(args, values):
        if isinstance(value, Operand):
            settled.setdefault(arg.type_attr, value.dtype)  # type: ignore[attr-defined]
    tensors = []
    for arg, value in zip(args, values):
        name = arg.type_attr
        if name is None or name in attrs or arg.mixed:
            wanted = None if arg.mixed else arg.dtype or attrs[name or ""]
            tensor = as_tensor(value, wanted)
        else:
            allowed, wanted = op.types[name], settled.get(name)
            tensor = as_tensor(value, wanted)
            if tensor.dtype._bit & allowed.mask == 0:
                tensor = _as_allowed(op, arg, value, tensor)
            settled.setdefault(name, tensor.dtype)
        if wanted is not None and tensor.dtype is not wanted:
            raise (type_error if isinstance(value, Operand) else TypeError)(
                f"{op.name}: `{arg.name}` has dtype {tensor.dtype.name}, but must be "
                f"{wanted.name}{' like the other inputs' if name else ''}. Use tf.cast."
            )
        tensors.append(tensor)
    return tensors


def _accept_quickly(op: Op, values: Sequence[Any]) -> list[Tensor]:
    """Handles the usual call, in which no input needs another's dtype. Returns [] for the rest."""
    tensors: list[Tensor] = []
    for value, (mask, leader, is_alone) in zip(values, op.schema.input_checks):
        if not isinstance(value, Tensor):
            if not (is_alone or isinstance(value, Operand)):
                return []
            value = _as_indices(value) if mask & INDICES.mask == mask else as_tensor(value)
        dtype = value.dtype
        if not dtype._bit & mask or (leader is not None and tensors[leader].dtype is not dtype):
            return []
        tensors.append(value)
    return tensors


def _accept_list_quickly(op: Op, values: Sequence[Any]) -> list[Tensor]:
    """Likewise, for an op whose only list comes first, and holds tensors of one dtype."""
    schema, items, tensors = op.schema, values[0], []
    is_usual = schema.lists == 1 and schema.inputs[0].number_attr and not schema.list_lengths
    if is_usual and type(items) is list and items:
        for item in items:
            if not isinstance(item, Tensor) or item.dtype is not items[0].dtype:
                return []
        tensors = _accept_quickly(op, (items[0], *values[1:]))
    return tensors and items + tensors[1:]


def _as_indices(value: Any) -> Tensor:
    shared = plain_indices(value) if thread.target is None else None
    if shared is not None:
        return shared
    return as_tensor(value, int32 if type(value) is tuple and not value else None)


def plain_indices(value: Any) -> Tensor | None:
    """Axes and shapes come again and again, so each int, or short run of ints, has one tensor."""
    kind = type(value)
    if kind is int:
        return _shared_indices(value)
    if (kind is tuple or kind is list) and len(value) < 9 and _INT.issuperset(map(type, value)):
        return _shared_indices(tuple(value))
    return None


@functools.lru_cache(maxsize=1024)
def _shared_indices(value: int | tuple[int, ...]) -> Tensor:
    return from_literal(value, int32 if value == () else None)


def _spread(
    op: Op, args: Sequence[Arg], values: Sequence[Any], attrs: Attrs
) -> tuple[list[Arg], list[Any]]:
    lengths = op.schema.list_lengths and op.schema.list_lengths(attrs)
    flat_args: list[Arg] = []
    flat_values: list[Any] = []
    for arg, value in zip(args, values):
        if arg.is_list and not isinstance(value, (list, tuple)):
            raise TypeError(f"{op.name}: `{arg.name}` must be a list, not {value!r}.")
        items = value if arg.is_list else [value]
        if not items and not arg.mixed and not lengths:
            raise errors.invalid(f"{op.name}: `{arg.name}` must hold at least one tensor.")
        flat_args += [arg] * len(items)
        flat_values += items
    if lengths and lengths != (given := [len(x) for arg, x in zip(args, values) if arg.is_list]):
        raise errors.invalid(f"{op.name}: the attributes call for lists of {lengths}, not {given}.")
    return flat_args, flat_values


def _as_allowed(op: Op, arg: Arg, value: Any, tensor: Tensor) -> Tensor:
    """Converts a value whose own choice of dtype the op refuses, such as an empty list of axes."""
    allowed = op.types[arg.type_attr or ""]
    if not isinstance(value, Operand):
        if allowed.default is not None:
            tensor = as_tensor(value, allowed.default)
        elif tensor.shape.num_elements() == 0:
            tensor = as_tensor(value, next(iter(allowed)))
    if tensor.dtype not in allowed:
        raise type_error(
            f"{op.name}: `{arg.name}` has dtype {tensor.dtype.name}, but must be one of "
            f"{', '.join(dtype.name for dtype in allowed)}."
        )
    return tensor


def type_error(message: str) -> Exception:
    """Returns the exception for a wrong dtype, which TensorFlow chooses by mode."""
    return TypeError(message) if inside_function() else errors.invalid(message)


def execute(op: Op, inputs: Sequence[Any], attrs: Attrs) -> Sequence[Tensor]:
    """Runs an op whose arguments were accepted, wherever this thread's ops go."""
    if op.composed:
        return expand(op, inputs, attrs)
    target = thread.target
    run: Any = run_kernel if target is None else target.execute
    if target is None:
        for tensor in inputs:
            kind = type(tensor)
            if kind is PendingTensor or (kind is EagerTensor and tensor._array.size >= op.large):
                run = defer
            elif kind is not EagerTensor:
                run = tensor._home.execute
                break
    outputs = run(op, inputs, attrs)
    for recorder in thread.recorders:
        recorder.record(op, inputs, attrs, outputs)
    return outputs


def expand(op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> list[Tensor]:
    """Executes the ops that a composed op is made of."""
    try:
        results = op.kernel(*op.schema.group(inputs, attrs), **attrs)
    except (errors.InvalidArgumentError, ValueError) as error:
        message = getattr(error, "message", str(error))
        if not message.startswith(f"{op.name}:"):
            message = f"{op.name}: {message}"
        raise (ValueError if inside_function() else errors.invalid)(message) from None
    return [results] if op.schema.single else list(results or ())
