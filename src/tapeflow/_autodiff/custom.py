"""`tf.custom_gradient`, and the two decorators that are written with it."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapeflow._autodiff.closures import Closure, identity_n_op, spec_of
from tapeflow._autodiff.keys import acts_as_variable, differentiable_part, stand_in
from tapeflow._autodiff.tape import GradientTape
from tapeflow._core import dispatch, nest
from tapeflow._core.composite import CompositeTensor
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import DType
from tapeflow._core.gradient import name_of
from tapeflow._core.shapes import TensorShape
from tapeflow._core.state import Recorder, executing_on, inside_function, thread
from tapeflow._core.tensor import Dims, Operand, Tensor
from tapeflow._ops import reshaping
from tapeflow._ops.indexed_slices import IndexedSlices
from tapeflow._ops.variables import Variable

Function = Callable[..., Any]


def custom_gradient(f: Function | None = None) -> Any:
    """Decorates a function that returns its result and that result's gradient function.

    The gradient function takes a gradient for each result, and returns one for each positional
    argument; nests count leaf by leaf. If `f` reads other trainable variables, it is given them as
    `variables=`, and returns a pair: the arguments' gradients and a list of the variables'.

    `f` may return a third item, its rule for forward mode. That takes a tangent for each argument
    (and `variables=` and `variable_tangents=`, if there are any), and returns one for each result.
    """
    return custom_gradient if f is None else _CustomGradient(f)


class _CustomGradient:
    """A class, because a method's `self` must be bound before the arguments are counted."""

    def __init__(self, function: Function) -> None:
        functools.update_wrapper(self, function)
        self._function = function

    def __get__(self, instance: Any, owner: type | None = None) -> _CustomGradient:
        bound = instance is not None
        return _CustomGradient(types.MethodType(self._function, instance)) if bound else self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if inside_function():
            if kwargs:
                raise ValueError(
                    f"custom_gradient: inside a tf.function, `{name_of(self._function)}` takes no "
                    f"keyword arguments, but was given {', '.join(kwargs)}."
                )
            args = nest.map_structure(_traceable, args)
        return _call(self._function, args, kwargs)


def _traceable(value: Any) -> Any:
    return as_tensor(value) if isinstance(value, (float, np.ndarray, np.generic)) else value


class _VariableWatcher(Recorder):
    def __init__(self) -> None:
        self.variables: dict[int, Variable] = {}

    def record(self, *_: Any, **__: Any) -> None:
        pass

    def follows(self, tensor: Tensor) -> bool:
        return False

    def accessed(self, variable: Variable) -> None:
        if variable.trainable:
            self.variables[id(variable)] = variable


def _call(f: Function, args: tuple[Any, ...], kwargs: dict[str, Any], hide: bool = False) -> Any:
    """Runs `f`, and marks its results with the derivatives that it returned.

    Recorders see its ops unless `hide` is on, because a higher derivative goes back through
    whichever of its values the gradient function reads.
    """
    if any(map(_wraps_variable, nest.flatten(args))):
        args = nest.map_structure(lambda x: as_tensor(x) if _wraps_variable(x) else x, args)
    watcher = _VariableWatcher()
    with executing_on(thread.target, (watcher,) if hide else (*thread.recorders, watcher)):
        structure, backward, *forward = _unpacked(f, f(*args, **kwargs))
        results = list(map(as_tensor, nest.flatten(structure, expand_composites=True)))
    leaves = nest.flatten(args)
    for leaf in leaves:
        watcher.variables.pop(id(leaf), None)
    variables = sorted(watcher.variables.values(), key=lambda variable: variable.name)
    sources = [_source(value) for value in (*leaves, *variables)]
    inputs = [source for source in sources if source is not None]
    rules = _Rules(sources, variables, results)
    closures = {"backward": rules.backward(backward)}
    if forward:
        closures["forward"] = rules.forward(*forward)
    stopped = list(map(reshaping.stop_gradient_op, results))
    outputs = dispatch.execute(identity_n_op, [*stopped, *inputs], closures) if results else ()
    return nest.pack_sequence_as(structure, outputs[: len(results)], expand_composites=True)


def _wraps_variable(value: Any) -> bool:
    return acts_as_variable(value) and not isinstance(value, Variable)


def _unpacked(f: Function, returned: Any) -> Sequence[Any]:
    is_sequence = isinstance(returned, (tuple, list)) and len(returned) in (2, 3)
    if not is_sequence or not all(map(callable, returned[1:])):
        raise TypeError(
            f"custom_gradient: `{name_of(f)}` must return its result and a gradient function, but "
            f"returned {returned!r}."
        )
    return returned


def _source(value: Any) -> Tensor | None:
    if isinstance(value, Variable):
        return value._handle_to_read()
    return stand_in(value, "") if isinstance(value, (Tensor, CompositeTensor)) else None


