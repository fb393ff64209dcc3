"""How Python's values pass into and out of a graph's blocks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tapeflow._core import dtypes, errors, nest
from tapeflow._core.composite import CompositeTensor
from tapeflow._core.conversion import as_tensor
from tapeflow._core.state import executing_on, thread
from tapeflow._core.tensor import Operand, Tensor
from tapeflow._graph.blocks import Block, tensors_of
from tapeflow._ops import creation, lists

SCALARS = (bool, int, float, complex, str, bytes)
_CONVERTIBLE = (Operand, CompositeTensor, np.ndarray, np.generic, *SCALARS)


class OpenBlock(Block):
    """A block whose ops come from statements in the user's own frame, rather than from a call."""

    def enter(self) -> None:
        self.graph.seeds_drawn = getattr(thread.target, "seeds_drawn", 0)
        self._scope = executing_on(self.graph)
        self._scope.__enter__()

    def leave(self) -> None:
        self._scope.__exit__(None, None, None)
        thread.target.seeds_drawn = self.graph.seeds_drawn  # type: ignore[union-attr]
        self.extend(lambda: None)  # tells the outer graph of the variables that were used

    def owns(self, leaf: Any) -> bool:
        parts = nest.flatten(leaf, expand_composites=True)
        return any(isinstance(x, Tensor) and _home_of(x) is self.graph for x in parts)


def _home_of(tensor: Tensor) -> Any:
    return None if type(tensor) is Escaped else getattr(tensor, "_home", None)


def is_convertible(leaf: Any) -> bool:
    return isinstance(leaf, _CONVERTIBLE) or hasattr(type(leaf), "__tf_tensor__")


def is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in SCALARS and repr(a) == repr(b))


def as_value(leaf: Any, other: Any = None) -> Any:
    """Returns a tensor or a composite. A Python number takes the dtype of `other` if it can."""
    if isinstance(leaf, CompositeTensor):
        return leaf
    hint = dtypes.float32 if type(other) is float and type(leaf) is int else None
    is_weak = isinstance(other, Operand) and type(leaf) in SCALARS
    return as_tensor(leaf, other.dtype if is_weak else hint)


def fillers(value: Any) -> list[Tensor]:
    """Returns stand-ins for a value's tensors, for a path on which nothing reads it."""
    return [
        lists.empty()
        if x.dtype is dtypes.variant
        else creation.zeros([size or 0 for size in x._dims or ()], x.dtype)
        for x in tensors_of(value)
    ]


def common_form(a: Any, b: Any) -> Any:
    """Returns what describes both a tensor or composite and another, or None if they differ."""
    if [x.dtype for x in tensors_of(a)] != [x.dtype for x in tensors_of(b)]:
        return None
    if isinstance(a, CompositeTensor) and type(a) is type(b):
        return a._type_spec.most_specific_common_supertype([b._type_spec])
    return a if isinstance(a, Tensor) and isinstance(b, Tensor) else None


def is_alike(a: Any, b: Any) -> bool:
    try:
        nest.assert_same_structure(a, b, check_types=False)
    except (TypeError, ValueError):
        return False
    return True


def described(value: Any) -> str:
    if isinstance(value, Operand):
        return f"a tensor of dtype {value.dtype.name}"  # type: ignore[attr-defined]
    return repr(value)


class Output:
    """A leaf that an op is yet to give: a run of its outputs, in the form of a value or a spec."""

    def __init__(self, form: Any, start: int) -> None:
        self.form, self.start = form, start

    def taken_from(self, outputs: Sequence[Tensor]) -> Any:
        parts = nest.flatten(self.form, expand_composites=True)
        found = iter(outputs[self.start : self.start + len(parts)])
        flat = [None if part is None else next(found) for part in parts]
        return nest.pack_sequence_as(self.form, flat, expand_composites=True)


class Snapshot(NamedTuple):
    """A value, with the structure and the leaves that it had at some moment."""

    value: Any
    structure: Any
    leaves: list[Any]
    is_changed: bool = False  # whether the leaves are no longer the value's own

    @classmethod
    def of(cls, value: Any) -> Snapshot:
        try:
            leaves = nest.flatten(value)
            return cls(value, nest.pack_sequence_as(value, leaves), leaves)
        except (TypeError, ValueError):  # a container that cannot be rebuilt counts as a leaf
            return cls(value, None, [value])

    def with_leaves(self, leaves: list[Any]) -> Snapshot:
        is_changed = any(new is not old for new, old in zip(leaves, self.leaves))
        return self._replace(leaves=leaves, is_changed=is_changed)

    def completed(self, outputs: Sequence[Tensor]) -> Any:
        """Returns the value, or a copy with the new leaves in which each `Output` is filled in."""
        if not self.is_changed:
            return self.value
        leaves = [x.taken_from(outputs) if type(x) is Output else x for x in self.leaves]
        return nest.pack_sequence_as(self.structure, leaves)


class Escaped(Tensor):
    """Takes the place of a block's tensor in a Python list, and explains itself if it is used."""

    def __init__(self, tensor: Tensor, message: str) -> None:
        self.dtype, self._key = tensor.dtype, None
        vars(self).update(_dims=tensor._dims, _message=message)

    def _refuse(self) -> NoReturn:
        raise errors.InaccessibleTensorError(vars(self)["_message"])

    _value = _home = property(_refuse)

    def __repr__(self) -> str:
        return f"<tf.Tensor out of scope, shape={self.shape} dtype={self.dtype.name}>"


def mark_escapes(
    block: OpenBlock, collections: Iterable[tuple[str, Any]], where: str, cure: str
) -> None:
    def marked(leaf: Any, name: str) -> Any:
        if not isinstance(leaf, Tensor) or not block.owns(leaf):
            return leaf
        return Escaped(
            leaf,
            f"A tensor was put in the Python list `{name}` inside {where}, and has no value "
            f"outside it: a tensor controls that statement, so its Python runs only once. {cure}",
        )

    for name, items in collections:
        for index, item in enumerate(list(items)):
            if block.owns(item):
                items[index] = nest.pack_sequence_as(
                    item, [marked(leaf, name) for leaf in nest.flatten(item)]
                )
