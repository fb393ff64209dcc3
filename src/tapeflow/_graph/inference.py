"""Works out small values while a graph is built, so that shape arithmetic has known results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.kernels import run_kernel
from tapeflow._core.op import Attrs, Op
from tapeflow._core.static import partial_value, partly_known
from tapeflow._core.tensor import Array, wrap

if TYPE_CHECKING:
    from tapeflow._graph.graph import SymbolicTensor

SMALL = 256  # elements; more are cheaper to compute in fused code than to keep
_MOST_SIZES = 32


def infer_values(
    op: Op, inputs: Sequence[SymbolicTensor], attrs: Attrs, outputs: Sequence[SymbolicTensor]
) -> None:
    """Fills in what can be known of the outputs' values."""
    if op.value_rule is not None:
        _learn(outputs[0], op.value_rule(*op.schema.group(inputs), **attrs))
    elif op.stateful or any(y.dtype is dtypes.variant for y in outputs):
        return
    elif all(x._value is not None and x._value.size <= SMALL for x in inputs):
        if all((y.shape.num_elements() or 0) <= SMALL for y in outputs):
            _fold(op, inputs, attrs, outputs)
    elif op.moves_data and any(x._partial is not None or x._value is not None for x in inputs):
        _move_partial_values(op, inputs, attrs, outputs)


def _fold(
    op: Op, inputs: Sequence[SymbolicTensor], attrs: Attrs, outputs: Sequence[SymbolicTensor]
) -> None:
    try:
        results = run_kernel(op, [wrap(x._value, x.dtype) for x in inputs], attrs)  # type: ignore[arg-type]
    except errors.OpError:
        return  # it is for the call to raise
    for output, result in zip(outputs, results):
        output._dims, output._value = result._dims, result._array


def _move_partial_values(
    op: Op, inputs: Sequence[SymbolicTensor], attrs: Attrs, outputs: Sequence[SymbolicTensor]
) -> None:
    if not all(y.dtype in dtypes.INDICES and _may_hold_sizes(y) for y in outputs):
        return
    operands = []
    for arg, value in zip(op.schema.inputs, op.schema.group(inputs)):
        moved = arg.type_attr == op.schema.outputs[0].type_attr
        arrays = [
            _as_objects(x) if moved else x._value for x in (value if arg.is_list else [value])
        ]
        if any(array is None for array in arrays):
            return
        operands.append(arrays if arg.is_list else arrays[0])
    try:
        results = op.kernel(*operands, **attrs)
    except (ValueError, IndexError, errors.OpError):
        return
    for output, result in zip(outputs, [results] if op.schema.single else results):
        _learn(output, np.asarray(result, object))


def _may_hold_sizes(tensor: SymbolicTensor) -> bool:
    size = tensor.shape.num_elements()
    return size is not None and size <= _MOST_SIZES


def _as_objects(tensor: SymbolicTensor) -> Array | None:
    if not _may_hold_sizes(tensor):
        return None
    value = partial_value(tensor)
    if value is None:
        value = partly_known([None] * tensor.shape.num_elements()).reshape(tensor.shape)  # type: ignore[operator]
    return value.astype(object)


def _learn(tensor: SymbolicTensor, value: Array | None) -> None:
    if value is None:
        return
    if any(item is None for item in value.flat):
        tensor._partial = value
    else:
        tensor._value = value.astype(tensor.dtype._numpy)
