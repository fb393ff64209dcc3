"""Loops over the rows of tensors: `tf.map_fn`, `tf.scan`, `tf.foldl` and `tf.foldr`.

Their `parallel_iterations` and `swap_memory` are hints: rows are always taken in order.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tapeflow._core import dtypes, nest
from tapeflow._core.composite import TypeSpec
from tapeflow._core.conversion import as_tensor
from tapeflow._core.overloads import Overloading
from tapeflow._core.specs import TensorSpec
from tapeflow._core.state import inside_function
from tapeflow._core.tensor import Tensor
from tapeflow._library.tensor_arrays import TensorArray, repeated, require_equal, row_count
from tapeflow._ops import reshaping, sizes


class _Rows:
    """A nest of tensors of one length, read a row at a time."""

    def __init__(self, caller: str, elems: Any) -> None:
        self._structure = elems
        self.tensors = tensors = [as_tensor(leaf) for leaf in nest.flatten(elems)]
        shapes = ", ".join(str(x.shape) for x in tensors)
        if not tensors or any(x.ndim == 0 for x in tensors):
            raise ValueError(
                f"{caller}: `elems` must hold tensors that have rows, but its shapes are "
                f"[{shapes}]. A list stands for several tensors, so convert one of numbers first."
            )
        lengths = list(map(row_count, tensors))
        known = {length for length in lengths if isinstance(length, int)}
        if len(known) > 1:
            raise ValueError(f"{caller}: the tensors of `elems` differ in length: {shapes}.")
        self.count: sizes.Size = known.pop() if known else lengths[0]
        for length in lengths:
            if length is not self.count:
                problem = f"{caller}: the tensors of `elems` differ in length:"
                require_equal(self.count, length, problem)
        # The gradient of reading a list costs one row, and that of slicing a tensor all of them.
        self._arrays = [
            TensorArray(x.dtype, self.count, clear_after_read=False).unstack(x) for x in tensors
        ]

    def __getitem__(self, index: Any) -> Any:
        return nest.pack_sequence_as(self._structure, [x.read(index) for x in self._arrays])


def _traceable(caller: str, fn: Any) -> Callable[..., Any]:
    if not callable(fn):
        raise TypeError(f"{caller}: `fn` must be callable, not {fn!r}.")
    if not inside_function():
        return fn
    from tapeflow._function.autograph import converted

    return converted(fn)


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """Returns fn(elems[0]), fn(elems[1]), ... stacked. `elems` may be a nest of tensors.

    Unless a result is like its row, `fn_output_signature` (formerly `dtype`) must give its
    structure, with a dtype or a spec for each tensor.
    """
    fn = _traceable("map_fn", fn)
    signature = dtype if fn_output_signature is None else fn_output_signature
    leaves = nest.flatten((elems, signature))
    if any(hasattr(leaf, "_field_types") for leaf in leaves):
        from tapeflow._library.extension.batches import map_encoded

        return map_encoded(functools.partial(map_fn, back_prop=back_prop), fn, elems, signature)
    if any(map(_is_ragged_or_sparse, leaves)):
        from tapeflow._library.composite_maps import map_rows

        results = map_rows(fn, elems, signature)
        return _finished(results, back_prop)
    rows = _Rows("map_fn", elems)
    if signature is None:
        signature = nest.pack_sequence_as(elems, [x.dtype for x in rows.tensors])
    specs = [
        item if isinstance(item, TensorSpec) else TensorSpec(None, dtypes.as_dtype(item))
        for item in nest.flatten(signature)
    ]

    def step(index: Tensor, arrays: list[TensorArray]) -> list[TensorArray]:
        result = fn(rows[index])
        _check_structure("map_fn", result, signature, "`fn_output_signature`, or else `elems`")
        return _written(arrays, index, result)

    empty = [
        TensorArray(spec.dtype, rows.count, infer_shape=infer_shape, element_shape=spec.shape)
        for spec in specs
    ]
    stacks = [array.stack() for array in repeated(rows.count, step, empty)]
    return _finished(nest.pack_sequence_as(signature, stacks), back_prop)


def _is_ragged_or_sparse(leaf: Any) -> bool:
    is_spec = isinstance(leaf, TypeSpec) and not isinstance(leaf, TensorSpec)
    return is_spec or isinstance(leaf, Overloading)


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Returns each value of `state = fn(state, row)` for the rows of `elems`, stacked.

    The state starts as `initializer`, or else as the first row, which is then also the first
    result. With `reverse` the rows are taken from the last, and each result stays with its row.
    """
    rows = _Rows("scan", elems)
    fold = _Fold("scan", fn, rows, initializer, reverse)
    arrays = [
        TensorArray(
            x.dtype,
            rows.count,
            infer_shape=infer_shape,
            element_shape=x.shape if infer_shape else None,
        )
        for x in nest.flatten(fold.start)
    ]
    if initializer is None:
        arrays = _written(arrays, fold.index(-1), fold.start)

    def step(done: Tensor, carried: tuple[Any, list[TensorArray]]) -> tuple[Any, list[TensorArray]]:
        state = fold.step(done, carried[0])
        return state, _written(carried[1], fold.index(done), state)

    _, arrays = repeated(fold.count, step, (fold.start, arrays))
    return _finished(nest.pack_sequence_as(fold.start, [x.stack() for x in arrays]), back_prop)


def foldl(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """Returns the last `state = fn(state, row)`, starting from `initializer` or the first row."""
    fold = _Fold("foldl", fn, _Rows("foldl", elems), initializer, reverse=False)
    return _finished(repeated(fold.count, fold.step, fold.start), back_prop)


def foldr(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """As `foldl`, from the last row to the first."""
    fold = _Fold("foldr", fn, _Rows("foldr", elems), initializer, reverse=True)
    return _finished(repeated(fold.count, fold.step, fold.start), back_prop)


class _Fold:
    """A state's way through the rows: `count` steps from `start`."""

    def __init__(
        self, caller: str, fn: Callable[..., Any], rows: _Rows, initializer: Any, reverse: bool
    ) -> None:
        self._caller, self._rows, self._reverse = caller, rows, reverse
        self._fn = _traceable(caller, fn)
        self._skipped = int(initializer is None)
        self.count = rows.count - self._skipped
        if initializer is None:
            self.start = rows[self.index(-1)]
        else:
            self.start = nest.map_structure(_as_state, initializer)

    def index(self, done: Any) -> Any:
        """Returns which row follows `done` steps."""
        if self._reverse:
            return self.count - 1 - done
        return done + 1 if self._skipped else done

    def step(self, done: Tensor, state: Any) -> Any:
        result = self._fn(state, self._rows[self.index(done)])
        _check_structure(self._caller, result, state, "`initializer`, or else `elems`")
        return result


def _as_state(value: Any) -> Any:
    return value if isinstance(value, TensorArray) else as_tensor(value)


def _written(arrays: list[TensorArray], index: Any, values: Any) -> list[TensorArray]:
    return [array.write(index, value) for array, value in zip(arrays, nest.flatten(values))]


def _check_structure(caller: str, result: Any, expected: Any, source: str) -> None:
    try:
        nest.assert_same_structure(expected, result)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{caller}: `fn` must return the structure of {source}. {error}"
        ) from None


def _finished(results: Any, back_prop: bool) -> Any:
    return results if back_prop else nest.map_structure(reshaping.stop_gradient, results)
