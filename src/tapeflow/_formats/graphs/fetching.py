"""What a session is given and gives back: nests of fetches, and feeds as NumPy values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tapeflow._core import dtypes, nest
from tapeflow._core.composite import CompositeTensor
from tapeflow._core.literals import from_literal
from tapeflow._core.tensor import EagerTensor, Operand, wrap
from tapeflow._formats.graphs.elements import GraphTensor, Operation
from tapeflow._formats.graphs.graph import Graph

Builder = Callable[[Iterator[Any]], Any]


class SparseTensorValue(NamedTuple):
    indices: Any
    values: Any
    dense_shape: Any


class IndexedSlicesValue(NamedTuple):
    values: Any
    indices: Any
    dense_shape: Any


class RaggedTensorValue(NamedTuple):
    values: Any  # an array, or another of these
    row_splits: Any

    def to_list(self) -> list[Any]:
        values = self.values
        items = values.to_list() if isinstance(values, RaggedTensorValue) else values.tolist()
        return [items[start:stop] for start, stop in zip(self.row_splits, self.row_splits[1:])]


def _as_parts(composite: Any) -> Any:
    """Returns the value's class, filled with the composite's tensors."""
    for kind in (SparseTensorValue, IndexedSlicesValue, RaggedTensorValue):
        if type(composite).__name__ == kind.__name__.removesuffix("Value"):
            return kind(*(getattr(composite, field) for field in kind._fields))
    raise TypeError(f"A {type(composite).__name__} cannot be fed or fetched. Use its tensors.")


def flatten_fetches(graph: Graph, fetches: Any, tensors: list[str], targets: list[str]) -> Builder:
    """Lists the names to fetch and to run. Returns what packs the fetched values like `fetches`."""
    if isinstance(fetches, CompositeTensor):
        parts = _as_parts(fetches)
        builders: Any = [
            None if part is None else flatten_fetches(graph, part, tensors, targets)
            for part in parts
        ]
        return lambda values: type(parts)(*(build and build(values) for build in builders))
    if type(fetches) is list or type(fetches) is tuple:
        builders = [flatten_fetches(graph, item, tensors, targets) for item in fetches]
        return lambda values: type(fetches)([build(values) for build in builders])
    if not isinstance(fetches, (str, Operand)) and nest.is_nested(fetches):
        flat = flatten_fetches(graph, nest.flatten(fetches), tensors, targets)
        return lambda values: nest.pack_sequence_as(fetches, flat(values))
    try:
        element = graph.as_graph_element(fetches)
    except (KeyError, ValueError, TypeError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"Cannot fetch {fetches!r}. {error.args[0]}") from None
    if type(element) is Operation:
        targets.append(element.name)
        return _nothing
    tensors.append(element.name)
    return next


def _nothing(values: Iterator[Any]) -> None:
    return None


def flatten_feeds(graph: Graph, feed_dict: Mapping[Any, Any]) -> dict[str, EagerTensor]:
    """Returns a tensor for each name that is fed."""
    fed: dict[str, EagerTensor] = {}
    for key, value in feed_dict.items():
        _feed(graph, key, value, fed)
    return fed


def _feed(graph: Graph, key: Any, value: Any, fed: dict[str, EagerTensor]) -> None:
    if isinstance(key, (CompositeTensor, tuple)):
        parts = key if isinstance(key, tuple) else _as_parts(key)
        if len(parts) != len(value):
            raise ValueError(f"{key!r} must be fed {len(parts)} values, not {len(value)}.")
        for part, item in zip(parts, value):
            if part is not None:
                _feed(graph, part, item, fed)
        return
    try:
        tensor = graph.as_graph_element(key, allow_operation=False)
    except (KeyError, ValueError, TypeError) as error:
        raise TypeError(f"Cannot feed {key!r}. {error.args[0]}") from None
    fed[tensor.name] = _as_feed(tensor, value)


def _as_feed(tensor: GraphTensor, value: Any) -> EagerTensor:
    """The array is a copy, since a variable may keep it."""
    dtype = tensor.dtype
    if isinstance(value, Operand):
        raise TypeError(f"{tensor.name!r} must be fed Python or NumPy values, not {value!r}.")
    try:
        if dtype is dtypes.string:
            array = from_literal(value, dtype)._array
        else:
            array = np.array(value, dtype._numpy, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"The feed for {tensor.name!r} must convert to {dtype.name}: {error}") from None
    if array.shape != tensor._dims and not tensor.shape.is_compatible_with(array.shape):
        raise ValueError(
            f"Cannot feed a value of shape {array.shape} for {tensor.name!r}, "
            f"which has shape {tensor.shape}."
        )
    return wrap(array, dtype)
