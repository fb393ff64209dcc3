"""Runs an op's NumPy kernel, and explains its failure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tapeflow._core import errors
from tapeflow._core.tensor import EagerTensor, quiet, wrap

if TYPE_CHECKING:
    from tapeflow._core.op import Attrs, Op

# glibc hands freed memory back to the system, to be faulted in again for the next op's result,
# until it has seen a larger block freed. This one is never touched, so it costs nothing.
np.empty(16 << 20, np.uint8)


def run_kernel(op: Op, inputs: Sequence[EagerTensor], attrs: Attrs) -> list[EagerTensor]:
    """Runs an op on NumPy, unseen by targets and recorders."""
    schema = op.schema
    if op.check_eagerly:
        op.shape_rule(*schema.group(inputs, attrs), **attrs)
    try:
        return quiet().run(_compute, op, inputs, attrs)
    except MemoryError as error:
        raise errors.ResourceExhaustedError(None, None, f"{op.name}: {error}") from None
    except (ValueError, IndexError, TypeError, ArithmeticError) as error:
        try:
            op.shape_rule(*schema.group(inputs, attrs), **attrs)
        except errors.OpError as explained:
            raise explained from None
        shapes = ", ".join(str(list(tensor._dims)) for tensor in inputs)
        raise errors.invalid(f"{op.name}: {error} (input shapes: {shapes})") from error


def _compute(op: Op, inputs: Sequence[EagerTensor], attrs: Attrs) -> list[EagerTensor]:
    schema = op.schema
    results = op.kernel(*schema.group([tensor._array for tensor in inputs], attrs), **attrs)
    if schema.output_like is not None:
        dtype = inputs[schema.output_like].dtype
        return [wrap(np.asarray(results, dtype._numpy), dtype)]
    if schema.single:
        results = (results,)
    return [
        wrap(np.asarray(result, dtype._numpy), dtype)
        for dtype, result in zip(op.output_dtypes(inputs, attrs), results or ())
    ]
