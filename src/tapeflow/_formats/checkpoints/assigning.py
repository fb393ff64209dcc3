"""Giving objects their saved values: all of them, or none."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tapeflow._core import errors
from tapeflow._core.state import eager_target, init_scope
from tapeflow._core.tensor import EagerTensor, Tensor
from tapeflow._core.trackable import VARIABLE_VALUE, Trackable
from tapeflow._formats.checkpoints.object_graph import tensor_of, values_of
from tapeflow._formats.checkpoints.ops import restore_op
from tapeflow._formats.checkpoints.reading import BundleReader
from tapeflow._ops.variables import ResourceVariable, Variable

# So many bytes of new values may wait in memory beside the old ones. The rest are read twice: to
# be checked before anything changes, and again to replace the old ones.
HELD_BYTES = 1 << 25


class Assignment(NamedTuple):
    """`keys` says where each of the object's values is in the bundle."""

    trackable: Trackable
    keys: Mapping[str, str]


def assign(reader: BundleReader, assignments: Iterable[Assignment]) -> None:
    """Checks every dtype, shape and checksum first, and undoes its work if an object objects."""
    held: list[tuple[Trackable, dict[str, Tensor]]] = []
    streamed: list[Assignment] = []
    room = HELD_BYTES
    with init_scope():
        for trackable, keys in assignments:
            check_fit(reader, trackable, keys)
            size = sum(map(reader.stored_bytes, keys.values()))
            if size > room and keys.keys() == {VARIABLE_VALUE}:
                reader.verify(keys[VARIABLE_VALUE])
                streamed.append(Assignment(trackable, keys))
            else:
                room -= min(size, room)
                held.append((trackable, {name: reader.tensor(key) for name, key in keys.items()}))
        with contextlib.ExitStack() as undo:
            for trackable, tensors in held:
                undo.callback(_put_back, trackable, _snapshot(trackable))
                give(trackable, tensors)
            for trackable, keys in streamed:
                _stream(reader, trackable, keys[VARIABLE_VALUE])
            undo.pop_all()


def assign_in_graph(reader: BundleReader, assignments: Iterable[Assignment]) -> None:
    """Makes the function being traced read the files, and assign, each time that it runs."""
    assignments = list(assignments)
    for trackable, own in assignments:
        check_fit(reader, trackable, own)
    if keys := [key for _, own in assignments for key in own.values()]:
        kinds = [reader.dtype(key) for key in keys]
        tensors = iter(restore_op(reader.prefix, keys, [""] * len(keys), dtypes=kinds))
        for trackable, own in assignments:
            give(trackable, dict(zip(own, tensors)))


def check_fit(reader: BundleReader, trackable: Trackable, keys: Mapping[str, str]) -> None:
    values = values_of(trackable)
    for name, key in keys.items():
        value, dtype, shape = values[name], reader.dtype(key), reader.shape(key)
        if not isinstance(value, Tensor | Variable):
            continue  # a function, which is not called just to be checked
        if value.dtype is not dtype:
            raise errors.invalid(
                f"Cannot restore {key} from {reader.prefix}: it was saved as {dtype.name}, "
                f"but is now {value.dtype.name}."
            )
        is_fixed = isinstance(value, Variable) or name == VARIABLE_VALUE
        if is_fixed and not value.shape.is_compatible_with(shape):
            raise ValueError(
                f"Cannot restore {key} from {reader.prefix}: the saved shape {shape} is "
                f"incompatible with the variable's shape {value.shape}."
            )


def give(trackable: Trackable, tensors: Mapping[str, Tensor]) -> None:
    if type(trackable)._restore_from_tensors is not Trackable._restore_from_tensors:
        trackable._restore_from_tensors(tensors)
        return
    for name, variable in trackable._gather_saveables_for_checkpoint().items():
        variable.assign(tensors[name])


def _snapshot(trackable: Trackable) -> dict[str, Tensor] | None:
    """Reading a variable copies nothing. An object that is still blank may have no values."""
    try:
        return {name: tensor_of(value) for name, value in values_of(trackable).items()}
    except Exception:
        return None


def _put_back(trackable: Trackable, tensors: Mapping[str, Tensor] | None) -> None:
    if tensors is not None:
        give(trackable, tensors)


def _stream(reader: BundleReader, trackable: Trackable, key: str) -> None:
    """A large variable on the host lets go of its old value first, as it may fill the memory."""
    variable = values_of(trackable)[VARIABLE_VALUE]
    handle: Any = variable.handle if type(variable) is ResourceVariable else None
    is_plain = type(handle) is EagerTensor and eager_target() is None and variable.dtype.size
    if not is_plain or reader.stored_bytes(key) <= HELD_BYTES:
        give(trackable, {VARIABLE_VALUE: reader.tensor(key)})
        return
    cell = handle._array.item()
    with cell.lock:
        cell.array = np.broadcast_to(np.zeros((), variable.dtype._numpy), reader.shape(key))
        cell.array = reader.read(key)