class _Rules:
    """Adapts the user's functions to flat lists of tensors, and checks what they return."""

    def __init__(
        self, sources: list[Tensor | None], variables: list[Variable], results: list[Tensor]
    ) -> None:
        self._variables, self._arity = variables, len(sources) - len(variables)
        self._sources = [None if source is None else spec_of(source) for source in sources]
        self._results = list(map(spec_of, results))

    def backward(self, function: Function) -> Closure:
        label = f"The custom gradient `{name_of(function)}`"
        if self._variables and not _takes_variables(function):
            names = ", ".join(variable.name for variable in self._variables)
            raise TypeError(
                f"{label} must take the keyword argument `variables`, since its function reads "
                f"{names}. It then returns (the arguments' gradients, the variables' gradients)."
            )

        def gradients(grads: Sequence[Tensor]) -> list[Any]:
            of_variables = []
            if self._variables:
                found, of_variables = function(*grads, variables=list(self._variables))
                of_variables = _counted(label, of_variables, len(self._variables), "variables")
            else:
                found = function(*grads)
            flat = [*_counted(label, found, self._arity, "arguments"), *of_variables]
            pairs = zip(flat, self._sources)
            return [_checked(label, grad, *spec) for grad, spec in pairs if spec is not None]

        return Closure(gradients, self._results, getattr(function, "__code__", type(function)))

    def forward(self, function: Function) -> Closure:
        label = f"The forward rule `{name_of(function)}`"

        def tangents(given: Sequence[Tensor]) -> list[Any]:
            rest = iter(given)
            flat = [None if spec is None else next(rest) for spec in self._sources]
            named = {"variables": list(self._variables), "variable_tangents": flat[self._arity :]}
            found = function(*flat[: self._arity], **(named if self._variables else {}))
            pairs = zip(_counted(label, found, len(self._results), "results"), self._results)
            return [_checked(label, tangent, *spec) for tangent, spec in pairs]

        specs = [spec for spec in self._sources if spec is not None]
        return Closure(tangents, specs, getattr(function, "__code__", type(function)))


def _takes_variables(function: Function) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(p.name == "variables" or p.kind is p.VAR_KEYWORD for p in parameters)


def _counted(label: str, found: Any, count: int, what: str) -> list[Any]:
    flat = [] if found is None and not count else nest.flatten(found)
    if len(flat) != count:
        raise ValueError(f"{label} returned {len(flat)} derivatives for {count} {what}.")
    return flat


def _checked(label: str, value: Any, dtype: DType, dims: Dims) -> Any:
    if value is None or not (dtype.is_floating or dtype.is_complex):
        return None
    if isinstance(value, IndexedSlices):
        return value
    is_composite = isinstance(value, CompositeTensor)
    tensor = differentiable_part(value) if is_composite else as_tensor(value, dtype)
    if not tensor.shape.is_compatible_with(dims):
        raise ValueError(
            f"{label} returned a derivative of shape {tensor.shape} for a tensor of shape "
            f"{TensorShape(dims)}."
        )
    return tensor


def recompute_grad(f: Function) -> Function:
    """Makes tapes keep only the arguments of `f`, and run it again when its gradient is needed.

    Gradients reach its positional arguments and the variables that it reads. It must give the same
    result the second time.
    """

    @functools.wraps(f)
    def recomputing(*args: Any, **kwargs: Any) -> Any:
        def gradient(*grads: Tensor, variables: Sequence[Variable] = ()) -> Any:
            # Copies tell apart the uses of a tensor that was passed twice.
            leaves = [
                reshaping.identity(x) if isinstance(x, Tensor) else x for x in nest.flatten(args)
            ]
            sources = [x for x in leaves if isinstance(x, (Operand, CompositeTensor))]
            with GradientTape(watch_accessed_variables=False) as tape:
                tape.watch([sources, variables])
                results = f(*nest.pack_sequence_as(args, leaves), **kwargs)
                targets = list(map(as_tensor, nest.flatten(results, expand_composites=True)))
            found, of_variables = tape.gradient(targets, (sources, list(variables)), grads)
            by_source = dict(zip(map(id, sources), found))
            of_args = [by_source.pop(id(x), None) for x in leaves]
            return (of_args, of_variables) if variables else of_args

        return _call(lambda *args: (f(*args, **kwargs), gradient), args, {}, hide=True)

    return recomputing


def grad_pass_through(f: Function) -> Function:
    """Makes gradients treat `f` as the identity, and give none to the variables that it reads."""

    def unchanged(*grads: Tensor, variables: Sequence[Variable] = ()) -> Any:
        return (grads, [None] * len(variables)) if variables else grads

    @functools.wraps(f)
    def passing(*args: Any, **kwargs: Any) -> Any:
        return _call(lambda *args: (f(*args, **kwargs), unchanged), args, {}, hide=True)

    return passing
