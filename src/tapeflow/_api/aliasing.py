"""Passing for TensorFlow."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from tapeflow._api import keras_modules, namespaces
from tapeflow._api.export import Export
from tapeflow._core.version import TENSORFLOW_VERSION

# Libraries recognise these classes by `__module__`, so they claim TensorFlow's. They are also
# exported there, which is where pickle looks for a class.
_DISGUISES = [
    Export("_core.dtypes", into=("python.framework.dtypes",), names="DType"),
    Export("_core.shapes", into=("python.framework.tensor_shape",), names="TensorShape"),
    Export("_core.specs", into=("python.framework.tensor",), names="TensorSpec"),
    Export("_core.tensor", into=("python.framework.tensor",), names="Tensor"),
    Export("_core.tensor", into=("python.framework.ops",), names="EagerTensor"),
    Export("_graph.graph", into=("python.framework.ops",), names="SymbolicTensor"),
    Export("_ops.indexed_slices", into=("python.framework.indexed_slices",), names="IndexedSlices"),
    Export("_ops.variables", into=("python.ops.variables",), names="Variable"),
    Export("_ops.variables", into=("python.ops.resource_variable_ops",), names="ResourceVariable"),
    Export("_library.module", into=("python.module.module",), names="Module"),
    Export("_data.dataset", into=("python.data.ops.dataset_ops",), names="DatasetV2"),
    Export(
        "_library.ragged.tensor", into=("python.ops.ragged.ragged_tensor",), names="RaggedTensor"
    ),
    Export(
        "_library.sparse.tensor", into=("python.framework.sparse_tensor",), names="SparseTensor"
    ),
    Export("_distribute.inputs", into=("python.distribute.input_lib",), names="DistributedDataset"),
]


def alias() -> None:
    """Makes `import tensorflow`, and the import of its submodules, give tapeflow from now on."""
    tapeflow: Any = sys.modules["tapeflow"]
    if sys.modules.get("tensorflow") not in (None, tapeflow):
        raise RuntimeError(
            "tapeflow.alias(): TensorFlow is already imported, and the code that holds it would "
            "go on using it. Call alias() first, or start the program with `tapeflow run`."
        )
    sys.modules["tensorflow"] = tapeflow
    if _IMPORTER in sys.meta_path:
        return
    sys.meta_path.insert(0, _IMPORTER)
    namespaces.declare(_DISGUISES)
    tapeflow.__version__ = tapeflow.version.VERSION = TENSORFLOW_VERSION
    for name in _PATCHES.keys() & sys.modules.keys():
        _PATCHES[name](sys.modules[name])


def _disguise(module: ModuleType) -> None:
    for export in _DISGUISES:
        if module.__name__ == f"tapeflow.{export.module}":
            getattr(module, export.names).__module__ = f"tensorflow.{export.into[0]}"


def _disguise_pending(deferral: Any) -> None:
    deferral.PendingTensor.__module__ = "tensorflow.python.framework.ops"


class _AliasWhenUnpickled:
    def __reduce__(self) -> tuple[Any, ...]:
        return alias, ()


def _alias_in_children(spawn: Any) -> None:
    """Passes the alias on to spawned processes, which import the main script afresh."""
    # A child unpickles this data before anything else, and ignores the keys it does not know.
    prepare = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: prepare(name) | {"tapeflow": _AliasWhenUnpickled()}


# What to do to a module once it is loaded. Waiting for that spares alias() from importing it.
_PATCHES: dict[str, Callable[[ModuleType], None]] = {
    "multiprocessing.spawn": _alias_in_children,
    "tapeflow._core.deferral": _disguise_pending,
    **{f"tapeflow.{export.module}": _disguise for export in _DISGUISES},
}


class _PatchingLoader:
    """Wraps a module's own loader."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _PATCHES[module.__name__](module)


class _AliasImporter:
    """Answers for `tensorflow.*` with tapeflow's own modules."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in _PATCHES:
            spec = PathFinder.find_spec(name, path)
            if spec is not None:
                spec.loader = _PatchingLoader(spec.loader)  # type: ignore[assignment]
            return spec
        package, _, namespace = name.partition(".")
        if package != "tensorflow":
            return None
        if namespace.partition(".")[0] in keras_modules.NAMES:
            return keras_modules.spec_for(name)
        if namespace not in namespaces.NAMESPACES:
            namespaces.refuse_import(name)
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # An import gives whatever the loader leaves in sys.modules.
        ours = module.__name__.replace("tensorflow", "tapeflow", 1)
        sys.modules[module.__name__] = importlib.import_module(ours)


_IMPORTER = _AliasImporter()
