"""A concrete function from a file, which is translated when it is first used."""

from __future__ import annotations

import inspect
import keyword
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tapeflow._core import dtypes, errors, nest
from tapeflow._core.composite import TypeSpec
from tapeflow._core.shapes import TensorShape
from tapeflow._core.specs import TensorSpec
from tapeflow._core.state import init_scope, thread
from tapeflow._core.tensor import EagerTensor, Tensor
from tapeflow._formats.saving.structures import UnknownSpec, VariableSpec
from tapeflow._function.concrete import ConcreteFunction
from tapeflow._function.function import Function
from tapeflow._function.signature import Arguments
from tapeflow._graph.graph import SymbolicTensor
from tapeflow._ops import resources
from tapeflow._ops.variables import Variable

Parameter = inspect.Parameter

_MOST_RUNNERS = 256


class Recipe(NamedTuple):
    """What a trace is made from."""

    run: Callable[[Sequence[Tensor]], Any]  # executes its ops on flat tensors
    arguments: inspect.BoundArguments  # with specs in place of tensors
    keywords: Sequence[str]  # a name for each flat tensor
    most_positional: int  # how many of those may be given by position
    jit_compile: bool = False


class LoadedConcreteFunction(ConcreteFunction):
    """Also takes flat tensors, whose shapes need not be the declared ones, as in TensorFlow."""

    def __init__(self, name: str, recipe: Callable[[], Recipe]) -> None:
        self._name, self._make_recipe, self._tracing = name, recipe, threading.RLock()

    def __getattr__(self, name: str) -> Any:
        """All that a trace has is missing until it is first asked for."""
        if name.startswith(("__", "_self_")) or "_tracing" not in vars(self):
            raise AttributeError(name)
        with self._tracing:
            if "_function" not in vars(self):
                self._trace()
        return object.__getattribute__(self, name)

    def _trace(self) -> None:
        recipe = self._make_recipe()
        given = recipe.arguments

        def run(*args: Any, **kwargs: Any) -> Any:
            return recipe.run(flat_tensors((args, kwargs)))

        def with_any_shapes(*tensors: Tensor) -> Any:
            return recipe.run(tensors)

        with init_scope():
            bound = inspect.BoundArguments(given.signature, _with_examples(given.arguments))
            shapes = Arguments(list(bound.arguments.values())).shapes
            traced = ConcreteFunction(self._name, run, bound, shapes, recipe.jit_compile)
        specs = nest.flatten((given.args, given.kwargs), expand_composites=True)
        self._flat_specs = [spec for spec in specs if isinstance(spec, TensorSpec)]
        self._arg_keywords, self._num_positional_args = recipe.keywords, recipe.most_positional
        self._loose = Function(with_any_shapes, None, recipe.jit_compile, False, autograph=False)
        # The usual call of a signature, which gives each tensor by name, skips all binding.
        names = [tensor.name.removesuffix(":0") for tensor in traced.graph.inputs]
        self._is_plain = not given.args and names == list(recipe.keywords) == sorted(given.kwargs)
        parameters = given.signature.parameters.values()
        self._defaults = {x.name: x.default for x in parameters if isinstance(x.default, Tensor)}
        self._runners: dict[Any, Any] = {}
        vars(self).update(vars(traced))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        key = None
        if self._is_plain and not (args or thread.recorders or thread.target):
            key = tuple(
                (name, x.dtype._bit, x._array.shape) if type(x) is EagerTensor else None
                for name, x in kwargs.items()
            )
            if run := self._runners.get(key):
                return self._pack(run([kwargs[name] for name in self._arg_keywords]))
        if self._defaults:
            given = self._signature.bind_partial(*args, **kwargs).arguments
            kwargs |= {name: x for name, x in self._defaults.items() if name not in given}
        try:
            tensors = self._structured_arguments(args, kwargs)
        except TypeError:
            flat = self._by_keywords(args, kwargs)
            if flat is None:
                raise
            fits = all(map(TensorSpec.is_compatible_with, self._flat_specs, flat))
            return self._call_flat(flat) if fits else self._loose(*flat)
        result = self._call_flat(tensors)
        if key and all(key) and len(key) == len(tensors) and len(self._runners) < _MOST_RUNNERS:
            self._runners[key] = self._function.settled(tensors)  # type: ignore[arg-type]
        return result

    def _by_keywords(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor] | None:
        rest = self._arg_keywords[len(args) :]
        if len(args) > self._num_positional_args or sorted(rest) != sorted(kwargs):
            return None
        given = [*args, *(kwargs[name] for name in rest)]
        tensors = [x.read_value() if isinstance(x, Variable) else x for x in given]
        if len(tensors) != len(self._flat_specs) or not all(isinstance(x, Tensor) for x in tensors):
            return None
        for name, tensor, spec in zip(self._arg_keywords, tensors, self._flat_specs):
            if tensor.dtype is not spec.dtype:
                raise errors.invalid(
                    f"The argument `{name}` of `{self._name}` must be {spec.dtype.name}, "
                    f"not {tensor.dtype.name}."
                ) from None
        return tensors


