"""Python inside a graph: `tf.py_function` and `tf.numpy_function`."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tapeflow._autodiff.backward import backpropagate
from tapeflow._autodiff.keys import key_of
from tapeflow._autodiff.recording import Recording
from tapeflow._core import dispatch, dtypes, errors, nest
from tapeflow._core.composite import CompositeTensor, TypeSpec
from tapeflow._core.conversion import as_tensor, constant, convert_to_tensor
from tapeflow._core.dtypes import ANY
from tapeflow._core.op import Op
from tapeflow._core.schema import DTypes
from tapeflow._core.specs import TensorSpec
from tapeflow._core.state import executing_on, inside_function, on_host
from tapeflow._core.tensor import Array, Dims, Operand, Tensor, wrap
from tapeflow._ops import creation

# What an exception of the user's becomes. Any other is an UnknownError.
_TRANSLATIONS: dict[Any, Any] = {
    (ValueError, TypeError): errors.InvalidArgumentError,
    StopIteration: errors.OutOfRangeError,
    MemoryError: errors.ResourceExhaustedError,
    NotImplementedError: errors.UnimplementedError,
}
_numbers = itertools.count()


class _Token(str):
    """Names a callback, as TensorFlow's ops do, and keeps it alive for as long as its graph."""

    run: Callable[[list[Tensor]], Sequence[Tensor]]
    input_dtypes: DTypes


def _run(input: list[Array], *, token: str, Tout: DTypes) -> list[Array]:
    if not isinstance(token, _Token):
        raise errors.NotFoundError(None, None, f"No Python function is known as {token!r} here.")
    with executing_on(None):
        results = token.run(list(map(wrap, input, token.input_dtypes)))
    return [on_host(tensor)._array for tensor in results]


def _callback_op(name: str, **options: Any) -> Op:
    def unknown_shapes(input: list[Tensor], *, Tout: DTypes, **_: Any) -> list[Dims]:
        return [None] * len(Tout)

    made = Op(f"{name}(input: *Tin) -> output: *Tout", _run, Tin=ANY, Tout=ANY, **options)
    made.shape(unknown_shapes)
    return made


py_func_op = _callback_op("PyFunc", stateful=True, differentiable=False)
stateless_py_func_op = _callback_op("PyFuncStateless", differentiable=False)
eager_py_func_op = _callback_op("EagerPyFunc", stateful=True, hints={"is_async": False})


def _emit(op: Op, run: Any, inputs: Sequence[Tensor], types: Sequence[Any]) -> Sequence[Tensor]:
    token = _Token(f"pyfunc_{next(_numbers)}")
    token.run, token.input_dtypes = run, tuple(tensor.dtype for tensor in inputs)
    return dispatch.execute(op, inputs, {"token": token, "Tout": tuple(types)})


class _Receipt(bytes):
    """What one run of a py_function did, for its gradient. It travels as a last, string output.

    So each pass of a loop has its own, and it is freed with the other values of that pass.
    """

    recording: Recording
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


