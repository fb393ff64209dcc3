"""`tf.cond` and `tf.while_loop`: users' nests and errors, around the If and While ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tapeflow._core import dtypes, nest
from tapeflow._core.composite import CompositeTensor, TypeSpec
from tapeflow._core.conversion import as_tensor, constant
from tapeflow._core.outline import Outline, list_outline, outline_of
from tapeflow._core.overloads import Overloading
from tapeflow._core.shapes import TensorShape
from tapeflow._core.specs import TensorSpec
from tapeflow._core.state import as_operation, inside_function
from tapeflow._core.tensor import Tensor
from tapeflow._function import conditionals, loops
from tapeflow._graph import blocks
from tapeflow._graph.blocks import Block, tensors_of
from tapeflow._ops import casting, reshaping


def _as_value(value: Any, like: Any = None) -> Any:
    if value is None or isinstance(value, CompositeTensor):
        return value
    return as_tensor(value, getattr(like, "dtype", None))


def _packed(structure: Any, tensors: Sequence[Tensor]) -> Any:
    """Undoes `_flat`. A composite's place may be held by its spec."""
    found = iter(tensors)
    flat = [
        x if x is None else next(found) for x in nest.flatten(structure, expand_composites=True)
    ]
    return nest.pack_sequence_as(structure, flat, expand_composites=True)


def _common(where: str, first: Any, second: Any, roles: tuple[str, str]) -> Any:
    """Returns a structure that covers two which may differ only in what they know of shapes."""
    try:
        nest.assert_same_structure(first, second, check_types=False)
    except (TypeError, ValueError) as error:
        message = f"{where}: {roles[0]} {first!r}, but {roles[1]} {second!r}, of another structure."
        raise type(error)(message) from None
    leaves = []
    for index, (a, b) in enumerate(zip(nest.flatten(first), nest.flatten(second))):
        leaf = a
        if isinstance(a, CompositeTensor) and type(a) is type(b):
            leaf = a._type_spec.most_specific_common_supertype([b._type_spec])
        if (a is None) != (b is None) or (leaf is None) != (a is None) or not _alike(a, b):
            raise TypeError(
                f"{where}: for value {index}, {roles[0]} {a!r}, but {roles[1]} {b!r}. They must be "
                "of one kind and dtype: use tf.cast, or a constant of that dtype."
            )
        leaves.append(leaf)
    return nest.pack_sequence_as(first, leaves)


def _alike(a: Any, b: Any) -> bool:
    same_kind = isinstance(a, Tensor) == isinstance(b, Tensor)
    return same_kind and [x.dtype for x in tensors_of(a)] == [x.dtype for x in tensors_of(b)]


def _as_test(where: str, value: Any) -> Tensor:
    test = as_tensor(value)
    if test.shape.num_elements() not in (None, 1):
        raise ValueError(
            f"{where}: the condition must be a scalar, but has shape {test.shape}. "
            "Use tf.reduce_any or tf.reduce_all, or tf.where to choose element by element."
        )
    return casting.cast(test if test._dims == () else reshaping.reshape(test, ()), dtypes.bool)


def _require_callable(where: str, **functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"{where}: `{name}` must be callable, not {function!r}.")


def cond(pred: Any, true_fn: Any = None, false_fn: Any = None, name: str | None = None) -> Any:
    """Returns `true_fn()` if `pred` holds, and otherwise `false_fn()`. A trace holds both."""
    _require_callable("tf.cond", true_fn=true_fn, false_fn=false_fn)
    if not inside_function() or isinstance(pred, bool):
        return true_fn() if pred else false_fn()
    test, branches, results = _as_test("tf.cond", pred), [], []
    for label, function in ("then", true_fn), ("else", false_fn):
        block = Block(label, ())
        results.append(block.extend(lambda f=function: nest.map_structure(_as_value, f())))  # type: ignore[misc]
        branches.append(block.finish(tensors_of(results[-1])))
    structure = _common("tf.cond", results[0], results[1], ("one branch gives", "the other gives"))
    outputs = conditionals.branch(test, *branches)
    return as_operation() if structure is None else _packed(structure, outputs)


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    name: str | None = None,
) -> Any:
    """Replaces `loop_vars` with `body(*loop_vars)` while `cond(*loop_vars)` holds.

    In a trace each variable keeps its dtype, and its shape unless `shape_invariants` gives a looser
    one. Iterations run one at a time, so `parallel_iterations` and `swap_memory` change nothing.
    """
    _require_callable("tf.while_loop", cond=cond, body=body)
    if parallel_iterations < 1:
        raise TypeError(f"`parallel_iterations` must be positive, not {parallel_iterations}.")
    if not nest.is_nested(loop_vars):
        loop_vars = [loop_vars]
    limit = None if maximum_iterations is None else as_tensor(maximum_iterations)
    if limit is not None and limit._dims not in ((), None):
        raise ValueError(f"`maximum_iterations` must be a scalar, but has shape {limit.shape}.")

    def step(*values: Any) -> list[Any]:
        results = body(*values)
        is_list = isinstance(results, (list, tuple))
        return list(results) if is_list and (len(values) > 1 or len(results) == 1) else [results]

    if inside_function():
        results = _traced_loop(cond, step, list(loop_vars), shape_invariants, limit)
    else:
        results = _eager_loop(cond, step, list(loop_vars), limit)
    if not back_prop:
        results = _packed(results, list(map(reshaping.stop_gradient, tensors_of(results))))
    return nest.pack_sequence_as(loop_vars, nest.flatten(results))