def flat_tensors(value: Any) -> list[Tensor]:
    """Returns the tensors in a nest, with handles for variables."""
    parts = nest.flatten(value, expand_composites=True)
    found = (x._handle_to_read() if isinstance(x, Variable) else x for x in parts)
    return [x for x in found if isinstance(x, Tensor)]


def _with_examples(value: Any) -> Any:
    """A trace takes an argument that is a variable from an example, and not from a spec."""
    if isinstance(value, UnknownSpec):
        raise TypeError(f"The function takes {value!r}.")
    if isinstance(value, VariableSpec):
        return unassigned_variable(value.dtype, value.shape, trainable=value.trainable)
    if not nest.is_nested(value):
        return value
    return nest.with_children(value, list(map(_with_examples, nest.children(value))))


def unassigned_variable(dtype: dtypes.DType, shape: TensorShape, **options: Any) -> Variable:
    handle = resources.handle_op(dtype=dtype, shape=shape, debug_name=options.get("name"))
    return variable_behind(handle, dtype, shape, **options)


def variable_behind(handle: Tensor, dtype: dtypes.DType, shape: Any, **options: Any) -> Variable:
    variable = Variable([], dtype=dtype, shape=TensorShape(None), **options)._with_handle(handle)
    variable.set_shape(shape)
    return variable


def by_keyword(specs: Mapping[str, Any]) -> inspect.BoundArguments:
    """Binds specs to keyword parameters of their names, which need not be Python's identifiers."""
    if all(name.isidentifier() and not keyword.iskeyword(name) for name in specs):
        parameters = [Parameter(name, Parameter.KEYWORD_ONLY) for name in sorted(specs)]
    else:
        parameters = [Parameter("inputs", Parameter.VAR_KEYWORD)]
    return inspect.Signature(parameters).bind(**specs)


def packed(structure: Any, tensors: Sequence[Tensor]) -> Any:
    """Returns a nest of specs with the tensors in their places, and of their shapes."""
    if unknown := [spec for spec in nest.flatten(structure) if isinstance(spec, UnknownSpec)]:
        raise TypeError(f"The function returns {unknown[0]!r}.")
    specs = nest.flatten(structure, expand_composites=True)
    wanted = [spec for spec in specs if isinstance(spec, TypeSpec)]
    if len(tensors) < len(wanted):
        raise ValueError(f"The function gives {len(tensors)} tensors for {structure}.")
    for spec, tensor in zip(wanted, tensors):
        is_computed = type(tensor) is SymbolicTensor and tensor._node is not None
        if is_computed and spec.is_compatible_with(tensor):
            tensor.set_shape(spec.shape)  # type: ignore[attr-defined]
    rest = iter(tensors)
    flat = [next(rest) if isinstance(spec, TypeSpec) else spec for spec in specs]
    return nest.pack_sequence_as(structure, flat, expand_composites=True)
