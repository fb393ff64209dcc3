"""Works out why an op stays on NumPy. Only a report asks, so compiling keeps no reasons."""

from __future__ import annotations

import traceback

from tapeflow._compiler.host import current_host
from tapeflow._compiler.lowering import Lowering, has_lowering, is_lowerable
from tapeflow._compiler.values import COMPILED_DTYPES, is_compilable
from tapeflow._core import dtypes
from tapeflow._core.cell import held_spec
from tapeflow._core.op import NoLoweringError
from tapeflow._core.outline import outline_of
from tapeflow._core.state import executing_on
from tapeflow._core.static import fixed_value
from tapeflow._graph.graph import Node
from tapeflow._ops import checks

_NATIVE_DTYPES = dtypes.TypeSet(COMPILED_DTYPES, dtypes.variant)


def obstacle(node: Node, takes_lists: bool) -> str:
    """Returns the reason for a node of a specialised body that the compiler refused."""
    lists = [x for x in (*node.inputs, *node.outputs) if x.dtype is dtypes.variant]
    holds_blocks = node.op.replay_rule is not None
    if not all(y.shape.is_fully_defined() for y in node.outputs):
        return "the shape of its result depends on data"
    if reason := lasting_obstacle(node):
        return reason
    if not all(is_compilable(outline_of(x)) for x in lists):
        return "the items of its list vary in shape, or have a dtype that is not compiled"
    if lists and not takes_lists:
        return "lists stay in Python within a loop or branch that runs from there"
    if not is_lowerable(node.outputs):
        return "its result is too large"
    if holds_blocks:
        return "not all that it holds can be compiled"
    if name := _unknown_input(node):
        return f"{name} is known only at run time"
    return "its lowering does not cover these shapes, dtypes or attributes"


def lasting_obstacle(node: Node) -> str | None:
    """Returns a reason that holds whatever the shapes are, if there is one."""
    if not has_lowering(node.op):
        return "it has no lowering"
    if node.op is checks.assert_op or node.op.replay_rule is not None:
        return None  # they only hand such values on
    for tensor in (*node.inputs, *node.outputs):
        dtype = held_spec(tensor).dtype if tensor.dtype is dtypes.resource else tensor.dtype
        if dtype not in _NATIVE_DTYPES:
            return f"the dtype {dtype.name} is not compiled"
    return None


def _unknown_input(node: Node) -> str | None:
    """Lowers the node alone, and names the input whose value the lowering asked for in vain."""
    lowering = Lowering(current_host())
    inputs = list(map(lowering.argument, node.inputs))
    try:
        with executing_on(lowering):
            lowering.execute(node.op, inputs, node.attrs)
    except NoLoweringError as error:
        *_, (frame, _line) = traceback.walk_tb(error.__traceback__)
        if frame.f_code is fixed_value.__code__:
            schema, wanted = node.op.schema, frame.f_locals["tensor"]
            names = (arg.name for arg, x in zip(schema.inputs, schema.group(inputs)) if x is wanted)
            return next((f"the value of `{name}`" for name in names), "a value that it needs")
    return None
