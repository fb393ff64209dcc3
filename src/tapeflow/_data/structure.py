"""The structure of a dataset's elements: nests in which a list is a tensor, not a container."""

from __future__ import annotations

import functools
import itertools
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tapeflow._core import dtypes, nest
from tapeflow._core.composite import CompositeTensor, TypeSpec
from tapeflow._core.conversion import as_tensor
from tapeflow._core.outline import Outline
from tapeflow._core.specs import TensorSpec, type_spec_from_value
from tapeflow._core.tensor import Array, Operand, Tensor, wrap
from tapeflow._data.handles import on_the_host

Packer = Callable[[Sequence[Any]], Any]


def is_leaf(value: Any) -> bool:
    return isinstance(value, (list, range)) or not nest.is_nested(value)


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if is_leaf(value):
        return function(value)
    return nest.with_children(value, [map_leaves(function, x) for x in nest.children(value)])


def leaves_up_to(like: Any, value: Any, where: str) -> list[Any]:
    """Returns what `value` has in the place of each leaf of `like`, however nested that is."""
    if is_leaf(like):
        return [value]
    own, given = nest.children(like), nest.children(value) if nest.is_nested(value) else None
    is_mapping = hasattr(like, "keys")
    fits = given is not None and len(own) == len(given) and is_mapping == hasattr(value, "keys")
    if given is None or not fits or (is_mapping and set(like) != set(value)):
        raise TypeError(f"{where} is {value!r}, which does not have the structure of {like!r}.")
    return [leaf for pair in zip(own, given) for leaf in leaves_up_to(*pair, where)]


def as_value(leaf: Any, dtype: Any = None) -> Any:
    """Returns a tensor, a composite tensor or None."""
    if leaf is None or (isinstance(leaf, CompositeTensor) and not isinstance(leaf, Operand)):
        return leaf
    with on_the_host():
        return as_tensor(leaf, dtype)


def paths_tensor(name: str, paths: Any) -> Tensor:
    spelled = nest.map_structure(lambda x: os.fspath(x) if isinstance(x, os.PathLike) else x, paths)
    tensor = as_value(spelled, dtypes.string)
    if getattr(tensor, "dtype", None) is not dtypes.string:
        raise TypeError(f"`{name}` must hold strings or paths, not {paths!r}.")
    return tensor


def taken_apart(value: Any) -> tuple[Structure, list[Tensor]]:
    """Returns the structure of an element that a user gave, and its flat components."""
    value = map_leaves(as_value, value)
    structure = Structure(nest.map_structure(type_spec_from_value, value))
    return structure, structure.components(nest.flatten(value))


class Structure:
    """A nest of specs, with the flat components of its leaves."""

    def __init__(self, spec: Any) -> None:
        self.spec = spec
        # None is the spec of an empty optional whose element is not yet known.
        self.leaves: list[Any] = [] if spec is None else nest.flatten(spec)
        for leaf in self.leaves:
            if not isinstance(leaf, TypeSpec):
                raise TypeError(f"An element is described by a nest of tf.TypeSpec, not {leaf!r}.")
        groups = [nest.flatten(leaf, expand_composites=True) for leaf in self.leaves]
        self.parts: list[TensorSpec] = [part for group in groups for part in group]
        ends = list(itertools.accumulate(map(len, groups), initial=0))
        self.spans = list(map(slice, ends, ends[1:]))  # where each leaf lies in a row
        self.dtypes = [part.dtype for part in self.parts]
        self.is_dense = all(isinstance(leaf, TensorSpec) for leaf in self.leaves)

    @property
    def outlines(self) -> list[Outline]:
        return [
            Outline(part.dtype, part.shape._dims, item=getattr(leaf, "_item_outline", None))
            for leaf, span in zip(self.leaves, self.spans)
            for part in self.parts[span]
        ]

    def with_leaves(self, leaves: Sequence[Any]) -> Structure:
        return Structure(nest.pack_sequence_as(self.spec, leaves))

    def components(self, values: Sequence[Any]) -> list[Tensor]:
        """Returns the tensors in a value for each leaf."""
        parts = [spec._to_components(value) for spec, value in zip(self.leaves, values)]
        return nest.flatten(parts, expand_composites=True)

    @functools.cached_property
    def pack(self) -> Packer:
        """Makes an element of flat tensors."""
        return _packer(self.spec, iter(self.spans))

    @functools.cached_property
    def leaf_packers(self) -> list[Packer]:
        """Each makes one leaf's value of a whole element's flat tensors."""
        spans = iter(self.spans)
        return [_packer(leaf, spans) for leaf in self.leaves]

    def element(self, row: Sequence[Array]) -> Any:
        return self.pack(list(map(wrap, row, self.dtypes)))

    def widened(self, other: Structure, where: str) -> Structure:
        """Returns the narrowest structure that covers both."""
        problem = f"{where}, but {self.spec} and {other.spec} differ."
        try:
            nest.assert_same_structure(self.spec, other.spec)
        except (TypeError, ValueError):
            raise TypeError(problem) from None
        leaves = [a.most_specific_common_supertype([b]) for a, b in zip(self.leaves, other.leaves)]
        if None in leaves:
            raise TypeError(problem)
        return self.with_leaves(leaves)


def _packer(spec: Any, spans: Iterator[slice]) -> Packer:
    if isinstance(spec, TensorSpec):
        return operator.itemgetter(next(spans).start)
    if isinstance(spec, TypeSpec):
        span, parts = next(spans), spec._component_specs
        if isinstance(parts, TensorSpec):
            return lambda flat: spec._from_components(flat[span.start])
        if type(parts) is list and all(isinstance(part, TensorSpec) for part in parts):
            return lambda flat: spec._from_components(list(flat[span]))
        return lambda flat: nest.pack_sequence_as(spec, flat[span], expand_composites=True)
    packers = [_packer(child, spans) for child in nest.children(spec)]
    if type(spec) is tuple:
        return lambda flat: tuple([pack(flat) for pack in packers])
    if type(spec) is dict:
        by_key = dict(zip(sorted(spec), packers))
        items = [(key, by_key[key]) for key in spec]
        return lambda flat: {key: pack(flat) for key, pack in items}
    return lambda flat: nest.with_children(spec, [pack(flat) for pack in packers])