def _receipt(recording: Recording, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Tensor:
    receipt, array = _Receipt(), np.empty((), object)
    receipt.recording, receipt.inputs, receipt.outputs = recording, inputs, outputs
    array[()] = receipt
    return wrap(array, dtypes.string)


def _emit_recorded(run: Any, inputs: Sequence[Tensor], types: Sequence[Any]) -> list[Tensor]:
    *outputs, receipt = _emit(eager_py_func_op, run, inputs, [*types, dtypes.string])
    receipt.set_shape(())
    return outputs


def _is_inexact(tensor: Tensor) -> bool:
    return tensor.dtype.is_floating or tensor.dtype.is_complex


@eager_py_func_op.gradient("input", sparse=True)
def _py_function_gradient(grads: list[Any], input: list[Tensor], outputs: list[Tensor]) -> Any:
    """Is another py_function, which adds to the same recording and so has a gradient too."""
    seeded = [index for index, grad in enumerate(grads) if grad is not None]
    wanted = [index for index, tensor in enumerate(input) if _is_inexact(tensor)]
    count = len(input)

    def backward(arguments: list[Any]) -> list[Tensor]:
        *given, token = arguments[count:]
        forward = token._array.item()
        recording, sources = forward.recording, [forward.inputs[index] for index in wanted]
        for tensor in given:
            recording.watch(tensor)
        seeds = [(key_of(forward.outputs[index]), grad) for index, grad in zip(seeded, given)]
        with executing_on(None, (recording,)):
            found = backpropagate(recording, seeds, list(map(key_of, sources)), keep=True)
            results = [
                creation.zeros_like(x) if grad is None else as_tensor(grad)
                for x, grad in zip(sources, found)
            ]
        return [*results, _receipt(recording, [*forward.inputs, *given, token], results)]

    operands = [*input, *(as_tensor(grads[index]) for index in seeded), outputs[-1]]
    found = dict(zip(wanted, _emit_recorded(backward, operands, [input[i].dtype for i in wanted])))
    for index, grad in found.items():
        grad.set_shape(input[index].shape)
    return [found.get(index) for index in range(count)]


@contextlib.contextmanager
def translating_errors(caller: str, func: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        kinds = (kind for cause, kind in _TRANSLATIONS.items() if isinstance(error, cause))
        name = getattr(func, "__name__", repr(func))
        message = f"{caller}: `{name}` failed with {type(error).__name__}: {error}"
        raise next(kinds, errors.UnknownError)(None, None, message) from error


def _as_list(results: Any) -> list[Any]:
    if results is None:
        return []
    return list(results) if isinstance(results, (list, tuple)) else [results]


def _decorator(caller: Callable[..., Any], func: Any, inp: Any, Tout: Any, **options: Any) -> Any:
    """Checks the arguments, and returns a decorator if that is the use that they ask for."""
    name = caller.__name__
    if Tout is None:
        raise TypeError(f"{name}: `Tout` must give the results' dtypes. Use [] for no results.")
    if func is not None:
        if inp is None:
            raise TypeError(f"{name}: `inp` must list the arguments of `func`.")
        if not callable(func):
            raise ValueError(f"{name}: `func` must be callable, not {func!r}.")
        return None
    if inp is not None:
        raise TypeError(f"{name}: as a decorator, it takes no `inp`.")

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def decorated(*args: Any) -> Any:
            return caller(function, args, Tout, **options)

        return decorated

    return decorate


def py_function(
    func: Callable[..., Any] | None = None, inp: Any = None, Tout: Any = None, name: Any = None
) -> Any:
    """Returns `func(*inp)`, run on eager tensors each time, also in a tf.function.

    `Tout` is the result's dtype or spec, or a list of them. Gradients flow to `inp` through the
    ops that `func` runs. With `Tout` alone, it is a decorator.
    """
    if decorate := _decorator(py_function, func, inp, Tout):
        return decorate
    assert func is not None
    is_composite = [isinstance(x, CompositeTensor) and not isinstance(x, Operand) for x in inp]
    arguments = [x if whole else as_tensor(x) for x, whole in zip(inp, is_composite)]
    argument_specs = [x._type_spec if whole else 0 for x, whole in zip(inp, is_composite)]
    specs = [x if isinstance(x, TypeSpec) else TensorSpec(None, x) for x in _as_list(Tout)]
    parts = nest.flatten(specs, expand_composites=True)

    def run(inputs: list[Tensor]) -> list[Tensor]:
        recording = Recording()
        for tensor in inputs:
            recording.watch(tensor)
        with translating_errors("py_function", func), executing_on(None, (recording,)):
            results = _as_list(func(*nest.pack_sequence_as(argument_specs, inputs, True)))
            if len(results) < len(specs):
                raise ValueError(f"it returned {len(results)} values, but `Tout` has {len(specs)}.")
            outputs = nest.flatten(list(map(_fitted, results, specs)), expand_composites=True)
        return [*outputs, _receipt(recording, inputs, outputs)]

    flat = nest.flatten(arguments, expand_composites=True)
    outputs = _emit_recorded(run, flat, [part.dtype for part in parts])
    for tensor, part in zip(outputs, parts):
        tensor.set_shape(part.shape)
    results = nest.pack_sequence_as(specs, outputs, expand_composites=True)
    return results if isinstance(Tout, (list, tuple)) else results[0]


def _fitted(result: Any, spec: TypeSpec) -> Any:
    if isinstance(spec, TensorSpec):
        result = convert_to_tensor(result, spec.dtype)
    if not spec.is_compatible_with(result):
        raise ValueError(f"it returned {result!r}, which does not fit {spec} in `Tout`.")
    return result


def numpy_function(
    func: Callable[..., Any] | None = None,
    inp: Any = None,
    Tout: Any = None,
    stateful: bool = True,
    name: Any = None,
) -> Any:
    """Returns `func(*inp)`, run on NumPy arrays each time, also in a tf.function. No gradient.

    `Tout` is the result's dtype, or a list of them, which only a tf.function enforces. Unless it is
    `stateful`, a call may be merged with another or left out. With `Tout` alone, it is a decorator.
    """
    if decorate := _decorator(numpy_function, func, inp, Tout, stateful=stateful):
        return decorate
    assert func is not None
    if not inside_function():
        # Python's values reach it with NumPy's dtypes, having never been tensors.
        given = (on_host(as_tensor(x)) if isinstance(x, Operand) else x for x in inp)
        found = func(*map(np.array, given))
        results = [x if x is None else constant(x) for x in nest.flatten(found)]
        return results[0] if len(results) == 1 else results
    inputs, types = list(map(as_tensor, inp)), list(map(dtypes.as_dtype, _as_list(Tout)))

    def run(tensors: list[Any]) -> list[Tensor]:
        with translating_errors("numpy_function", func):
            found = _as_list(func(*(tensor.numpy() for tensor in tensors)))
            # Python's numbers have NumPy's dtypes here, and strings keep their trailing zeros.
            results = [constant(x if isinstance(x, (str, bytes)) else np.asarray(x)) for x in found]
            if types and (got := [x.dtype for x in results]) != types:
                raise ValueError(f"it returned the dtypes {got}, but `Tout` is {types}.")
        return results[: len(types)]

    outputs = list(_emit(py_func_op if stateful else stateless_py_func_op, run, inputs, types))
    return outputs if isinstance(Tout, (list, tuple)) else outputs[0]
