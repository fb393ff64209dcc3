"""Gradient rules, whose parameters name what they read of the op that ran."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tapeflow._core.tensor import Tensor

if TYPE_CHECKING:
    from tapeflow._core.op import Attrs, Op

Picker = Callable[[Any], tuple[Any, ...]]
Reader = Callable[[Sequence[Any], Sequence[Tensor], "Attrs"], Any]

# Hook, filled by `_ops.operators`: a tensor's sizes, with scalar tensors for the unknown ones.
dims_of: Callable[[Tensor], Any]


class GradientRule:
    """Returns the gradient for one input of an op, or None, given the gradient of its output.

    The first parameter is that gradient: a list, with zeros for the unused ones, unless the op has
    exactly one output. The names of the other parameters choose what a tape keeps for the rule:

        an input's or an attribute's name    its value
        `attrs`                              all the attributes, to hand on to a sibling op
        `output`, `outputs`                  the first output, or all of them
        an input's name and `_shape`         its sizes, as `dims` gives them
        an input's name and `_dtype`         its dtype

    The rule for a list of inputs returns a list. A `sparse` rule takes its gradient as it comes:
    as IndexedSlices, or as None for an unused output.
    """

    def __init__(self, op: Op, function: Callable[..., Any], sparse: bool) -> None:
        self.op, self.function, self.sparse = op, function, sparse
        self.on_arrays: Callable[..., Any] | None = None

    def __str__(self) -> str:
        return f"The gradient rule `{name_of(self.function)}` of {self.op.name}"

    @functools.cached_property
    def _names(self) -> tuple[str, ...]:
        code = self.function.__code__
        return code.co_varnames[1 : code.co_argcount]

    @functools.cached_property
    def pickers(self) -> tuple[Picker, Picker] | None:
        """What picks the rule's arguments quickly, if they are tensors and shapes, then attributes.

        One is given the two inputs, the output and the inputs' shapes, and the other `attrs`.
        """
        schema = self.op.schema
        offered = {"output": 2}
        for index, arg in enumerate(schema.inputs):
            offered |= {arg.name: index, f"{arg.name}_shape": 3 + index}
        places = [offered[name] for name in itertools.takewhile(offered.__contains__, self._names)]
        names = self._names[len(places) :]
        if not schema.explicit.keys() >= set(names):
            return None
        if len(places) > 1:
            return operator.itemgetter(*places), _picker(names)
        # A slice, unlike a single index, gives a tuple.
        one_or_none = slice(places[0], places[0] + 1) if places else slice(0)
        return operator.itemgetter(one_or_none), _picker(names)

    @functools.cached_property
    def readers(self) -> tuple[Reader, ...]:
        """For each parameter but the first, what picks it from inputs, outputs and attributes."""
        return tuple(map(self._reader, self._names))

    def read(self, inputs: Sequence[Any], outputs: Sequence[Tensor], attrs: Attrs) -> list[Any]:
        """Returns the rule's arguments after the first. Inputs are grouped as in the schema."""
        found = []
        for read in self.readers:  # a comprehension would cost more than most of them
            found.append(read(inputs, outputs, attrs))
        return found

    def _reader(self, name: str) -> Reader:
        schema = self.op.schema
        positions = {arg.name: index for index, arg in enumerate(schema.inputs)}
        if name in positions:
            index = positions[name]
            return lambda inputs, outputs, attrs: inputs[index]
        if name in schema.explicit:
            return lambda inputs, outputs, attrs: attrs[name]
        if name == "attrs":
            return lambda inputs, outputs, attrs: attrs
        if name == "output":
            return lambda inputs, outputs, attrs: outputs[0]
        if name == "outputs":
            return lambda inputs, outputs, attrs: list(outputs)
        stem, _, aspect = name.rpartition("_")
        if stem not in positions or aspect not in ("shape", "dtype"):
            raise TypeError(f"{self.function.__name__} reads `{name}`, which {self.op} lacks.")
        index = positions[stem]
        read = dims_of if aspect == "shape" else _dtype_of  # noqa: F821 (the hook)
        if schema.inputs[index].is_list:
            return lambda inputs, outputs, attrs: [read(tensor) for tensor in inputs[index]]
        return lambda inputs, outputs, attrs: read(inputs[index])


def _picker(names: Sequence[str]) -> Picker:
    if len(names) > 1:
        return operator.itemgetter(*names)
    return (lambda attrs: (attrs[names[0]],)) if names else lambda _: ()


def name_of(function: Any) -> str:
    return getattr(function, "__qualname__", None) or repr(function)


def _dtype_of(tensor: Tensor) -> Any:
    return tensor.dtype
