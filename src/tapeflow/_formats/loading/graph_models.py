"""A TensorFlow 1 model, which is one graph whose signatures name its tensors."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from tapeflow._core import dispatch, nest
from tapeflow._core.cell import held_spec
from tapeflow._core.conversion import as_tensor
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Tensor
from tapeflow._core.trackable import AutoTrackable
from tapeflow._formats.importing.nodes import base_dtype
from tapeflow._formats.importing.program import Program
from tapeflow._formats.importing.sharing import Named
from tapeflow._formats.loading import files, traces
from tapeflow._formats.loading.objects import _SignatureMap
from tapeflow._formats.loading.traces import LoadedConcreteFunction, Parameter, Recipe
from tapeflow._formats.saving import structures
from tapeflow._formats.saving.assets import Asset
from tapeflow._library.trackable_resource import TrackableResource
from tapeflow._ops import resources, tables
from tapeflow._ops.variables import Variable
from tapeflow._protos import messages, tensors
from tapeflow._protos.messages import Message

INIT_SIGNATURE = "__saved_model_init_op"
_ENTRIES = ("table-keys", "table-values")
_SPARSE_PARTS = ("indices", "values", "dense_shape")


def flat_infos(infos: Mapping[str, Message]) -> dict[str, str]:
    """Returns the tensors' names by key, with a key for each part of a composite."""
    names: dict[str, str] = {}
    for key, info in sorted(infos.items()):
        parts = _tensor_names(info)
        if info.HasField("coo_sparse"):
            names.update(zip((f"{key}_{part}" for part in _SPARSE_PARTS), parts))
        elif info.HasField("composite_tensor"):
            names.update((f"{key}_component_{index}", part) for index, part in enumerate(parts))
        else:
            names[key] = info.name
    return names


def _tensor_names(info: Message) -> list[str]:
    if info.HasField("coo_sparse"):
        return [getattr(info.coo_sparse, f"{part}_tensor_name") for part in _SPARSE_PARTS]
    if info.HasField("composite_tensor"):
        return [part.name for part in info.composite_tensor.components]
    return [info.name]


def spec_of(info: Message) -> Any:
    """Returns the spec that a TensorInfo describes, or None if it names an operation."""
    if info.HasField("composite_tensor"):
        return structures.decode_spec(info.composite_tensor.type_spec)
    if not info.dtype:
        return TensorSpec(None) if ":" in info.name else None
    shape = tensors.read_shape(info.tensor_shape) if info.HasField("tensor_shape") else None
    if info.HasField("coo_sparse"):
        from tapeflow._library.sparse.tensor import SparseTensorSpec

        return SparseTensorSpec(shape, base_dtype(info.dtype))
    return TensorSpec(shape, base_dtype(info.dtype))


