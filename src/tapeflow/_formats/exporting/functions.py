"""Traced nodes as NodeDefs, and traced bodies as FunctionDefs. If and While need both."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes
from tapeflow._core.cell import held_spec
from tapeflow._core.dtypes import int32
from tapeflow._core.state import executing_on
from tapeflow._core.tensor import Tensor
from tapeflow._formats.exporting import lists
from tapeflow._formats.exporting.compositions import COMPOSITIONS
from tapeflow._formats.exporting.nodes import NodeWriter, Ref
from tapeflow._graph.graph import Body, Graph, Node
from tapeflow._graph.passes import has_effects
from tapeflow._ops import arithmetic, handles
from tapeflow._protos import messages, tensors
from tapeflow._protos.attributes import write_attr
from tapeflow._protos.messages import Message

_CALLS_PYTHON = "It calls Python, which a file cannot hold. Write it with TensorFlow's ops."
_REFUSALS = {
    **dict.fromkeys(("PyFunc", "PyFuncStateless", "EagerPyFunc", "_Custom"), _CALLS_PYTHON),
    "_Pipeline": "Datasets cannot be exported. Keep the pipeline outside, and pass its tensors in.",
}

_numbers = itertools.count()  # functions of one name must be equal wherever they meet


class Library:
    """Fills a FunctionDefLibrary."""

    def __init__(self, proto: Message | None = None) -> None:
        self.proto = messages.graph.FunctionDefLibrary() if proto is None else proto
        self.item_types = lists.ItemTypes()
        # Writes a custom gradient's node and returns its outputs, if it can keep the gradient.
        self.custom_gradient: Callable[[Writer, Node, str], list[Ref] | None] = lambda *_: None

    def add(self, name: str, body: Body) -> Message:
        """Adds and returns a FunctionDef. The captures that are not inputs become constants."""
        self.item_types.learn(body.nodes)
        return self.define(name, body)

    def define(self, name: str, body: Body, in_loop: bool = False) -> Message:
        """As `add`, for a block of nodes whose lists are known already."""
        function = messages.graph.FunctionDef(signature={"name": name})
        writer = Writer(function.node_def, self, in_function=True)
        writer.in_loop = in_loop
        for index, tensor in enumerate(body.inputs):
            label = tensor.name.partition(":")[0]
            arg = function.signature.input_arg.add(name=writer.names.take(_arg_name(label)))
            _describe(arg, tensor)
            function.arg_attr[index].attr["_user_specified_name"].s = label.encode()
            writer.bind(tensor, arg.name)
        function.attr["_input_shapes"].CopyFrom(_shapes(body.inputs))
        if last := writer.write_in_order(body.nodes):
            function.signature.control_output.append(last)
            function.control_ret[last] = last
        for tensor in body.outputs:
            arg = function.signature.output_arg.add(name=writer.names.take("identity"))
            _describe(arg, tensor)
            function.ret[arg.name] = writer.identity(writer.ref(tensor)).text
        function.signature.is_stateful = any(map(is_stateful, body.nodes))
        self.proto.function.append(function)
        return self.proto.function[-1]


def function_name(stem: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_]', '_', stem)}_{next(_numbers)}"


def _arg_name(label: str) -> str:
    return re.sub(r"^(?![a-z])", "arg_", re.sub(r"[^a-z0-9_]", "_", label.lower()))


def _describe(arg: Message, tensor: Tensor) -> None:
    arg.type = int(tensor.dtype)
    if tensor.dtype is dtypes.resource and (held := held_spec(tensor)) is not handles.OUTLINE.held:
        arg.handle_data.add(dtype=int(held.dtype), shape=tensors.write_shape(held.shape))


def _shapes(values: Sequence[Tensor]) -> Message:
    return write_attr("list(shape)", [tensor.shape for tensor in values])


def is_stateful(node: Node) -> bool:
    bodies = [value.body for value in node.attrs.values() if hasattr(value, "body")]
    return (
        any(is_stateful(x) for body in bodies for x in body.nodes) if bodies else node.op.stateful
    )


class Writer(NodeWriter):
    """Writes traced nodes. Tell `library.item_types.learn` of all of a graph's nodes first."""

    in_loop = False  # whether the nodes are a loop's body

    def __init__(self, nodes: Any, library: Library, in_function: bool = False) -> None:
        super().__init__(nodes, in_function)
        self.library = library

    def write(self, node: Node, name: str = "", after: Sequence[str] = ()) -> Message:
        """Appends the NodeDefs for a node, binds its outputs, and returns the last NodeDef.

        That one does the op's work, and waits for the nodes named in `after`.
        """
        op, attrs = node.op, node.attrs
        name = name or (node.outputs[0].name.partition(":")[0] if node.outputs else op.name)
        inputs, hidden = list(map(self.ref, node.inputs)), 0
        if op.name == "If":
            outputs = self._branch(node, inputs, name)
        elif op.name == "While":
            outputs, hidden = self._loop(node, inputs, name), 2
        elif op.name == "IdentityN" and (kept := self.library.custom_gradient(self, node, name)):
            outputs = kept
        elif op.name in lists.DECOMPOSITIONS:
            outputs = [lists.DECOMPOSITIONS[op.name](self, *inputs, **attrs)]
        elif op.name in COMPOSITIONS:
            outputs = [self.identity(self._composed(COMPOSITIONS[op.name], node), name)]
        else:
            _refuse_if_foreign(node)
            if op.name == "TensorListReserve":
                dtype = self.library.item_types.of(node.outputs[0], attrs["element_dtype"])
                attrs = {"element_dtype": dtype}
            outputs = self.apply(op, inputs, attrs, name)
            if op.name == "IdentityN" and attrs:  # asking TensorFlow for its gradient is an error
                self.nodes[-1].attr["_gradient_op_type"].s = b"CustomGradient-unsaved"
        last = self.nodes[-1]
        last.input.extend(f"^{earlier}" for earlier in after)
        if node.outputs and not hidden and len(outputs) == len(node.outputs):
            last.attr["_output_shapes"].CopyFrom(_shapes(node.outputs))
        for tensor, ref in zip(node.outputs, outputs):
            self.bind(tensor, ref.text)
        return last

    def write_in_order(self, nodes: Sequence[Node]) -> str | None:
        """Writes nodes with the control edges that keep their effects in program order.

        Returns the name of the last node that has an effect, which waits for all the others.
        """
        last: list[str] = []
        reads: list[str] = []
        for node in nodes:
            if has_effects(node):
                last, reads = [self.write(node, after=reads or last).name], []
            elif is_stateful(node):
                reads.append(self.write(node, after=last).name)
            else:
                self.write(node)
        return last[0] if last else None

    def call(self, function: Message, inputs: Sequence[Ref], name: str = "") -> list[Ref]:
        """Appends a call of a FunctionDef."""
        signature = function.signature
        op = "StatefulPartitionedCall" if signature.is_stateful else "PartitionedCall"
        types = [dtypes.as_dtype(arg.type) for arg in signature.output_arg]
        attrs = {
            "Tin": _types(inputs),
            "Tout": ("list(type)", types),
            "f": ("func", signature.name),
        }
        node = self.add(op, name or op, inputs, **attrs)
        return [self.output(node, "output", dtype, index) for index, dtype in enumerate(types)]

    def _composed(self, compose: Callable[..., Tensor], node: Node) -> Ref:
        graph = Graph("composed")
        inputs = [graph.placeholder_like(tensor) for tensor in node.inputs]
        with executing_on(graph):
            body = graph.body([compose(*inputs)])
        function = self.library.add(function_name(node.op.name), body)
        return self.call(function, list(map(self.ref, node.inputs)))[0]

    def _function(self, stem: str, body: Body, in_loop: bool = False) -> tuple[str, str]:
        return "func", self.library.define(function_name(stem), body, in_loop).signature.name

    def _control(self, node: Node, name: str, inputs: list[Ref], results: Any, **attrs: Any) -> Any:
        written = self.add(
            node.op.name if is_stateful(node) else f"Stateless{node.op.name}",
            name,
            inputs,
            output_shapes=("list(shape)", [tensor.shape for tensor in results]),
            _lower_using_switch_merge=("bool", True),
            **attrs,
        )
        return [self.output(written, "output", y.dtype, i) for i, y in enumerate(results)]

    def _branch(self, node: Node, inputs: list[Ref], name: str) -> list[Ref]:
        if self.in_loop and any(x.dtype is dtypes.resource for x in inputs):
            # In a loop's body TensorFlow forgets what a variable holds, which the branches'
            # gradient needs. In a function that the body calls, it does not.
            operands = list({id(x): x for x in node.inputs}.values())
            called = self.library.define(
                function_name("cond"), Body(operands, [node], node.outputs)
            )
            return self.call(called, list(map(self.ref, operands)), name)
        return self._control(
            node,
            name,
            inputs,
            node.outputs,
            Tcond=("type", inputs[0].dtype),
            Tin=_types(inputs[1:]),
            Tout=_types(node.outputs),
            then_branch=self._function("cond_true", node.attrs["then_branch"].body),
            else_branch=self._function("cond_false", node.attrs["else_branch"].body),
        )

    def _loop(self, node: Node, inputs: list[Ref], name: str) -> list[Ref]:
        """TensorFlow's gradient expects a loop's state to start with a counter and its limit."""
        cond, body, own = node.attrs["cond"].body, node.attrs["body"].body, Graph("counting")
        counter, limit, counted = (
            own.placeholder(int32, (), label) for label in ("counter", "limit", "next_counter")
        )
        one = own.placeholder(int32, (), "one")
        one._value = np.array(1, np.int32)
        counting = Body(
            [counter, limit, *body.inputs],
            [Node(arithmetic.add_op, [counter, one], {}, [counted]), *body.nodes],
            [counted, limit, *body.outputs, *body.inputs[len(body.outputs) :]],
        )
        inputs = [*(self.constant(np.array(n, np.int32), int32) for n in (0, -1)), *inputs]
        return self._control(
            node,
            name,
            inputs,
            counting.inputs,
            T=_types(inputs),
            cond=self._function("while_cond", cond._replace(inputs=[counter, limit, *cond.inputs])),
            body=self._function("while_body", counting, in_loop=True),
            parallel_iterations=("int", 10),
        )[2:]


def _types(values: Sequence[Any]) -> tuple[str, Any]:
    return "list(type)", [value.dtype for value in values]


def _refuse_if_foreign(node: Node) -> None:
    name, attrs = node.op.name, node.op.schema.explicit.values()
    if name in _REFUSALS or name.startswith("_") or any(attr.kind == "func" for attr in attrs):
        shown = f"{name} ({node.attrs['f'].op._name})" if name == "_Custom" else name
        reason = _REFUSALS.get(name, "TensorFlow has nothing like it.")
        raise ValueError(f"Cannot export the op {shown}. {reason}")
