"""How datasets, iterators and optionals enter graphs: as variant scalars, through one op."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapeflow._core import dispatch, dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import ANY
from tapeflow._core.op import op
from tapeflow._core.outline import Outline, list_outline
from tapeflow._core.schema import DTypes
from tapeflow._core.state import executing_on, inside_function, on_host, thread
from tapeflow._core.tensor import Array, Tensor, wrap
from tapeflow._function.call import Forward

# To the rest of the runtime, a handle is a list of something that is never compiled.
HANDLE = list_outline(None, Outline(dtypes.string, None))


def boxed(value: Any) -> Array:
    box = np.empty((), object)
    box[()] = value
    return box


class Argument(NamedTuple):
    """Tensors, and what to make of their arrays once they have values."""

    tensors: Sequence[Tensor]
    bind: Callable[[Sequence[Array]], Any]


def unboxed(arrays: Sequence[Array]) -> Any:
    return arrays[0].item()


def _as_argument(value: Any) -> Argument:
    if isinstance(value, Argument):
        return value
    if isinstance(value, Tensor):
        return Argument([value], operator.itemgetter(0))
    if hasattr(type(value), "_as_argument"):
        return value._as_argument()
    if type(value) is not list:
        return Argument((), lambda _: value)
    items = list(map(_as_argument, value))
    binders = [(len(item.tensors), item.bind) for item in items]

    def bind(arrays: Sequence[Array]) -> list[Any]:
        found = iter(arrays)
        return [own([next(found) for _ in range(count)]) for count, own in binders]

    return Argument([tensor for item in items for tensor in item.tensors], bind)


@dataclasses.dataclass(frozen=True, eq=False)
class _Step:
    run: Callable[[Sequence[Array]], Sequence[Array]]
    outlines: Sequence[Outline]
    name: str

    def __repr__(self) -> str:
        return self.name


@op("_Pipeline(args: *Tin) -> output: *Tout", Tin=ANY, stateful=True, differentiable=False)
def pipeline_op(args: list[Array], *, Tout: DTypes, f: Forward) -> Sequence[Array]:
    step: Any = f
    return step.run(args)


@pipeline_op.shape
def _pipeline_shape(args: list[Tensor], *, f: _Step, **_: Any) -> Sequence[Outline]:
    return f.outlines


def call(
    function: Callable[..., Sequence[Array]], outlines: Sequence[Outline], *arguments: Any
) -> Sequence[Tensor]:
    """Runs a function on the host: now, or whenever the graph being traced runs.

    It gets an array for a tensor, a plan for a dataset and a callable for a traced function, also
    inside lists. Any other argument reaches it unchanged.
    """
    tensors, bind = _as_argument(list(arguments))
    if inside_function():
        step = _Step(lambda arrays: function(*bind(arrays)), outlines, function.__name__)
        attrs = {"Tout": tuple(outline.dtype for outline in outlines), "f": step}
        return dispatch.execute(pipeline_op, tensors, attrs)
    results = function(*bind([on_host(tensor)._array for tensor in tensors]))
    return [wrap(array, outline.dtype) for array, outline in zip(results, outlines)]


def new_handle(make: Callable[..., Any], *arguments: Any) -> Tensor:
    """As `call`, for a function that returns one object."""

    def make_boxed(*values: Any) -> list[Array]:
        return [boxed(make(*values))]

    make_boxed.__name__ = make.__name__
    return call(make_boxed, [HANDLE], *arguments)[0]


@contextlib.contextmanager
def on_the_host() -> Iterator[None]:
    """Keeps new tensors off this thread's device, and leaves a trace as it is."""
    if thread.target is None or inside_function():
        yield
    else:
        with executing_on(None):
            yield


def integer(name: str, value: Any) -> Any:
    """Checks an argument, and returns what will reach a plan as a Python int."""
    if type(value) is int:
        return value
    with on_the_host():
        tensor = as_tensor(value, dtypes.int64)
    if not tensor.dtype.is_integer:
        raise TypeError(f"`{name}` must be an integer, not {value!r}.")

    def bind(arrays: Sequence[Array]) -> int:
        if arrays[0].ndim:
            raise errors.invalid(f"`{name}` must be a scalar, but has shape {arrays[0].shape}.")
        return int(arrays[0])

    return Argument([tensor], bind) if tensor._value is None else bind([tensor._value])


def optional_integer(name: str, value: Any) -> Any:
    return None if value is None else integer(name, value)


def flag(name: str, value: Any) -> Any:
    """As `integer`, for a Python bool."""
    if not isinstance(value, Tensor):
        return bool(value)
    if value.dtype is not dtypes.bool:
        raise TypeError(f"`{name}` must be a bool, not {value!r}.")
    return Argument([value], unboxed) if value._value is None else bool(value._value)


def require_positive(stage: str, **values: int) -> None:
    for name, value in values.items():
        if value <= 0:
            raise errors.invalid(f"{stage}: `{name}` must be greater than zero, not {value}.")
