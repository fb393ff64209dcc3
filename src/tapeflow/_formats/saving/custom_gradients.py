"""Custom gradients, as functions that a loader registers.

Such a function gets only the results' gradients, and must capture whatever else it reads from the
graph of a function with a name. So each marked node moves into a small function of its own, whose
inputs are all that the gradient reads. That also works inside loops and branches.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tapeflow._autodiff.closures import identity_n_op, spec_of
from tapeflow._core import dispatch, dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._core.op import Attrs, Op
from tapeflow._core.outline import Outline
from tapeflow._core.specs import TensorSpec
from tapeflow._core.state import Recorder, executing_on, thread
from tapeflow._core.tensor import Tensor
from tapeflow._formats.exporting.functions import Library, Writer, function_name
from tapeflow._formats.exporting.nodes import Ref
from tapeflow._formats.saving.traces import Trace
from tapeflow._graph import blocks
from tapeflow._graph.graph import Body, Graph, Node
from tapeflow._graph.passes import replay
from tapeflow._ops import resources


class Gradient(NamedTuple):
    """A gradient function in the library, and the tensors in another that it is bound to."""

    name: str
    trace: Trace
    owner: str
    reads: list[str]


class _Traced(NamedTuple):
    node: Node  # held so that its id stays its own
    trace: Trace
    reads: list[Tensor]


class CustomGradients(Recorder):
    """Sees a body replayed, and traces each gradient where its marked node is."""

    enters_traces = True

    def __init__(self, library: Library) -> None:
        self.written: list[Gradient] = []
        self._traced: dict[int, _Traced] = {}
        library.custom_gradient = self._write

    def prepared(self, body: Body) -> Body:
        """Returns an equal body, in which each block holds all that its gradients read."""
        if not _has_marks(body.nodes):
            return body
        graph = Graph("exported")
        inputs = [graph.placeholder_like(x, x.name.partition(":")[0]) for x in body.inputs]
        with executing_on(graph, (self,)):
            return graph.body(replay(body, inputs))

    def record(
        self, op: Op, inputs: Sequence[Tensor], attrs: Attrs, outputs: Sequence[Any]
    ) -> None:
        if op is not identity_n_op or not attrs:
            return
        graph: Any = thread.target
        backward, specs = attrs["backward"], list(map(spec_of, inputs))
        count = len(backward.specs)
        with executing_on(graph):
            block = blocks.Block("custom_gradient", [Outline(*spec) for spec in specs])
            try:
                found = block.extend(lambda: _dense(backward.function(block.parameters[:count])))
            except Exception as error:
                raise ValueError(
                    f"A custom gradient could not be traced: {error!r}. To save without it, pass "
                    "options=tf.saved_model.SaveOptions(experimental_custom_gradients=False)."
                ) from error
        block.finish([grad for grad in found if grad is not None])
        reads = list(map(graph.capture, blocks.close(block)))
        arguments: Any = tuple(TensorSpec(dims, dtype) for dtype, dims in specs), {}
        trace = Trace("gradient", block.body, arguments, [None] * count + found, (), 0)
        self._traced[id(outputs[0]._node)] = _Traced(outputs[0]._node, trace, reads)

    def follows(self, tensor: Tensor) -> bool:
        return False

    def accessed(self, variable: Any) -> None:
        """Variables are found among the captures."""

    def reads(self, node: Node) -> list[Tensor]:
        """Returns the tensors that a node's gradient needs beside the node's inputs."""
        return self._traced[id(node)].reads if id(node) in self._traced else []

    def _write(self, writer: Writer, node: Node, name: str) -> list[Ref] | None:
        if id(node) not in self._traced:  # it is a gradient's own gradient
            return None
        _, trace, reads = self._traced[id(node)]
        library, operands = writer.library, [*node.inputs, *reads]
        graph = Graph("marked")
        inputs = [graph.placeholder_like(tensor) for tensor in operands]
        with executing_on(graph):
            given = inputs[: len(node.inputs)]
            marked = [resources.read(x) if x.dtype is dtypes.resource else x for x in given]
            results = dispatch.execute(identity_n_op, marked, {})
        body = graph.body(results[: len(node.attrs["backward"].specs)])
        owner = library.define(function_name("__inference_custom_gradient"), body)
        gradient = library.add(function_name("__inference_gradient"), trace.body).signature.name
        kind = function_name("CustomGradient")
        next(n for n in owner.node_def if n.op == "IdentityN").attr[
            "_gradient_op_type"
        ].s = kind.encode()
        library.proto.registered_gradients.add(gradient_func=gradient, registered_op_type=kind)
        names = [f"{arg.name}:0" for arg in owner.signature.input_arg[len(node.inputs) :]]
        self.written.append(Gradient(gradient, trace, owner.signature.name, names))
        return writer.call(owner, list(map(writer.ref, operands)), name)


def _dense(grads: Sequence[Any]) -> list[Any]:
    return [None if grad is None else as_tensor(grad) for grad in grads]


def _has_marks(nodes: Sequence[Node]) -> bool:
    return any(
        (node.op is identity_n_op and bool(node.attrs))
        or any(_has_marks(x.body.nodes) for x in node.attrs.values() if hasattr(x, "body"))
        for node in nodes
    )
