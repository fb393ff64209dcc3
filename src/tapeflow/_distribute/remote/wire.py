"""Pickles attributes, graphs and lists for another process that has the same tapeflow."""

from __future__ import annotations

import functools
import importlib
import io
import pickle
import uuid
import weakref
from typing import Any

import cloudpickle

from tapeflow._core import catalog, errors, seeds
from tapeflow._core.op import Op
from tapeflow._core.tensor import EagerTensor, wrap
from tapeflow._core.tensor_list import TensorList
from tapeflow._graph.blocks import Block
from tapeflow._graph.graph import Graph, PlacedAttrs, SymbolicTensor
from tapeflow._graph.passes import prune

_PROCESS = uuid.uuid4().hex
_streams: weakref.WeakValueDictionary[Any, EagerTensor] = weakref.WeakValueDictionary()


def dumps(value: Any, what: str) -> bytes:
    """`what` names the value, for when some part of it cannot leave this process."""
    file = io.BytesIO()
    try:
        _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise errors.invalid(f"{what} cannot be sent to another process: {error}") from None
    return file.getvalue()


def packed_tensor(tensor: EagerTensor) -> Any:
    """Returns what is sure to pickle. Objects may not, so they are tried while the caller waits."""
    pair = tensor._array, tensor.dtype
    return dumps(pair, f"A {tensor.dtype.name} tensor") if pair[0].dtype.hasobject else pair


def unpacked_tensor(packed: Any) -> EagerTensor:
    return wrap(*(pickle.loads(packed) if type(packed) is bytes else packed))


class _Pickler(cloudpickle.Pickler):
    """Leaves out what only tracing and tapes need, such as a tensor's way back to its node."""

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is SymbolicTensor:
            known = value._value, value._partial, getattr(value, "_held", None)
            return _symbol, (value._home, value.dtype, value._dims, value._label, *known)
        if kind is Op:
            return find_op, reference(value)
        if kind is PlacedAttrs:
            return dict, (dict(value),)
        if kind is Block:
            return _block, (value.graph, value.parameters, prune(value.body))
        if isinstance(value, Graph):
            return Graph, (value.name,)
        if kind is TensorList:
            return TensorList, (value.length, value.item, value.items())
        if kind is seeds._SeedWithStream:
            origin = seeds._origins[value.stream._array.item()]
            return _seed, (*origin, (_PROCESS, value.stream._key, origin))
        return super().reducer_override(value)


def reference(op: Op) -> tuple[str, str]:
    """Returns an op's name and its kernel's module, for the ops that the catalog does not list."""
    return op.name, getattr(op.kernel, "__module__", None) or ""


@functools.cache
def find_op(name: str, module: str) -> Op:
    if module.startswith("tapeflow."):
        importlib.import_module(module)
    op = catalog.find_op(name)
    if op is None:
        raise errors.NotFoundError(None, None, f"The task's process has no op named {name!r}.")
    return op


def _symbol(graph: Graph, dtype: Any, dims: Any, label: str, *known: Any) -> SymbolicTensor:
    tensor = SymbolicTensor(graph, dtype, dims, label)
    tensor._value, tensor._partial, held = known
    if held is not None:
        tensor._held = held
    return tensor


def _block(graph: Graph, parameters: Any, body: Any) -> Block:
    block = Block(graph.name, ())
    block.graph, block.parameters, block.body = graph, parameters, body
    block.results = list(body.outputs)
    return block


def _seed(seed: int, seed2: int, identity: Any) -> int:
    """The graphs that share a random op's stream in the client share one here too."""
    result = seeds._SeedWithStream(seed2)
    result.stream = _streams.setdefault(identity, seeds._new_stream(seed, seed2))
    return result
