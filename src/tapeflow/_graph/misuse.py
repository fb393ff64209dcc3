"""What to tell a user who treats a symbolic tensor as a value, or lets it out of its graph."""

from __future__ import annotations

import sys
from types import CodeType
from typing import TYPE_CHECKING

from tapeflow._core.state import thread

if TYPE_CHECKING:
    from tapeflow._graph.graph import SymbolicTensor

# Code and an offset into it. Finding the line takes a search, which only an error has time for.
Place = tuple[CodeType, int]

_CURES = {
    "a Python bool": (
        "Use tf.cond or tf.where. AutoGraph does that for `if`, `while`, `and`, `or` and `not`, "
        "where it is on and can read the source."
    ),
    "a Python number": "Use tf.cast to change its dtype, and TensorFlow's ops to compute with it.",
    "a Python index": (
        "Use tf.gather on a tensor, tf.switch_case to choose among functions, or tf.range to count."
    ),
    "a Python sequence": (
        "Use tf.map_fn or tf.while_loop. AutoGraph does that for a `for` statement, where it is on "
        "and can read the source, but never for a comprehension."
    ),
    "a NumPy value": (
        "Use TensorFlow's ops on it, tf.print to see it, tf.numpy_function to hand it to NumPy, or "
        "return it from the function."
    ),
}


def user_place() -> Place:
    """Returns where the innermost code that is not ours has come to."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tapeflow."):
        frame = frame.f_back
    return frame.f_code, frame.f_lasti


def _shown(place: Place) -> str:
    import linecache

    code, offset = place
    lines = (line for start, stop, line in code.co_lines() if start <= offset < stop)
    line = next(lines, None) or code.co_firstlineno
    text = linecache.getline(code.co_filename, line).strip()
    return f"{code.co_filename}:{line}" + (f": {text}" if text else "")


def no_value(tensor: SymbolicTensor, use: str) -> str:
    if tensor._home.names_operations:
        return (
            f"{tensor!r} cannot serve as {use}, since it has a value only when a session runs it."
        )
    graph = thread.target
    while graph is not None and graph is not tensor._home:
        graph = getattr(graph, "outer", None)
    if graph is None:
        return leaked(tensor)
    return (
        f"{tensor!r} cannot serve as {use}, since it has no value while tf.function traces. "
        f"{_CURES[use]}\n  It is used at {_shown(user_place())}"
    )


def leaked(tensor: SymbolicTensor) -> str:
    if tensor._home.names_operations:
        return f"{tensor!r} belongs to a tf.Graph. Use it inside `with graph.as_default():`."
    return (
        f"{tensor!r} belongs to a trace of `{tensor._home.name}`, and has no meaning outside it. "
        "Return it from that function, branch or loop, or assign it to a tf.Variable. To collect "
        "values in a loop, use a tf.TensorArray, not a Python list.\n"
        f"  It was made at {_shown(tensor._place)}\n  It is used at {_shown(user_place())}"
    )
