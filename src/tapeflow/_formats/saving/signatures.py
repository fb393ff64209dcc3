"""Signatures: the functions that a server calls, from named tensors to named tensors."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from tapeflow._core import dtypes, nest
from tapeflow._core.composite import CompositeTensor
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Tensor
from tapeflow._core.trackable import Trackable
from tapeflow._formats.saving.traces import Trace, trace_of

DEFAULT_KEY = "serving_default"


class _SignatureMap(Trackable):
    def __init__(self, traces: dict[str, Trace]) -> None:
        self.traces = traces

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        return self.traces


def is_polymorphic(value: Any) -> bool:
    return isinstance(value, Trackable) and hasattr(value, "get_concrete_function")


def is_concrete(value: Any) -> bool:
    return isinstance(value, Trackable) and hasattr(type(value), "structured_input_signature")


def _concrete(function: Any) -> Any:
    if is_polymorphic(function) and function.input_signature is not None:
        return function.get_concrete_function()
    return function if is_concrete(function) else None


def signature_map(signatures: Any, attributes: Mapping[str, Any]) -> _SignatureMap:
    """Takes what the user gave. If that is None, looks among the root's attributes for one."""
    if signatures is None:
        usable = [trace for value in attributes.values() if (trace := _if_usable(value))]
        return _SignatureMap({DEFAULT_KEY: usable[0]} if len(usable) == 1 else {})
    if not isinstance(signatures, Mapping):
        signatures = {DEFAULT_KEY: signatures}
    made: dict[int, Trace] = {}
    for key, function in signatures.items():
        concrete = _concrete(function)
        if concrete is None or not isinstance(key, str):
            raise ValueError(
                "A signature is a concrete function or a tf.function with an input_signature, "
                f"under a string, but {key!r} is {function!r}."
            )
        made.setdefault(id(concrete), _signature(key, concrete))
    return _SignatureMap({key: made[id(_concrete(f))] for key, f in signatures.items()})


def _if_usable(function: Any) -> Trace | None:
    concrete = _concrete(function)
    try:
        return _signature(DEFAULT_KEY, concrete) if concrete and concrete.outputs else None
    except ValueError:
        return None


def _signature(key: str, concrete: Any) -> Trace:
    trace = trace_of(concrete)
    inputs = dict(sorted(zip(trace.keywords, trace.body.inputs), key=lambda pair: pair[0]))
    if any(tensor.dtype is dtypes.resource for tensor in inputs.values()):
        raise ValueError(f"The signature {key!r} takes a variable, but may take only tensors.")
    results = _named_results(key, trace.results)
    places = {id(x): y for x, y in zip(_tensors(trace.results), trace.body.outputs, strict=True)}
    outputs = [places.get(id(tensor), tensor) for tensor in _tensors(results)]
    specs = {name: TensorSpec(x.shape, x.dtype, name) for name, x in inputs.items()}
    signature = None
    if all(name.isidentifier() for name in inputs):
        kind = inspect.Parameter.KEYWORD_ONLY
        signature = inspect.Signature([inspect.Parameter(name, kind) for name in inputs])
    return Trace(
        f"signature_wrapper_{trace.name}",
        trace.body._replace(inputs=list(inputs.values()), outputs=outputs),
        ((), specs),
        results,
        list(inputs),
        int(len(inputs) == 1),
        signature,
        trace.defaults,
    )


def _tensors(results: Any) -> list[Any]:
    return [part for part in nest.flatten(results, expand_composites=True) if part is not None]


def _named_results(key: str, results: Any) -> dict[str, Any]:
    if hasattr(results, "_asdict"):
        results = results._asdict()
    if not isinstance(results, Mapping):
        listed = results if isinstance(results, Sequence) else [results]
        results = {f"output_{index}": value for index, value in enumerate(listed)}
    for name, value in results.items():
        if not (isinstance(name, str) and isinstance(value, (Tensor, CompositeTensor))):
            raise ValueError(
                f"The signature {key!r} must return a tensor, or a flat list or dictionary of "
                f"tensors with strings as keys, but its result {name!r} is {value!r}."
            )
    return dict(results)
