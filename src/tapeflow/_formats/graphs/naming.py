"""Which call of the API an op belongs to, and what TensorFlow would name it.

Eager calls have no time to pass `name` on, so it is read from the frame of the call instead.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

from tapeflow._graph.graph import Node

_BY_OP = {
    "AddV2": "Add",
    "BatchMatMulV2": "MatMul",
    "ConcatV2": "concat",
    "If": "cond",
    "OneHot": "one_hot",
    "Pack": "stack",
    "Range": "range",
    "RealDiv": "truediv",
    "Split": "split",
    "SplitV": "split",
    "Transpose": "transpose",
    "Unpack": "unstack",
    "While": "while",
}
_BY_FUNCTION = {
    **{
        name: name for name in ["clip_by_value", "cond", "ones", "ones_like", "zeros", "zeros_like"]
    },
    **{name: f"random_{name}" for name in ("normal", "uniform")},
    "while_loop": "while",
}
_NAMED_AS_THEIR_OP = ("function", "reduce_", "arg", "gather", "softmax", "conv2d", "matmul", "_")


def api_frames() -> list[FrameType]:
    """Returns our frames that the user's innermost one has led to, from the outside in."""
    frames = []
    frame: Any = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith("tapeflow."):
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def given_name(frames: Sequence[FrameType]) -> tuple[str, Any]:
    """Returns the function that was called and its argument `name`, looking through wrappers."""
    for frame in frames:
        code = frame.f_code
        if "name" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
            return code.co_name, frame.f_locals.get("name")
        if not code.co_flags & inspect.CO_VARKEYWORDS:
            break
        found = inspect.getargvalues(frame)
        if code.co_name == "__call__" and "tapeflow._function" in frame.f_globals["__name__"]:
            break
        if "name" in found.locals[found.keywords or ""]:
            return code.co_name, found.locals[found.keywords or ""]["name"]
    return code.co_name, None


def default_name(function: str, nodes: Sequence[Node]) -> str:
    """Returns the name for the result of a call that was given none, and executed these nodes."""
    if function in _BY_FUNCTION:
        return _BY_FUNCTION[function]
    if len(nodes) > 1 and not function.startswith(_NAMED_AS_THEIR_OP) and function.isidentifier():
        return function
    op = nodes[-1].op.name if nodes else "Const"
    return _BY_OP.get(op, op.lstrip("_"))


def constant_names(nodes: Sequence[Node]) -> dict[int, str]:
    """Names each input, by its id, after the first parameter that it is given for."""
    found: dict[int, str] = {}
    for op, inputs, attrs, _ in nodes:
        for arg, value in zip(op.schema.inputs, op.schema.group(inputs, attrs)):
            for index, tensor in enumerate(value if arg.is_list else [value]):
                found.setdefault(id(tensor), f"{arg.name}_{index}" if arg.is_list else arg.name)
    return found
