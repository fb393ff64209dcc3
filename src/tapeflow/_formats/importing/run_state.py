"""The stacks and gradient arrays through which TensorFlow 1 differentiates its loops.

They change in place, in an order that only control edges give, so they are objects on the host.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import ANY, DType
from tapeflow._core.op import op
from tapeflow._core.outline import Outline, list_outline, opaque_outline
from tapeflow._core.schema import DTypes
from tapeflow._core.shapes import TensorShape
from tapeflow._core.state import executing_on
from tapeflow._core.tensor import Array, Tensor
from tapeflow._formats.importing.nodes import Node
from tapeflow._formats.importing.rules import rule
from tapeflow._formats.importing.running import Scope
from tapeflow._formats.importing.values import tensor_of
from tapeflow._function.call import Forward


class _Store:
    outline = opaque_outline(())

    def __init__(self) -> None:
        self.stack: list[Array] = []
        self.gradients: dict[str, dict[int, Array]] = {}  # of an array's items, for each source


@op("_NewStore() -> store: variant", differentiable=False)
def _new_store() -> Array:
    return np.array(_Store(), object)


@_new_store.shape
def _new_store_shape() -> Outline:
    return _Store.outline


@op("_UseStore(store: variant, args: *Tin) -> output: *Tout", Tin=ANY, stateful=True)
def _use_store(store: Array, args: list[Array], *, Tout: DTypes, f: Forward) -> list[Any]:
    action: Any = f
    return [action(store.item(), *args)]


@_use_store.shape
def _use_store_shape(*_: Any, Tout: DTypes, f: Forward) -> list[Any]:
    return [list_outline(None, None) if dtype is dtypes.variant else None for dtype in Tout]


def new_store(scope: Scope) -> Tensor:
    """Makes a store outside any branch, so that later ones can reach it. Unused, it is pruned."""
    with executing_on(scope.target):
        return _new_store()


def _use(store: Any, action: Callable[..., Any], values: Sequence[Any], *types: DType) -> Any:
    return _use_store(tensor_of(store), list(map(tensor_of, values)), Tout=types, f=action)


@rule("Stack StackV2", "handle: resource")
def _stack(scope: Scope, node: Node, *most: Any) -> list[Tensor]:
    return [new_store(scope)]


@rule("StackPush StackPushV2", "output: T")
def _push(scope: Scope, node: Node, stack: Any, value: Any) -> list[Any]:
    kept = tensor_of(value)
    if kept.dtype is not node.attr("T"):  # an array's flow, which its gradient does not read
        kept = as_tensor(0.0)
    _use(stack, lambda store, item: store.stack.append(item), [kept])
    return [value]


@rule("StackPop StackPopV2", "elem: elem_type")
def _pop(scope: Scope, node: Node, stack: Any) -> list[Tensor]:
    return _use(stack, lambda store: store.stack.pop(), [], node.attr("elem_type"))


class GradientArray(NamedTuple):
    """An array whose writes add up. Its methods are those of a TensorArray."""

    store: Tensor
    source: str
    dtype: DType
    element_shape: TensorShape

    @property
    def flow(self) -> Tensor:
        """Gradient graphs add flows up, but only to order their ops."""
        return as_tensor(0.0)

    def write(self, index: Tensor, value: Tensor) -> GradientArray:
        return self.scatter(index[None], value[None])

    def scatter(self, indices: Tensor, value: Tensor) -> GradientArray:
        def add(store: _Store, places: Array, rows: Array) -> None:
            items = store.gradients.setdefault(self.source, {})
            for place, row in zip(places.tolist(), rows, strict=True):
                items[place] = items[place] + row if place in items else row

        _use(self.store, add, [indices, value])
        return self

    def read(self, index: Tensor) -> Tensor:
        return self.gather(index[None])[0]

    def gather(self, indices: Tensor) -> Tensor:
        def stacked(store: _Store, places: Array) -> Array:
            items = store.gradients.get(self.source, {})
            dims: Any = next((item.shape for item in items.values()), self.element_shape._dims)
            if dims is None or None in dims:
                raise errors.invalid("A TensorArray's gradient is zero, but of unknown shape.")
            zeros = np.zeros(dims, self.dtype._numpy)
            return np.reshape([items.get(place, zeros) for place in places.tolist()], (-1, *dims))

        return _use(self.store, stacked, [indices], self.dtype)[0]
