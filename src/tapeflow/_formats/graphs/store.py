"""A graph as data: NodeDefs by name, the functions that they call, and collections."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable
from typing import Any

from tapeflow._core import names
from tapeflow._formats.exporting.graphs import VERSIONS
from tapeflow._formats.graphs.elements import GraphOperand, GraphTensor, Operation
from tapeflow._formats.importing.program import Program
from tapeflow._formats.importing.sharing import Resources
from tapeflow._protos import messages
from tapeflow._protos.attributes import write_attr
from tapeflow._protos.messages import Message

VALID_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\\/>-]*")


class Store:
    """Operations are only ever added, under `_lock`. Any thread may read."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._proto = messages.graph.GraphDef(versions=VERSIONS)
        self._op_defs = messages.op_def.OpList()  # as the writers of imported graphs knew them
        self._operations: dict[str, Operation] = {}
        self._functions: dict[str, Message] = {}
        self._name_counts: dict[str, int] = {}  # in lower case, since case tells no names apart
        self._collections: dict[Any, list[Any]] = {}
        self._finalized = False

    def _settle(self) -> None:
        """Writes down any ops that are still waiting for their names."""

    def _adopt(self, proto: Message) -> Operation:
        """Makes an operation of one of the NodeDefs in `_proto`."""
        operation = self._operations[proto.name] = Operation(self, proto)
        self._name_counts.setdefault(proto.name.lower(), 1)
        return operation

    def _program(self, resources: Resources | None = None) -> Program:
        """Returns what runs the graph as it is now."""
        with self._lock:
            self._settle()
            program = Program(self._proto, resources, self._op_defs)
            program.nodes = {name: op._edges for name, op in self._operations.items()}
        return program

    @property
    def version(self) -> int:
        """A number that grows as operations are added."""
        return len(self.get_operations())

    @property
    def graph_def_versions(self) -> Message:
        return self._proto.versions.__deepcopy__()

    @property
    def finalized(self) -> bool:
        return self._finalized

    def finalize(self) -> None:
        """Makes the graph read-only."""
        self._finalized = True

    def _require_open(self) -> None:
        if self._finalized:
            raise RuntimeError("The graph is finalized, and cannot be changed.")

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """Returns `name` in the current name scope, with a number after it if it is in use."""
        self._settle()
        return self._unique(names.current_scope() + name, mark_as_used)

    def _unique(self, path: str, mark_as_used: bool = True) -> str:
        with self._lock:
            counts, key = self._name_counts, path.lower()
            number = first = counts.get(key, 0)
            while number and f"{key}_{number}" in counts:
                number += 1
            suffix = f"_{number}" if first else ""
            if mark_as_used:
                counts[key + suffix], counts[key] = 1, number + 1
            return path + suffix

    def get_operations(self) -> list[Operation]:
        with self._lock:
            self._settle()
            return list(self._operations.values())

    def get_operation_by_name(self, name: str) -> Operation:
        if not isinstance(name, str):
            raise TypeError(f"An operation's name is a string, not {name!r}.")
        return self.as_graph_element(name, allow_tensor=False)

    def get_tensor_by_name(self, name: str) -> GraphTensor:
        if not isinstance(name, str):
            raise TypeError(f"A tensor's name is a string, not {name!r}.")
        return self.as_graph_element(name, allow_operation=False)

    def as_graph_element(
        self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True
    ) -> Any:
        """Returns the tensor or operation that `obj` is or names. A variable gives its value."""
        if isinstance(obj, (str, bytes)):
            element = self._named(obj if isinstance(obj, str) else obj.decode(), allow_operation)
        elif isinstance(obj, (GraphOperand, Operation)):
            element = getattr(obj, "_snapshot", obj)
        else:
            raise TypeError(f"{obj!r} is not a graph's tensor or operation, nor the name of one.")
        if not (allow_operation if type(element) is Operation else allow_tensor):
            wanted = "a tensor" if allow_tensor else "an operation"
            raise (ValueError if isinstance(obj, (str, bytes)) else TypeError)(
                f'{obj!r} is not {wanted}. An operation is named like "x", and a tensor like "x:0".'
            )
        if element.graph is not self:
            raise ValueError(f"{obj!r} is not an element of this graph.")
        return element

    def _named(self, name: str, allow_operation: bool) -> Any:
        stem, colon, index = name.partition(":")
        if not (index.isdecimal() if colon else allow_operation):
            raise ValueError(f'A tensor is named like "x:0", by op and output, and not {name!r}.')
        if stem not in self._operations:
            self._settle()
        if stem not in self._operations:
            raise KeyError(f"{name!r} does not exist: the graph has no operation named {stem!r}.")
        operation = self._operations[stem]
        if not colon:
            return operation
        outputs = operation.outputs
        if int(index) >= len(outputs):
            raise KeyError(f"{name!r} does not exist: {stem!r} has {len(outputs)} outputs.")
        return outputs[int(index)]

    def as_graph_def(self, from_version: int | None = None, add_shapes: bool = False) -> Message:
        """Returns a copy as a GraphDef, of the operations added since `from_version`."""
        with self._lock:
            operations, proto = self.get_operations(), self._proto.__deepcopy__()
        for operation, node in zip(operations, proto.node) if add_shapes else ():
            if shapes := [tensor.shape for tensor in operation.outputs]:
                node.attr["_output_shapes"].CopyFrom(write_attr("list(shape)", shapes))
        del proto.node[: from_version or 0]
        return proto

    def add_to_collection(self, name: Any, value: Any) -> None:
        self._require_open()
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: Iterable[Any], value: Any) -> None:
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def get_collection_ref(self, name: Any) -> list[Any]:
        return self._collections.setdefault(name, [])

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        """Returns a copy, of the items whose names start with a match of the pattern `scope`."""
        items = list(self._collections.get(name, ()))
        if scope is None:
            return items
        return [item for item in items if hasattr(item, "name") and re.match(scope, item.name)]

    def get_all_collection_keys(self) -> list[str]:
        return [key for key in self._collections if isinstance(key, str)]

    @property
    def collections(self) -> list[Any]:
        return list(self._collections)

    def clear_collection(self, name: Any) -> None:
        self._require_open()
        self._collections.pop(name, None)
