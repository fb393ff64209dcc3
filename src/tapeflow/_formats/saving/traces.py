"""Functions as a SavedModel describes them: traces, and the parameters that lead to them."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Sequence
from typing import Any

from tapeflow._core import nest
from tapeflow._core.composite import CompositeTensor
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Tensor
from tapeflow._core.trackable import Trackable
from tapeflow._formats.exporting.nodes import Names
from tapeflow._formats.saving import structures
from tapeflow._function.concrete import UnknownArgument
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
    graph, signature = concrete.graph, getattr(concrete, "_signature", None)
    args, kwargs = concrete.structured_input_signature
    parameters = {} if signature is None else signature.parameters
    leading = [p.name for p in parameters.values() if p.kind < _Parameter.VAR_POSITIONAL]
    rest = next((p.name for p in parameters.values() if p.kind is p.VAR_POSITIONAL), "args")
    stems = [*leading, *(f"{rest}_{index}" for index in range(len(args)))]
    # The graph takes the keyword-only parameters as they are declared, but a nest sorts them.
    declared = [name for name in parameters if name in kwargs]
    inputs, names, taken = iter(graph.inputs), Names(), {}
    groups = [
        *zip(stems, args),
        *((k, kwargs[k]) for k in declared + sorted({*kwargs} - {*declared})),
    ]
    for stem, value in groups:
        implied = stem if stem in parameters else _catch_all(parameters, stem in kwargs)
        leaves = nest.flatten(value, expand_composites=True)
        labels = [getattr(leaf, "name", None) for leaf in leaves if _is_input(leaf)]
        taken[stem] = [
            (names.take(stem if x in (None, implied) else x), next(inputs)) for x in labels
        ]
    pairs = [pair for stem in (*stems[: len(args)], *sorted(kwargs)) for pair in taken[stem]]
    return Trace(
        graph.name,
        Body([tensor for _, tensor in pairs], graph.nodes, graph.outputs),
        nest.map_structure(_argument_spec, (tuple(args), dict(kwargs))),
        concrete.structured_outputs,
        getattr(concrete, "_arg_keywords", None) or [keyword for keyword, _ in pairs],
        len(pairs),
        signature,
        {
            taken[name][0][0]: parameter.default
            for name, parameter in parameters.items()
            if isinstance(parameter.default, Tensor) and len(taken.get(name, ())) == 1
        },
    )


def _catch_all(parameters: Any, by_keyword: bool) -> str | None:
    kind = _Parameter.VAR_KEYWORD if by_keyword else _Parameter.VAR_POSITIONAL
    return next((name for name, parameter in parameters.items() if parameter.kind is kind), None)


def _is_input(leaf: Any) -> bool:
    return isinstance(_argument_spec(leaf), (TensorSpec, structures.VariableSpec))


def _argument_spec(leaf: Any) -> Any:
    if isinstance(leaf, UnknownArgument) and leaf.held is not None:
        return structures.VariableSpec(leaf.held.shape, leaf.held.dtype, leaf.trainable)
    return leaf


def function_spec(
    signature: inspect.Signature, input_signature: Any = None, jit_compile: bool = False
) -> Message:
    """Returns a FunctionSpec. A default that it cannot hold becomes None."""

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
        jit_compile="ON" if jit_compile else "DEFAULT",
    )
