"""A concrete function as a GraphDef or a FunctionDef, and `tf.io.write_graph`."""

from __future__ import annotations

import os
from typing import Any

from google.protobuf import text_format

from tapeflow._core import dtypes
from tapeflow._formats import gfile
from tapeflow._formats.exporting.functions import Library, Writer
from tapeflow._graph.graph import Body
from tapeflow._graph.operations import FunctionGraph
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

# The versions of the format that TensorFlow 2.22 writes, and the first that has functions.
VERSIONS = {"producer": 2474, "min_consumer": 12}


def graph_def(graph: FunctionGraph, add_shapes: bool = False) -> Message:
    """Arguments and variables are Placeholders, and the results are "Identity", "Identity_1"..."""
    graph.get_operations()  # names the tensors apart
    proto = messages.graph.GraphDef(versions=VERSIONS)
    writer = Writer(proto.node, Library(proto.library))
    writer.library.item_types.learn(graph.nodes)
    captures = graph.captures.values()
    fed = [x for x in captures if x._value is None or x.dtype is dtypes.resource]
    for tensor in (*graph.inputs, *fed):
        name = tensor.name.partition(":")[0]
        writer.bind(tensor, writer.placeholder(name, tensor.dtype, tensor.shape).text)
    last = writer.write_in_order(graph.nodes)
    for index, tensor in enumerate(graph.outputs):
        if tensor.name == (f"Identity_{index}:0" if index else "Identity:0"):  # it is frozen
            continue
        writer.identity(writer.ref(tensor))
        proto.node[-1].input.extend([f"^{last}"] if last else [])
    for node in () if add_shapes else proto.node:
        node.attr.pop("_output_shapes", None)
    return proto


def function_def(concrete: Any) -> Message:
    body = Body(concrete.inputs, concrete.graph.nodes, concrete.outputs)
    return Library().add(concrete.name.decode(), body)


def write_graph(graph_or_graph_def: Any, logdir: Any, name: str, as_text: bool = True) -> str:
    """Writes a graph or a message to the file `name` in `logdir`, and returns the file's path."""
    graph = graph_or_graph_def
    proto = graph.as_graph_def() if hasattr(graph, "as_graph_def") else graph
    path = gfile.join(os.fspath(logdir), name)
    data = text_format.MessageToBytes(proto) if as_text else proto.SerializeToString()
    gfile.makedirs(logdir)
    with gfile.GFile(f"{path}.partial", "wb") as file:
        file.write(data)
    gfile.rename(f"{path}.partial", path, overwrite=True)
    return path
