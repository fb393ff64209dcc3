"""Parses many records at once for a function that cannot take many, such as one that decodes.

The function's ParseExampleV2 is cut out of it, and its results are added to each element's row.
"""

from __future__ import annotations

import itertools

import numpy as np

from tapeflow._compiler.executable import Executable
from tapeflow._core import dtypes, errors
from tapeflow._core.kernels import run_kernel
from tapeflow._core.tensor import Array, wrap
from tapeflow._data.chunks import Chunk, Row, of_columns
from tapeflow._graph.graph import Body, Node


class Parser:
    def __init__(self, body: Body, count: int, node: Node) -> None:
        self._node = node
        self._place = list(map(id, body.inputs)).index(id(node.inputs[0]))
        self._settings = [wrap(x._value, x.dtype) for x in node.inputs[1:]]  # type: ignore[arg-type]
        inputs = [*body.inputs[:count], *node.outputs, *body.inputs[count:]]
        nodes = [other for other in body.nodes if other is not node]
        self.rest = Executable(Body(inputs, nodes, body.outputs))  # takes the longer rows
        self.dtypes = [x.dtype for x in inputs[: count + len(node.outputs)]]

    @classmethod
    def of(cls, body: Body, count: int) -> Parser | None:
        """Finds an op that parses one of the first `count` inputs in a way that never varies."""
        scalars = {id(x) for x in body.inputs[:count] if x._dims == ()}
        for node in body.nodes:
            if (
                node.op.name == "ParseExampleV2"
                and id(node.inputs[0]) in scalars
                and all(x._value is not None for x in node.inputs[1:])
                and all(shape.is_fully_defined() for shape in node.attrs["dense_shapes"])
            ):
                return cls(body, count, node)
        return None

    def extended(self, chunk: Chunk) -> list[Row]:
        """Returns the rows, which are left as they are if any record is bad."""
        rows, attrs = list(chunk.rows), self._node.attrs
        records = np.fromiter((row[self._place][()] for row in rows), object, len(rows))
        try:
            results = run_kernel(
                self._node.op, [wrap(records, dtypes.string), *self._settings], attrs
            )
        except errors.OpError:
            return rows
        found = (tensor._array for tensor in results)
        sparse, ragged = attrs["num_sparse"], len(attrs["ragged_value_types"])
        counts = sparse, sparse, sparse, len(attrs["dense_shapes"]), ragged, ragged
        indices, values, _, dense, items, splits = (
            list(itertools.islice(found, n)) for n in counts
        )
        bounds = [np.searchsorted(index[:, 0], np.arange(len(rows) + 1)) for index in indices]
        columns = [
            *(_cut(index[:, 1:], ends) for index, ends in zip(indices, bounds)),
            *map(_cut, values, bounds),
            *(np.diff(ends)[:, None] for ends in bounds),
            *([row[0] for row in of_columns(stack).rows] for stack in dense),
            *map(_cut, items, splits),
            *(np.stack([0 * ends[1:], np.diff(ends)], 1) for ends in splits),
        ]
        return [row + more for row, more in zip(rows, zip(*columns))] if columns else rows


def _cut(array: Array, bounds: Array) -> list[Array]:
    return [array[start:stop] for start, stop in itertools.pairwise(bounds.tolist())]
