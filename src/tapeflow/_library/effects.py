"""TensorFlow's ways to order effects. Ours happen in program order, so little is left to do."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any

from tapeflow._core import nest
from tapeflow._core.composite import CompositeTensor
from tapeflow._core.conversion import as_tensor
from tapeflow._core.state import graph_in_hand, inside_function
from tapeflow._core.tensor import Operand
from tapeflow._ops.reshaping import identity


def _check_dependencies(caller: str, items: Iterable[Any]) -> None:
    """None is allowed, since it is what an op without outputs returns."""
    if inside_function():
        for item in items:
            if item is not None and not isinstance(item, (Operand, CompositeTensor)):
                raise TypeError(f"{caller}: expected the result of an op, not {item!r}.")


def control_dependencies(control_inputs: Any) -> contextlib.AbstractContextManager[None]:
    """Returns a context whose ops run after `control_inputs`. Callables among them are called."""
    if graph := graph_in_hand():
        return graph.control_dependencies(control_inputs)
    done = [item() if callable(item) else item for item in control_inputs or ()]
    _check_dependencies("control_dependencies", done)
    return contextlib.nullcontext()


def group(*inputs: Any, **kwargs: Any) -> Any:
    """Stands for the completion of all of `inputs`, which have run by the time it does."""
    if unknown := kwargs.keys() - {"name"}:
        raise ValueError(f"group: unknown keyword arguments {sorted(unknown)}.")
    if graph := graph_in_hand():
        return graph.group(inputs, kwargs.get("name") or "group_deps")
    _check_dependencies("group", nest.flatten(inputs))
    return None


def no_op(name: str | None = None) -> Any:
    """Does nothing. In a `tf.Graph` it returns an operation, as `group` does."""
    return (graph := graph_in_hand()) and graph.group((), name or "NoOp")


def last_operation() -> Any:
    """What a function whose op has no outputs returns: None, or in a `tf.Graph` that op."""
    return (graph := graph_in_hand()) and graph.get_operations()[-1]


def completed(tensors: Any, control_inputs: Any = None, name: str | None = None) -> Any:
    """Returns `tensors`, once they and `control_inputs` have all been computed."""
    if not inside_function():
        return tensors
    if graph := graph_in_hand():
        with graph.control_dependencies(
            [x for x in (*tensors, *(control_inputs or ())) if x is not None]
        ):
            return [x if x is None else identity(x) for x in tensors]
    _check_dependencies("tuple", control_inputs or ())
    if not len(tensors):
        raise ValueError("tuple: `tensors` must hold at least one tensor.")
    return [x if x is None or isinstance(x, CompositeTensor) else as_tensor(x) for x in tensors]
