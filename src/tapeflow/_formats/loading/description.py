"""What `tapeflow show` says of a model. Nothing in the model is run."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tapeflow._core import errors
from tapeflow._core.specs import TensorSpec
from tapeflow._formats import gfile
from tapeflow._formats.checkpoints.object_graph import GRAPH_KEY
from tapeflow._formats.checkpoints.reading import BundleReader
from tapeflow._formats.importing import schedule
from tapeflow._formats.importing.nodes import Node, port_named
from tapeflow._formats.importing.program import Program
from tapeflow._formats.loading import files
from tapeflow._formats.loading.graph_models import flat_infos, spec_of
from tapeflow._protos import messages
from tapeflow._protos.messages import Message


def describe(path: str) -> Iterator[str]:
    """Yields lines on a SavedModel's folder, or on a file that holds a GraphDef."""
    if gfile.exists(path) and not gfile.isdir(path):
        yield from _frozen(files.read_message(messages.graph.GraphDef, path), path)
        return
    graphs = files.read_meta_graphs(path)
    sizes = (
        gfile.stat(gfile.join(at, x)).length for at, _, names in gfile.walk(path) for x in names
    )
    yield f"SavedModel {path}, {_size(sum(sizes))}"
    for graph in graphs:
        yield from _meta_graph(graph)
    prefix = files.variables_prefix(path)
    if any(x.saver_def.restore_op_name or x.HasField("object_graph_def") for x in graphs):
        yield from _variables(BundleReader(prefix))
    if assets := sorted({x.filename for graph in graphs for x in files.assets_of(graph)}):
        lengths = [gfile.stat(files.asset_path(path, name)).length for name in assets]
        yield from ("", "Assets", *_table(zip(assets, map(_size, lengths))))


def _meta_graph(graph: Message) -> Iterator[str]:
    info, program = graph.meta_info_def, Program(graph.graph_def)
    writer = f", written by version {info.tensorflow_version}" if info.tensorflow_version else ""
    yield ""
    yield f"Graph with the tags {', '.join(info.tags)}{writer}: {_counts(graph.graph_def)}"
    for key, signature in sorted(graph.signature_def.items()):
        if not key.startswith("__saved_model_"):
            yield from ("", f"Signature {key}", *_signature(program, signature))
    everything = [*program.nodes.values()]
    for name in graph.object_graph_def.concrete_functions:
        everything.append(Node(name, name, (), (), {}))  # a call of it
    yield from ("", f"Ops that tapeflow lacks: {_lacking(program, everything) or 'none'}")


def _signature(program: Program, signature: Message) -> Iterator[str]:
    yield from _table(
        (role, key, _described(spec_of(info)))
        for role, infos in (("input", signature.inputs), ("output", signature.outputs))
        for key, info in sorted(infos.items())
    )
    fed, fetches = (
        list(map(port_named, flat_infos(infos).values()))
        for infos in (signature.inputs, signature.outputs)
    )
    if lacking := _lacking(program, schedule.needed(program.nodes, fed, fetches, ()).values()):
        yield f"  cannot run without {lacking}"


def _frozen(graph_def: Message, path: str) -> Iterator[str]:
    program = Program(graph_def)
    nodes = program.nodes.values()
    if not nodes:
        raise OSError(f"{path} holds no graph. For a SavedModel, give its folder.")
    read = {name for x in nodes for name in (*x.after, *(port.node for port in x.inputs))}
    fed = [x.name for x in nodes if x.op.startswith("Placeholder")]
    yield f"GraphDef {path}, {_size(gfile.stat(path).length)}: {_counts(graph_def)}"
    yield from _table(
        [
            *(("input", name, _described(program.spec(name))) for name in fed),
            *(("output", x.name, x.op) for x in nodes if x.name not in read and x.name not in fed),
        ]
    )
    yield from ("", f"Ops that tapeflow lacks: {_lacking(program, nodes) or 'none'}")


def _variables(reader: BundleReader) -> Iterator[str]:
    keys = [key for key in reader.names() if key != GRAPH_KEY]
    count = sum(math.prod(reader.shape(key)) for key in keys)
    size = _size(sum(map(reader.stored_bytes, keys)))
    yield ""
    yield f"Variables: {len(keys)}, with {count:,} values in {size}"
    yield from _table(
        (
            key.removesuffix("/.ATTRIBUTES/VARIABLE_VALUE"),
            _described(TensorSpec(reader.shape(key), reader.dtype(key))),
            _size(reader.stored_bytes(key)),
        )
        for key in keys
    )


def _lacking(program: Program, nodes: Iterable[Node]) -> str:
    try:
        return ", ".join(program.lacking(nodes))
    except errors.UnimplementedError as error:
        return f"unknown. {error.message}"


def _counts(graph_def: Message) -> str:
    functions = graph_def.library.function
    nodes = len(graph_def.node) + sum(len(function.node_def) for function in functions)
    return f"{nodes:,} nodes, {len(functions):,} functions"


def _described(spec: Any) -> str:
    if not isinstance(spec, TensorSpec):
        return "an operation" if spec is None else repr(spec)
    return (
        f"{spec.dtype.name} {'of any shape' if spec.shape.rank is None else spec.shape.as_list()}"
    )


def _size(count: int) -> str:
    for unit, size in ("GB", 10**9), ("MB", 10**6), ("kB", 10**3):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def _table(rows: Iterable[Sequence[str]]) -> list[str]:
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
