"""Ops: a kernel with its schema and rules, and the registry that holds them all."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from tapeflow._core import dispatch
from tapeflow._core.deferrable import DEFERRABLE, NEVER
from tapeflow._core.dtypes import INTEGERS, DType, TypeSet
from tapeflow._core.gradient import GradientRule
from tapeflow._core.schema import ListLengths, Schema
from tapeflow._core.tensor import Tensor

Attrs = Mapping[str, Any]
Rule = TypeVar("Rule", bound=Callable[..., Any])

REGISTRY: dict[str, Op] = {}


class NoLoweringError(Exception):
    """Raised by a lowering that cannot handle its arguments; the NumPy kernel runs instead."""


class Op:
    """One of TensorFlow's ops. Call it with inputs by position and attributes by keyword.

    It returns a tensor, or a list if the schema does not give it exactly one output.
    """

    def __init__(
        self,
        signature: str,
        kernel: Callable[..., Any],
        *,
        check_eagerly: bool = False,
        stateful: bool = False,
        differentiable: bool = True,
        elementwise: bool = False,
        moves_data: bool = False,
        composed: bool = False,
        hints: Mapping[str, Any] | None = None,
        list_lengths: ListLengths | None = None,
        **types: TypeSet,
    ) -> None:
        """Registers an op.

        Args:
            signature: such as `ConcatV2(values: N*T, axis: Tidx) -> output: T`.
            kernel: takes arrays by position and attributes by keyword, and never writes to its
                inputs. Its results are cast to the schema's dtypes.
            check_eagerly: run the shape rule before the kernel, because NumPy accepts more than
                TensorFlow does. Otherwise the rule runs only to explain a kernel's failure.
            stateful: never fold, merge, drop or reorder it.
            differentiable: False if gradients stop here by design.
            elementwise: inputs broadcast, and the tape sums gradients back to their shapes.
            moves_data: the kernel only rearranges inputs of type `T`, so it can also work out
                what is known of a partly known shape vector.
            composed: the kernel takes tensors and calls other ops; see `composed_op`.
            hints: attributes that change no result, with their defaults. They are dropped.
            list_lengths: gives the input lists' lengths from the attributes, if they can differ.
            types: the dtypes that each type attribute allows.
        """
        self.name = signature.partition("(")[0]
        self.kernel = kernel
        self.check_eagerly = check_eagerly
        self.stateful = stateful
        self.differentiable = differentiable
        self.elementwise = elementwise
        self.moves_data = moves_data
        self.composed = composed
        self.types = types
        self.terms = DEFERRABLE.get(self.name)
        self.large = self.terms.large if self.terms else NEVER
        self.shape_rule: Callable[..., Any]
        self.lowering_rule: Callable[..., Any] | None = None
        self.value_rule: Callable[..., Any] | None = None
        self.replay_rule: Callable[..., Any] | None = None
        self.pruning_rule: Callable[..., Any] | None = None
        self.gradient_rules: dict[str, GradientRule] = {}
        self.forward_rule: GradientRule | None = None
        self._signature, self._hints = signature, hints or {}
        self._list_lengths = list_lengths
        if self.name in REGISTRY:
            raise ValueError(f"An op named {self.name} is registered already.")
        REGISTRY[self.name] = self

    @functools.cached_property
    def schema(self) -> Schema:
        return Schema(self._signature, self.kernel, self.types, self._hints, self._list_lengths)

    @functools.cached_property
    def gradients(self) -> tuple[GradientRule | None, ...]:
        """The rule for each input of the schema."""
        return tuple(self.gradient_rules.get(arg.name) for arg in self.schema.inputs)

    @functools.cached_property
    def plain_gradients(self) -> tuple[Any, ...] | None:
        """If a tape can record it in few steps: for each of two inputs, the rule and its pickers.

        A second input that is missing, or an index, has None for all three.
        """
        rules, schema = self.gradients, self.schema
        if not (self.differentiable and schema.single and not schema.lists and 0 < len(rules) <= 2):
            return None
        found: list[Any] = []
        for arg, rule in zip(schema.inputs, rules):
            if rule and rule.pickers and arg.type_attr == schema.outputs[0].type_attr:
                found += rule, *rule.pickers
            elif rule or not found or schema.input_checks[1][0] & ~INTEGERS.mask:
                return None
        return (*found, None, None, None)[:6]

    def shape(self, rule: Rule) -> Rule:
        """Attaches the shape rule, which is given tensors in place of the kernel's arrays.

        It returns the output's shape (a list of them unless there is exactly one output), where
        None is an unknown size or rank, and raises InvalidArgumentError for bad inputs. An
        `Outline` in place of a shape can say more, such as what a list holds.
        """
        self.shape_rule = rule
        return rule

    def gradient(self, name: str, *, sparse: bool = False) -> Callable[[Rule], Rule]:
        """Attaches the gradient rule for the input `name`; see `GradientRule`."""

        def attach(rule: Rule) -> Rule:
            self.gradient_rules[name] = GradientRule(self, rule, sparse)
            return rule

        return attach

    def gradient_kernel(self, kernel: Callable[..., Any], *names: str) -> None:
        """Gives gradient rules that read one tensor a twin on real arrays.

        An eager tape calls that instead when nothing is looking on, which spares it the dispatch.
        """
        for name in names:
            self.gradient_rules[name].on_arrays = kernel

    def forward(self, rule: Rule) -> Rule:
        """Attaches a rule for forward mode, which is otherwise derived from the gradient.

        It takes a flat list of the inputs' tangents, with None for those that have none, and then
        reads what a gradient rule may. It returns the output's tangent (a list of them unless there
        is exactly one output), or NotImplemented to have it derived after all.
        """
        self.forward_rule = GradientRule(self, rule, sparse=True)
        return rule

    def lowering(self, rule: Rule) -> Rule:
        """Attaches the op's form in simpler ops, for tensors whose shapes are fully known."""
        self.lowering_rule = rule
        return rule

    def replay(self, rule: Rule) -> Rule:
        """For an op that holds graphs: attaches what traces them anew when its node is replayed."""
        self.replay_rule = rule
        return rule

    def pruning(self, rule: Rule) -> Rule:
        """For an op that holds graphs: attaches what trims its node to the outputs in use."""
        self.pruning_rule = rule
        return rule

    def static_value(self, rule: Rule) -> Rule:
        """Attaches a rule for an output that can be known without the inputs' values.

        It returns None, or an array in which unknown elements are None.
        """
        self.value_rule = rule
        return rule

    def output_dtypes(self, inputs: Sequence[Tensor], attrs: Attrs) -> list[DType]:
        schema = self.schema
        found: list[DType] = []
        for arg in schema.outputs:
            dtype: Any = arg.dtype or self._attr(arg.type_attr, inputs, attrs)
            if arg.mixed:
                found += dtype
            elif arg.number_attr:
                found += [dtype] * self._attr(arg.number_attr, inputs, attrs)
            else:
                found.append(dtype)
        return found

    def _attr(self, name: str | None, inputs: Sequence[Tensor], attrs: Attrs) -> Any:
        """Returns an attribute's value, given or inferred."""
        if name is not None and name in attrs:
            return attrs[name]
        for arg, value in zip(self.schema.inputs, self.schema.group(inputs, attrs)):
            if arg.type_attr == name:
                if arg.mixed:
                    return [tensor.dtype for tensor in value]
                return (value[0] if arg.number_attr else value).dtype
            if arg.number_attr == name:
                return len(value)
        raise KeyError(name)

    def __call__(self, *inputs: Any, **attrs: Any) -> Any:
        attrs = dispatch.accept_attrs(self, attrs)
        outputs = dispatch.execute(self, dispatch.accept_inputs(self, inputs, attrs), attrs)
        return outputs[0] if self.schema.single else outputs

    def __repr__(self) -> str:
        return f"<op {self._signature}>"


def op(signature: str, **options: Any) -> Callable[[Callable[..., Any]], Op]:
    """Makes an op of the decorated kernel; see `Op`."""
    return lambda kernel: Op(signature, kernel, **options)


def composed_op(signature: str, **options: Any) -> Callable[[Callable[..., Any]], Op]:
    """Makes an op of a function of tensors, which takes its place wherever it is executed.

    Graphs, tapes and devices see only the ops that the function calls, so it needs no rules.
    """
    return op(signature, composed=True, check_eagerly=True, **options)
