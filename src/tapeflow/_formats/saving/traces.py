"""Functions as a SavedModel describes them: traces, and the parameters that lead to them."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Sequence
from typing import Any

from tapeflow._core import nest
from tapeflow._core.composite import CompositeTensor, TypeSpec
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Tensor
from tapeflow._core.trackable import Trackable
from tapeflow._formats.exporting.nodes import Names
from tapeflow._formats.saving import structures
from tapeflow._function.concrete import UnknownArgument
from tapeflow._function.signature import Arguments
from tapeflow._graph.graph import Body
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

_Parameter = inspect.Parameter


@dataclasses.dataclass(eq=False)
class Trace(Trackable):
    """A concrete function. The body's inputs and outputs are in the order of the flat nests."""

    name: str
    body: Body
    arguments: tuple[tuple[Any, ...], dict[str, Any]]  # with specs in place of tensors
    results: Any
    keywords: Sequence[str]  # a name for each input
    positional: int  # how many of those may be given by position
    signature: inspect.Signature | None = None
    defaults: dict[str, Tensor] = dataclasses.field(default_factory=dict)  # by keyword

    def describe(self, proto: Message) -> None:
        """Fills in a SavedConcreteFunction, but for its bound inputs."""
        try:
            proto.canonicalized_input_signature.CopyFrom(structures.encode(self.arguments))
            results = nest.map_structure(_result_spec, self.results)
            proto.output_signature.CopyFrom(structures.encode(results))
        except TypeError as error:
            raise TypeError(f"Cannot export the function `{self.name}`. {error}") from None


def _result_spec(value: Any) -> Any:
    if isinstance(value, Tensor):
        return TensorSpec.from_tensor(value)
    return value._type_spec if isinstance(value, CompositeTensor) else value


def trace_of(concrete: Any) -> Trace:
    concrete = getattr(concrete, "_concrete", concrete)  # the trace behind a wrapped function
    graph, signature = concrete.graph, concrete._signature
    bound = inspect.BoundArguments(signature, nest.map_structure(_argument_spec, concrete._specs))
    for name, parameter in signature.parameters.items():
        # Such a default is saved as None, so that is what a loader will pass.
        default = parameter.default
        is_object = default is not parameter.empty and not structures.can_encode(default)
        if is_object and concrete._keys.get(name) == Arguments(default).key:
            bound.arguments[name] = None
    inputs = _inputs_by_argument(bound, graph.inputs)
    # The graph takes the keyword-only parameters as they are declared, but a nest sorts them.
    order = [*list(inputs)[: len(bound.args)], *sorted(bound.kwargs)]
    tensors = {keyword: tensor for name in order for keyword, tensor in inputs[name].items()}
    defaults = {
        next(iter(inputs[name])): parameter.default
        for name, parameter in signature.parameters.items()
        if isinstance(parameter.default, Tensor) and len(inputs.get(name, ())) == 1
    }
    return Trace(
        graph.name,
        Body(list(tensors.values()), graph.nodes, graph.outputs),
        (bound.args, bound.kwargs),
        concrete.structured_outputs,
        getattr(concrete, "_arg_keywords", None) or list(tensors),
        len(tensors),
        signature,
        defaults,
    )


def _inputs_by_argument(bound: inspect.BoundArguments, tensors: Any) -> dict[str, dict[str, Any]]:
    """Shares out a graph's inputs, and names each after its spec or else after its argument."""
    inputs, names, found = iter(tensors), Names(), {}
    for parameter, given in bound.arguments.items():
        match bound.signature.parameters[parameter].kind:
            case _Parameter.VAR_POSITIONAL:
                arguments = {f"{parameter}_{index}": value for index, value in enumerate(given)}
            case _Parameter.VAR_KEYWORD:
                arguments = {name: given[name] for name in sorted(given)}
            case _:
                arguments = {parameter: given}
        for name, value in arguments.items():
            labels = [getattr(spec, "name", None) for spec in _input_specs(value)]
            keywords = [names.take(name if x in (None, parameter) else x) for x in labels]
            found[name] = dict(zip(keywords, inputs))
    return found


def _input_specs(value: Any) -> list[Any]:
    if isinstance(value, (TensorSpec, structures.VariableSpec)):
        return [value]
    if isinstance(value, TypeSpec):
        return nest.flatten(value, expand_composites=True)
    children = nest.children(value) if nest.is_nested(value) else ()
    return [spec for child in children for spec in _input_specs(child)]


def _catch_all(parameters: Any, by_keyword: bool) -> str | None:
    kind = _Parameter.VAR_KEYWORD if by_keyword else _Parameter.VAR_POSITIONAL
    return next((name for name, parameter in parameters.items() if parameter.kind is kind), None)


def _argument_spec(leaf: Any) -> Any:
    if isinstance(leaf, UnknownArgument) and leaf.held is not None:
        return structures.VariableSpec(leaf.held.shape, leaf.held.dtype, leaf.trainable)
    return leaf


def function_spec(signature: inspect.Signature, input_signature: Any = None) -> Message:
    """Returns a FunctionSpec. A default that it cannot hold becomes None.

    It leaves out `jit_compile`, which would bind TensorFlow to XLA. That cannot run every graph.
    """

    def named(*kinds: Any) -> list[str]:
        return [name for name, p in signature.parameters.items() if p.kind in kinds]

    def defaults(names: list[str]) -> dict[str, Any]:
        given = {name: signature.parameters[name].default for name in names}
        kept = {name: value for name, value in given.items() if value is not _Parameter.empty}
        return {
            name: value if structures.can_encode(value) else None for name, value in kept.items()
        }

    positional = named(_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)
    keywords = sorted(named(_Parameter.KEYWORD_ONLY))
    arguments = inspect.FullArgSpec(
        # A loader takes a first parameter named `self` for a method's, and drops it.
        positional[:1] * (positional[:1] == ["self"]) + positional,
        _catch_all(signature.parameters, by_keyword=False),
        _catch_all(signature.parameters, by_keyword=True),
        tuple(defaults(positional).values()) or None,
        keywords,
        defaults(keywords) or None,
        {},
    )
    return messages.saved_objects.FunctionSpec(
        fullargspec=structures.encode(arguments),
        input_signature=structures.encode(input_signature),
    )
