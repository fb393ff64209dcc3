"""The functions of a TensorFlow 2 model, with the arguments that each of their traces takes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tapeflow._core import nest
from tapeflow._core.composite import CompositeTensor, TypeSpec
from tapeflow._core.conversion import convert_to_tensor
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Tensor
from tapeflow._formats.importing.program import Program
from tapeflow._formats.loading import traces
from tapeflow._formats.loading.traces import LoadedConcreteFunction, Parameter, Recipe
from tapeflow._formats.saving.structures import VariableSpec, decode
from tapeflow._function import descriptions
from tapeflow._function.function import Function
from tapeflow._ops.variables import Variable
from tapeflow._protos.messages import Message

_JIT_ON = 1


class SavedTrace:
    """A function of the library, with the structure of its arguments and results.

    `capture` gives the tensor that stands for the object with some id.
    """

    def __init__(
        self, program: Program, name: str, proto: Message, capture: Callable[[int], Tensor]
    ) -> None:
        self.program, self.name, self.proto, self._capture = program, name, proto, capture

    @functools.cached_property
    def arguments(self) -> tuple[Sequence[Any], Mapping[str, Any]]:
        return decode(self.proto.canonicalized_input_signature)

    @functools.cached_property
    def results(self) -> Any:
        return decode(self.proto.output_signature)

    def run(self, tensors: Sequence[Tensor], capture: Any = None) -> Any:
        """Executes the function's ops on the arguments' tensors."""
        captured = map(capture or self._capture, self.proto.bound_inputs)
        return traces.packed(self.results, self.program.call(self.name, [*tensors, *captured]))

    def bound(self, signature: inspect.Signature) -> inspect.BoundArguments:
        args, kwargs = self.arguments
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound

    def concrete(self, spec: Message, keywords: Any = None, most_positional: int = 0) -> Any:
        """Returns the concrete function. `spec` is its FunctionSpec, which may be empty."""

        def recipe() -> Recipe:
            args, kwargs = self.arguments
            try:
                bound = self.bound(python_signature(spec))
            except (TypeError, ValueError):  # it has no FunctionSpec, or names that Python refuses
                bound = _ANY_ARGUMENTS.bind(*args, **kwargs) if args else traces.by_keyword(kwargs)
            return Recipe(self.run, bound, keywords or (), most_positional, _compiles(spec))

        return LoadedConcreteFunction(_plain_name(self.name), recipe)


_ANY_ARGUMENTS = inspect.signature(lambda *args, **kwargs: None)


def _plain_name(name: str) -> str:
    """Returns "serve" for "__inference_serve_123"."""
    return name.removeprefix("__inference_").rstrip("0123456789").removesuffix("_") or name


def _compiles(spec: Message) -> bool:
    return spec.jit_compile == _JIT_ON


def python_signature(spec: Message) -> inspect.Signature:
    """Returns the parameters that a FunctionSpec describes, with the keyword-only ones sorted."""
    names, varargs, varkw, defaults, keywords, keyword_defaults, *_ = decode(spec.fullargspec)
    given = {**dict(zip(names[::-1], (defaults or ())[::-1])), **(keyword_defaults or {})}
    if spec.is_method or names[:1] == ["self"]:
        names = names[1:]
    kinds = [
        (names, Parameter.POSITIONAL_OR_KEYWORD),
        ([varargs] if varargs else [], Parameter.VAR_POSITIONAL),
        (sorted(keywords or ()), Parameter.KEYWORD_ONLY),
        ([varkw] if varkw else [], Parameter.VAR_KEYWORD),
    ]
    return inspect.Signature(
        [
            Parameter(name, kind, default=given.get(name, Parameter.empty))
            for group, kind in kinds
            for name in group
        ]
    )


class _Choice:
    """What a restored function has for Python code: it runs the trace that fits the arguments."""

    def __init__(self, name: str, spec: Message, saved: Sequence[SavedTrace]) -> None:
        self.__name__, self._spec, self._saved = name, spec, saved

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        return python_signature(self._spec)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        signature = self.__signature__
        given = signature.bind(*args, **kwargs)
        given.apply_defaults()
        offered = [trace.bound(signature) for trace in self._saved]
        for converting in False, True:
            for trace, expected in zip(self._saved, offered):
                try:
                    tensors = _fitted(_as_nest(given), _as_nest(expected), converting)
                except _MismatchError:
                    continue
                return trace.run(tensors)
        options = "".join(f"\n  {_shown(expected.arguments)}" for expected in offered)
        raise ValueError(
            f"Could not find a matching concrete function for `{self.__name__}` in the SavedModel. "
            f"It was called with\n  {_shown(given.arguments)}\nbut was saved "
            + (f"only for{options}" if options else "untraced, with zero restored functions.")
        )


def _as_nest(bound: inspect.BoundArguments) -> list[Any]:
    """A trace takes all its keyword arguments in one order, whether or not they are declared."""
    return [bound.args, dict(sorted(bound.kwargs.items(), key=lambda item: item[0]))]


def _shown(arguments: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}: {descriptions.type_text(x)}" for name, x in arguments.items())


class _MismatchError(Exception):
    pass


def _fitted(value: Any, expected: Any, converting: bool) -> list[Tensor]:
    """Returns the tensors in a value that is like `expected`, or raises `_MismatchError`."""
    if isinstance(expected, TensorSpec):
        if converting or isinstance(value, Variable):
            try:
                value = convert_to_tensor(value, dtype_hint=expected.dtype)
            except (TypeError, ValueError):
                raise _MismatchError from None
        fits = expected.is_compatible_with(value)
    elif isinstance(expected, VariableSpec):
        fits = isinstance(value, Variable) and value.dtype is expected.dtype
        fits = fits and value.shape.is_compatible_with(expected.shape)
    elif isinstance(expected, TypeSpec):
        fits = isinstance(value, CompositeTensor) and expected.is_compatible_with(value)
    elif nest.is_nested(expected):
        if isinstance(expected, Mapping):
            fits = isinstance(value, Mapping) and value.keys() == expected.keys()
            value, expected = [value[key] for key in expected if fits], list(expected.values())
        else:
            fits = isinstance(value, (list, tuple)) and len(value) == len(expected)
        if fits:
            return [x for pair in zip(value, expected) for x in _fitted(*pair, converting)]
    else:
        fits = not traces.flat_tensors(value) and np.array_equal(value, expected)
    if not fits:
        raise _MismatchError
    return traces.flat_tensors(value)


class RestoredFunction(Function):
    """A `tf.function` that can do only what it was traced for before it was saved."""

    def __init__(self, name: str, spec: Message, saved: Sequence[SavedTrace]) -> None:
        fixed = decode(spec.input_signature) if spec.HasField("input_signature") else None
        super().__init__(_Choice(name, spec, saved), fixed, _compiles(spec), False, autograph=False)
        self.concrete_functions = [trace.concrete(spec) for trace in saved]

    def _list_all_concrete_functions(self) -> list[Any]:
        return self.concrete_functions