class GraphModel(AutoTrackable):
    def __init__(self, folder: str, meta_graph: Message, restores: bool) -> None:
        self._meta_graph = meta_graph
        self._program = Program(
            meta_graph.graph_def, None, meta_graph.meta_info_def.stripped_op_list
        )
        assets = files.assets_of(meta_graph)
        self._asset_names = tuple(asset.tensor_info.name for asset in assets)
        self.asset_paths = [Asset(files.asset_path(folder, asset.filename)) for asset in assets]
        kept = self._variable_defs("variables") + self._variable_defs("local_variables")
        self.variables = [self._variable(proto) for proto in kept if proto.is_resource]
        self.signatures = _SignatureMap(
            {
                key: LoadedConcreteFunction("pruned", functools.partial(self._signature, signature))
                for key, signature in sorted(meta_graph.signature_def.items())
                if not key.startswith("__saved_model_")
            }
        )
        if restores and meta_graph.saver_def.restore_op_name:
            self.restore(files.variables_prefix(folder))
        self._run({}, [], self._initializers())
        # Saving the model again needs an object for all that its functions use.
        shared = self._program.resources
        self._state = [_owner(x) for x in shared.named if id(x.handle) not in shared.variables]

    @functools.cached_property
    def graph(self) -> Any:
        """The model's `tf.Graph`, whose tensors and operations `prune` takes."""
        from tapeflow._formats.graphs.graph import Graph
        from tapeflow._formats.graphs.imports import import_graph_def

        with Graph().as_default() as graph:
            import_graph_def(self._meta_graph.graph_def, name="")
        return graph

    def restore(self, path: Any) -> None:
        """Gives the variables the values in the checkpoint that has this prefix."""
        saver = self._meta_graph.saver_def
        self._run({saver.filename_tensor_name: as_tensor(path)}, [], [saver.restore_op_name])

    def _collection(self, key: str) -> Message:
        collections = self._meta_graph.collection_def
        return collections[key] if key in collections else messages.meta_graph.CollectionDef()

    def _variable_defs(self, key: str) -> list[Message]:
        listed = self._collection(key).bytes_list.value
        return [messages.parse(messages.variable.VariableDef, data) for data in listed]

    def _variable(self, proto: Message) -> Variable:
        (handle,) = self._program.run({}, [proto.variable_name])
        held, name = held_spec(handle), _node_name(proto.variable_name)
        options = {"name": name, "trainable": proto.trainable}
        variable = traces.variable_behind(handle, held.dtype, held.shape, **options)
        self._program.resources.variables[id(handle)] = variable
        return variable

    def _initializers(self) -> list[str]:
        """Names the model's own init op, or else what fills its tables and local variables."""
        signatures = self._meta_graph.signature_def
        if INIT_SIGNATURE in signatures:
            return [info.name for info in signatures[INIT_SIGNATURE].outputs.values()]
        for key in "saved_model_main_op", "legacy_init_op":
            if names := self._collection(key).node_list.value:
                return list(names)
        local = [proto.initializer_name for proto in self._variable_defs("local_variables")]
        return [*local, *self._collection("table_initializer").node_list.value]

    def _run(self, feeds: Mapping[str, Tensor], fetches: Sequence[str], targets: Any) -> list[Any]:
        assets = dict(zip(self._asset_names, (asset.asset_path for asset in self.asset_paths)))
        return self._program.run({**assets, **feeds}, fetches, list(map(_node_name, targets)))

    def _signature(self, signature: Message) -> Recipe:
        names = dict(sorted(flat_infos(signature.inputs).items()))
        specs = {key: self._input_spec(key, name, signature) for key, name in names.items()}
        results = {key: spec_of(info) for key, info in sorted(signature.outputs.items())}
        infos = [(signature.outputs[key], spec) for key, spec in results.items()]
        fetches = [name for info, spec in infos if spec is not None for name in _tensor_names(info)]
        targets = [info.name for info, spec in infos if spec is None]

        def run(given: Sequence[Tensor]) -> Any:
            feeds = dict(zip(names.values(), given))
            return traces.packed(results, self._run(feeds, fetches, targets))

        return Recipe(run, traces.by_keyword(specs), list(names), int(len(names) == 1))

    def _input_spec(self, key: str, name: str, signature: Message) -> TensorSpec:
        """A placeholder knows its shape better than old signatures do."""
        node = self._program.nodes.get(_node_name(name))
        is_placeholder = node is not None and node.op.startswith("Placeholder")
        is_described = key in signature.inputs and signature.inputs[key].dtype
        spec = spec_of(signature.inputs[key]) if is_described and not is_placeholder else None
        return TensorSpec.from_spec(spec or self._program.spec(name), key)

    def prune(
        self, feeds: Any, fetches: Any, name: str | None = None, input_signature: Any = None
    ) -> LoadedConcreteFunction:
        """Returns the function from some of the graph's tensors to a nest of others.

        Each is given by its name, such as "x:0". An operation among the fetches is run, and gives
        None. The function takes a tensor for each feed, or what `input_signature` describes.
        """
        fed, wanted = (
            list(map(_name_of, nest.flatten(feeds))),
            nest.map_structure(_name_of, fetches),
        )
        specs = list(map(self._program.spec, fed))
        results = nest.map_structure(self._result_spec, wanted)
        names = nest.flatten(wanted)

        def run(given: Sequence[Tensor]) -> Any:
            read, targets = [x for x in names if ":" in x], [x for x in names if ":" not in x]
            return traces.packed(results, self._run(dict(zip(fed, given)), read, targets))

        args, kwargs = input_signature or (specs, {})
        parameters = [Parameter(f"arg{i}", Parameter.POSITIONAL_ONLY) for i in range(len(args))]
        parameters += traces.by_keyword(kwargs).signature.parameters.values()
        bound = inspect.Signature(parameters).bind(*args, **kwargs)
        recipe = Recipe(run, bound, list(map(_node_name, fed)), len(fed))
        return LoadedConcreteFunction(name or "pruned", lambda: recipe)

    def _result_spec(self, name: str) -> TensorSpec | None:
        if ":" in name:
            return self._program.spec(name)
        if name not in self._program.nodes:
            raise KeyError(f"The graph has no operation named {name!r}.")
        return None


class _Table(TrackableResource):
    """One of the graph's tables, which is saved with its entries."""

    _attribute_name = "table"

    def __init__(self, named: Named) -> None:
        self._named, self._resource_handle = named, named.handle

    def _create_resource(self) -> Tensor:
        _, name, op, inputs, attrs = self._named
        return dispatch.execute(op, inputs, {**attrs, "shared_name": name})[0]

    def _serialize_to_tensors(self) -> dict[str, Any]:
        table = self._named.handle._value.item()  # type: ignore[union-attr]
        types = {"Tkeys": table.key_dtype, "Tvalues": table.value_dtype}
        return dict(zip(_ENTRIES, tables.export_op(self.resource_handle, **types)))

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Any]) -> None:
        tables.import_op(self.resource_handle, *(restored_tensors[name] for name in _ENTRIES))


def _owner(named: Named) -> Any:
    """Returns None for a variable without a value, and for what is neither variable nor table."""
    if named.op is not resources.handle_op:
        return _Table(named) if "HashTable" in named.op.name else None
    if not resources.is_initialized_op(named.handle):
        return None
    dtype, shape = named.attrs["dtype"], named.attrs["shape"]
    return traces.variable_behind(named.handle, dtype, shape, name=named.name, trainable=False)


def _name_of(element: Any) -> str:
    """Takes a name, a tensor or operation of the graph, or a TensorInfo."""
    return element if isinstance(element, str) else element.name


def _node_name(name: str) -> str:
    return name.partition(":")[0]