def _eager_loop(test: Any, step: Any, values: list[Any], limit: Tensor | None) -> list[Any]:
    remaining = float("inf") if limit is None else int(limit)  # type: ignore[call-overload]
    while remaining > 0 and test(*values):
        results = step(*values)
        nest.assert_same_structure(values, results, check_types=False)
        values, remaining = results, remaining - 1
    return nest.map_structure(_as_value, values)


def _traced_loop(test: Any, step: Any, values: Any, invariants: Any, limit: Tensor | None) -> Any:
    where, values = "tf.while_loop", nest.map_structure(_as_value, values)
    state = tensors_of(values)
    leaves = nest.flatten(values)
    declared = [None] * len(leaves) if invariants is None else _aligned(values, invariants)
    forms = [x._loop_spec(y) if isinstance(x, Overloading) else x for x, y in zip(leaves, declared)]
    outlines = _invariant_outlines(leaves, declared)
    # From here on the values only lend their form, and a ragged or sparse one's is its invariant.
    values = nest.pack_sequence_as(values, forms)
    cond = blocks.traced("cond", lambda *x: [_as_test(where, test(*_packed(values, x)))], outlines)
    body = Block("body", outlines)
    inside = body.extend(lambda: _packed(values, body.parameters))

    def traced_step() -> Any:
        results = step(*_packed(values, body.parameters))
        before, after = leaves, nest.flatten(results)
        hints = before if len(before) == len(after) else [None] * len(after)
        return nest.pack_sequence_as(results, list(map(_as_value, after, hints)))

    results = body.extend(traced_step)
    for form, result in zip(forms, nest.flatten(results)):
        if isinstance(result, Overloading) and not result._type_spec.is_subtype_of(form):
            raise ValueError(
                f"{where}: a variable enters the loop as {form}, but is {result._type_spec} after "
                "an iteration. If its shape may vary, give `shape_invariants` a looser one."
            )
    structure = _common(where, inside, results, ("the loop starts with", "its body gives"))
    body.finish(tensors_of(results))
    for index, (outline, result) in enumerate(zip(outlines, body.results)):
        if not result.shape.is_subtype_of(TensorShape(outline.dims)):
            raise ValueError(
                f"{where}: variable {index} enters the loop with shape "
                f"{TensorShape(outline.dims)}, but has shape {result.shape} after an iteration. "
                "If it may vary, give `shape_invariants` a looser shape."
            )
    if limit is None:
        final = loops.iterate(cond, body, state)
    else:
        final = loops.iterate(
            lambda count, *x: conditionals.choose(
                count < limit, lambda: cond(*x), lambda: [constant(False)]
            ),
            lambda count, *x: [count + 1, *body(*x)],
            [constant(0, limit.dtype), *state],
        )[1:]
    for tensor, outline in zip(final, outlines):
        tensor.set_shape(outline.dims)
    return _packed(structure, final)


def _invariant_outlines(leaves: list[Any], declared: list[Any]) -> list[Outline]:
    """Returns what a user's body may rely on in every iteration."""
    outlines = []
    for leaf, invariant in zip(leaves, declared):
        tensors = tensors_of(leaf)
        if isinstance(leaf, Overloading):
            invariant = leaf._loop_spec(invariant)
        if isinstance(invariant, TypeSpec) and not isinstance(invariant, TensorSpec):
            shapes = [spec.shape for spec in tensors_of(invariant)]
        elif invariant is None or not isinstance(leaf, Tensor):
            shapes = [tensor.shape for tensor in tensors]
        else:
            shapes = [TensorShape(getattr(invariant, "shape", invariant))]
        for tensor, shape in zip(tensors, shapes):
            if tensor.dtype is dtypes.variant:
                outlines.append(list_outline(None, None))
            elif tensor.shape.is_subtype_of(shape):
                outlines.append(outline_of(tensor).varying()._replace(dims=shape._dims))
            else:
                raise ValueError(
                    f"tf.while_loop: a variable of shape {tensor.shape} does not fit its shape "
                    f"invariant, {shape}."
                )
    return outlines


def _aligned(values: Any, invariants: Any) -> list[Any]:
    """Flattens the invariants only as deep as the values go, since a shape may be a list."""
    if not nest.is_nested(values):
        return [invariants]
    if isinstance(values, list) and len(values) == 1 and not nest.is_nested(invariants):
        invariants = [invariants]
    if not nest.is_nested(invariants) or len(values) != len(invariants):
        raise ValueError(
            f"tf.while_loop: `shape_invariants`, {invariants!r}, must match the variables."
        )
    keys = sorted(values) if isinstance(values, dict) else range(len(values))
    return [item for key in keys for item in _aligned(values[key], invariants[key])]
