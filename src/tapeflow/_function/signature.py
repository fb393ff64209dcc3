"""What a call's arguments are to a trace: tensors to feed, and a key for everything else."""

from __future__ import annotations

import enum
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from tapeflow._core import dtypes, nest
from tapeflow._core.cell import held_spec
from tapeflow._core.composite import CompositeTensor, TypeSpec
from tapeflow._core.conversion import as_tensor
from tapeflow._core.overloads import Overloading
from tapeflow._core.shapes import TensorShape
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Dims, Reference, Tensor
from tapeflow._ops.variables import Variable

_LITERALS = (bool, int, str, bytes, type(None), range, enum.Enum, dtypes.DType)


class Arguments:
    """A nest of arguments, taken apart.

    Two calls can share a trace if their keys are equal and their tensors' shapes fit it.
    """

    def __init__(self, value: Any) -> None:
        self.leaves: list[Any] = []  # tensors, specs that stand for tensors, and variables
        self.objects: list[weakref.ref[Any]] = []  # in the key; a trace is of no use without them
        self._declared: dict[int, Dims] = {}  # by place among the leaves
        self.key = self._describe(value)

    @property
    def shapes(self) -> tuple[Dims, ...]:
        shapes = tuple(() if isinstance(x, Variable) else x.shape._dims for x in self.leaves)
        if self._declared:
            return tuple(self._declared.get(*item) for item in enumerate(shapes))
        return shapes

    def tensors(self) -> list[Tensor]:
        if any(isinstance(leaf, TensorSpec) for leaf in self.leaves):
            raise TypeError("A TensorSpec has no value. Pass it to `get_concrete_function`.")
        return [x._handle_to_read() if isinstance(x, Variable) else x for x in self.leaves]

    def _describe(self, value: Any) -> Any:
        if isinstance(value, (np.ndarray, np.generic)):
            value = as_tensor(value)
        if isinstance(value, (Tensor, TensorSpec)):
            self.leaves.append(value)
            if isinstance(value, Tensor) and value.dtype is dtypes.resource:
                return Tensor, held_spec(value)
            return Tensor, value.dtype._bit
        if isinstance(value, _LITERALS):
            return type(value), value
        if isinstance(value, (float, complex, slice, TensorShape)):
            return type(value), repr(value)  # NaN is one value, and -0.0 is not 0.0
        if isinstance(value, Variable):
            if value._is_replicated:  # no one handle stands for it, so the trace captures it
                return Reference(value)
            self.leaves.append(value)
            return Variable, held_spec(value.handle), value.trainable
        if isinstance(value, Mapping):
            items = nest.flatten({name: _Pair(name, value[name]) for name in value})
            return type(value), tuple((item.name, self._describe(item.value)) for item in items)
        if isinstance(value, (list, tuple)):
            return type(value), tuple(map(self._describe, value))
        if isinstance(value, (CompositeTensor, TypeSpec)):
            spec = value if isinstance(value, TypeSpec) else value._type_spec
            parts = spec._component_specs if value is spec else spec._to_components(value)
            if isinstance(value, Overloading):  # one trace serves any number of values
                shapes = (part.shape._dims for part in spec._component_specs)
                self._declared.update(enumerate(shapes, len(self.leaves)))
            return spec, self._describe(parts)
        if nest.is_nested(value):
            return type(value), tuple(map(self._describe, nest.flatten(value)))
        return self._describe_object(value)

    def _describe_object(self, value: Any) -> Hashable:
        if not isinstance(value, Hashable):
            return Reference(value)
        if not hasattr(type(value), "__weakref__"):
            return value
        self.objects.append(weakref.ref(value))
        return self.objects[-1]


class _Pair:
    """A mapping's item, as a leaf for `nest` to put in its order."""

    def __init__(self, name: Any, value: Any) -> None:
        self.name, self.value = name, value


def replace_leaves(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Returns `value` with each of its `Arguments.leaves` replaced, in the same order."""

    def visit(item: Any) -> Any:
        if isinstance(item, Variable) and item._is_replicated:
            return item
        if isinstance(item, (Tensor, TensorSpec, Variable, np.ndarray, np.generic)):
            return replace(item)
        if isinstance(item, CompositeTensor):
            spec = item._type_spec
            return spec._from_components(replace_leaves(spec._to_components(item), replace))
        if isinstance(item, TypeSpec):
            return item._from_components(replace_leaves(item._component_specs, replace))
        return item

    return nest.map_structure(visit, value)


def fits(shapes: tuple[Dims, ...], general: tuple[Dims, ...]) -> bool:
    """Says whether a trace for the `general` shapes serves all tensors of `shapes`."""
    return all(TensorShape(a).is_subtype_of(TensorShape(b)) for a, b in zip(shapes, general))


def widen(shapes: tuple[Dims, ...], others: tuple[Dims, ...]) -> tuple[Dims, ...]:
    """Returns the most specific shapes that both fit."""
    pairs = zip(map(TensorShape, shapes), map(TensorShape, others))
    return tuple(a.most_specific_compatible_shape(b)._dims for a, b in pairs)


def conform(value: Any, spec: Any, where: str) -> Any:
    """Returns `value` as the tensors that a nest of specs asks for."""
    if isinstance(spec, TensorSpec):
        if not isinstance(value, TensorSpec):
            try:
                value = as_tensor(value, spec.dtype)
            except ValueError as error:
                raise TypeError(f"{where} must fit {spec}. {error}") from None
        if value.dtype is spec.dtype and value.shape.is_compatible_with(spec.shape):
            return value
    elif isinstance(spec, TypeSpec):
        if spec.is_compatible_with(value):
            return value._described_by(spec) if isinstance(value, Overloading) else value
    elif isinstance(spec, Mapping):
        if isinstance(value, Mapping) and value.keys() == spec.keys():
            return {name: conform(value[name], spec[name], f"{where}[{name!r}]") for name in spec}
    elif isinstance(spec, (list, tuple)):
        if isinstance(value, (list, tuple)) and len(value) == len(spec):
            items = [conform(*pair, f"{where}[{i}]") for i, pair in enumerate(zip(value, spec))]
            return spec._make(items) if hasattr(spec, "_make") else type(spec)(items)
    else:
        return value
    shown = TensorSpec.from_tensor(value) if isinstance(value, Tensor) else value
    raise TypeError(f"{where} must fit {spec}, but is {shown!r}.")
