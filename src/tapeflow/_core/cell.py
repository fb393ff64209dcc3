"""The storage behind a variable, and the resource tensor that points to it."""

from __future__ import annotations

import ctypes
import math
import os
import sys
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import DType
from tapeflow._core.shapes import TensorShape
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Array, EagerTensor, Tensor, new_key, wrap

ALIGNMENT = 64  # a cache line, and the widest vector


class Block(np.ndarray):
    """The memory under an aligned array.

    NumPy makes a view's `base` the furthest ancestor of the same type. With this type beneath it,
    an aligned array is that ancestor, so its reference count shows all of its views.
    """


def aligned_empty(shape: Sequence[int], dtype: np.dtype) -> Array:
    """Returns an uninitialised array that starts on a cache line."""
    return aligned_in(Block(math.prod(shape) * dtype.itemsize + ALIGNMENT, np.uint8), shape, dtype)


def aligned_in(block: Any, shape: Sequence[int], dtype: np.dtype) -> Array:
    address = ctypes.addressof(ctypes.c_char.from_buffer(block))  # quicker than `block.ctypes`
    return np.ndarray(shape, dtype, block, -address % ALIGNMENT)


def aligned_copy(array: Array) -> Array:
    if array.dtype.hasobject:
        return array.copy()
    copy = aligned_empty(array.shape, array.dtype)
    copy[...] = array
    return copy


class Cell:
    """A variable's current value. Hold `lock` to read `array`, replace it or write to it.

    Readers keep the array itself, not a copy. That is safe because it is written in place only
    while nothing else refers to it. A cell without a value has no `array`, and asking for it
    raises NotFoundError.
    """

    __slots__ = ("__weakref__", "array", "lock", "name", "spec")

    def __init__(self, array: Array | None, dtype: DType, shape: TensorShape, name: str) -> None:
        if array is not None:
            self.array = array
        self.spec, self.name = TensorSpec(shape, dtype), name
        self.lock = threading.RLock()
        _cells.add(self)

    def __getattr__(self, name: str) -> Any:
        if name == "array":
            raise errors.NotFoundError(None, None, self.absence())
        raise AttributeError(name)

    @property
    def has_value(self) -> bool:
        try:
            return self.array is not None
        except errors.NotFoundError:
            return False

    def absence(self) -> str:
        return f"Could not find variable {self.name!r}: it was destroyed, or never assigned."

    def writable(self) -> Array:
        """Returns the array for an update in place, after copying it if anything else can see it.

        The caller holds the lock, and has no reference of its own to the array yet.
        """
        if type(self.array.base) is not Block or sys.getrefcount(self.array) > _UNSHARED:
            self.array = aligned_copy(self.array)
        return self.array

    def contiguous(self) -> Array:
        """Returns the array for compiled code to read. The caller holds the lock."""
        if type(self.array.base) is not Block:
            self.array = aligned_copy(self.array)
        return self.array

    def new_handle(self) -> EagerTensor:
        holder = np.empty((), object)
        holder[()] = self
        handle = wrap(holder, dtypes.resource)
        handle._key = new_key()
        return handle

    def __repr__(self) -> str:
        return f"<ResourceHandle {self.name!r}: {self.spec.dtype.name}, {self.spec.shape}>"


def held_spec(handle: Tensor) -> TensorSpec:
    """Returns the dtype and shape of the variable that a resource tensor points to."""
    value = handle._value
    if value is not None:
        return value.item().spec
    if hasattr(handle, "_held"):
        return handle._held
    # It is the output of an op in a graph.
    op, inputs, attrs, _ = handle._node  # type: ignore[attr-defined]
    if op.name == "VarHandleOp":
        return TensorSpec(attrs["shape"], attrs["dtype"])
    if op.name == "Identity":
        return held_spec(inputs[0])
    raise errors.invalid(f"{op.name} gave a handle, but the variable behind it is not known.")


def _renew_locks() -> None:
    """A thread that held a lock at a fork does not exist in the child."""
    for cell in _cells:
        cell.lock = threading.RLock()


_cells: weakref.WeakSet[Cell] = weakref.WeakSet()
_probe = Cell(np.empty(0), dtypes.float64, TensorShape([0]), "")
_UNSHARED = sys.getrefcount(_probe.array)
del _probe

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
