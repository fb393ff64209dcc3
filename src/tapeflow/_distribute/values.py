"""Values that have a part on each replica, and moving between those and nests of the parts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tapeflow._core import nest
from tapeflow._core.composite import CompositeTensor, TypeSpec
from tapeflow._core.conversion import as_tensor
from tapeflow._core.specs import type_spec_from_value
from tapeflow._core.tensor import Operand, Tensor
from tapeflow._distribute.roles import own_index
from tapeflow._ops.variables import Variable


class DistributedValues:
    """A value for each of this process's replicas."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._values = tuple(values)

    @property
    def values(self) -> tuple[Any, ...]:
        return self._values

    def __repr__(self) -> str:
        return self._shown(repr)

    def __str__(self) -> str:
        return self._shown(str)

    def _shown(self, show: Any) -> str:
        parts = ",\n".join(f"  {index}: {show(value)}" for index, value in enumerate(self._values))
        return f"{type(self).__name__}:{{\n{parts}\n}}"


class PerReplica(DistributedValues, CompositeTensor):
    """Values that may differ between replicas."""

    _declared: PerReplicaSpec | None = None  # such as its dataset's, which all batches share

    @functools.cached_property
    def _type_spec(self) -> PerReplicaSpec:
        own = PerReplicaSpec(*map(type_spec_from_value, self._components))
        return self._declared if self._declared and own.is_subtype_of(self._declared) else own

    @functools.cached_property
    def _components(self) -> tuple[Any, ...]:
        return tuple(
            x if x is None or isinstance(x, CompositeTensor) else as_tensor(x) for x in self._values
        )

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        index = own_index()
        if index is None:
            raise ValueError(
                "A PerReplica has a value on each replica, so it is a tensor only inside "
                "`strategy.run`. Use `strategy.reduce`, `gather` or `experimental_local_results`."
            )
        return as_tensor(self._values[index], dtype)


class PerReplicaSpec(TypeSpec):
    """Describes a PerReplica by the spec of each part."""

    def __init__(self, *value_specs: TypeSpec) -> None:
        self._value_specs = value_specs

    @property
    def value_type(self) -> type:
        return PerReplica

    def _serialize(self) -> tuple[Any, ...]:
        return self._value_specs

    @property
    def _component_specs(self) -> tuple[TypeSpec, ...]:
        return self._value_specs

    def _to_components(self, value: PerReplica) -> tuple[Any, ...]:
        return value._components

    def _from_components(self, components: Sequence[Any]) -> PerReplica:
        value = PerReplica(components)
        value._declared = self
        return value


class Mirrored(DistributedValues, Operand):
    """Values that are equal on all replicas. It acts as the one that is at hand."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._get(), name)

    def _get(self) -> Any:
        return self._values[own_index() or 0]

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return as_tensor(self._get(), dtype)


def _delegate(name: str) -> None:
    setattr(Mirrored, name, lambda self, *args, **kw: getattr(self._get(), name)(*args, **kw))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or"):
    _delegate(f"__{_name}__")
    _delegate(f"__r{_name}__")
for _name in ("neg", "abs", "invert", "lt", "le", "gt", "ge", "getitem", "int", "float", "array"):
    _delegate(f"__{_name}__")


def regroup(parts: Sequence[Any], kind: Callable[[Sequence[Any]], Any] = PerReplica) -> Any:
    """Turns a nest for each replica into one nest. What all replicas share stays as it is."""
    if len(parts) == 1:
        return parts[0]

    def join(*leaves: Any) -> Any:
        if all(leaf is leaves[0] for leaf in leaves):
            return leaves[0]
        whole = container_of(leaves[0])
        if whole is not leaves[0] and list(map(id, whole.values)) == list(map(id, leaves)):
            return whole
        return kind(leaves)

    return nest.map_structure(join, *parts)


def container_of(value: Any) -> Any:
    """Returns the distributed variable that `value` is a copy in, or else `value`."""
    reference = getattr(value, "_distributed_container", None)
    whole = reference and reference()
    return value if whole is None else whole


def select(index: int, structure: Any, variables_too: bool = False) -> Any:
    """Returns one replica's view of a nest. Containers with nothing distributed are not copied."""
    if isinstance(structure, DistributedValues):
        if isinstance(structure, Variable) and not variables_too:
            return structure
        if index >= len(structure.values):
            raise ValueError(f"{structure!r} is from a strategy with fewer replicas than this one.")
        return structure.values[index]
    if not nest.is_nested(structure):
        return structure
    children = nest.children(structure)
    chosen = [select(index, child, variables_too) for child in children]
    is_same = all(new is old for new, old in zip(chosen, children))
    return structure if is_same else nest.with_children(structure, chosen)
