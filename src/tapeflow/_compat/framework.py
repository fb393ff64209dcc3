"""Scratch graphs, conditions that may be known early, and the mark of a tensor-like class."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from tapeflow._core import names
from tapeflow._core.state import inside_function, thread, tracing_into
from tapeflow._core.static import get_static_value
from tapeflow._core.tensor import Tensor
from tapeflow._function.control_flow import cond
from tapeflow._graph.operations import FunctionGraph


class TensorLike:
    """The base of a library's class that `tf.is_tensor` should accept."""

    is_tensor_like = True


class FuncGraph(FunctionGraph):
    """A graph in which to try ops out, for their shapes and dtypes."""

    def __init__(self, name: str) -> None:
        super().__init__(name, thread.target if inside_function() else None)

    @contextlib.contextmanager
    def as_default(self) -> Iterator[FuncGraph]:
        with tracing_into(self), names.name_scope(""):
            yield self


def smart_constant_value(pred: Any) -> bool | None:
    """Returns a condition's value, or None if that is known only when its graph runs."""
    if isinstance(pred, Tensor):
        value = get_static_value(pred)
        return None if value is None else bool(value)
    if pred in (0, 1):
        return bool(pred)
    raise TypeError(f"`pred` must be a tensor, a bool, 0 or 1, not {pred!r}.")


def smart_cond(
    pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], name: str | None = None
) -> Any:
    """Is `tf.cond`, but traces only one branch if the condition is known."""
    known = smart_constant_value(pred)
    return cond(pred if known is None else known, true_fn, false_fn)
