"""Builds `tapeflow.math` and the other public modules from the export tables."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tapeflow._api import (
    arrays,
    autograph,
    basics,
    batching,
    checkpoints,
    clusters,
    composites,
    control,
    devices,
    differentiation,
    exchange,
    exporting,
    files,
    functions,
    images,
    indexing,
    internals,
    keras_modules,
    linear_algebra,
    loading,
    maths,
    media,
    networks,
    numpy_names,
    pipelines,
    plugins,
    profiling,
    randomness,
    raw,
    runtime,
    sessions,
    signals,
    strategies,
    text,
    utilities,
)
from tapeflow._api.export import Export

TABLES = (
    utilities,
    numpy_names,
    sessions,
    clusters,
    internals,
    pipelines,
    strategies,
    composites,
    *(basics, runtime, functions, control, autograph, differentiation, batching),
    *(arrays, indexing, maths, linear_algebra, networks, signals, images, randomness, raw),
    *(devices, exchange, profiling, plugins, media),
    files,
    checkpoints,
    exporting,
    text,
    loading,
)

# For each namespace, its names. Each is an attribute of a module under tapeflow, or, where the
# attribute is None, that module itself.
NAMESPACES: dict[str, dict[str, tuple[str, str | None]]] = {"": {}}

# The exports of "*", which wait for their namespace to be imported.
_DEFERRED: dict[str, Export] = {}

# TensorFlow's implementation can be imported, but is no part of its API.
_UNLISTED = "python"


def declare(exports: Iterable[Export]) -> None:
    for export in exports:
        sources = {public: (export.module, name) for public, name in export.bindings()}
        if sources.pop("*", None):
            _DEFERRED.update(dict.fromkeys(export.into, export))
        for path in export.into:
            _namespace(path).update(sources)


def _namespace(path: str) -> dict[str, tuple[str, str | None]]:
    if path not in NAMESPACES:
        parent, _, name = path.rpartition(".")
        _namespace(parent)[name] = (path, None)
        NAMESPACES[path] = {}
    return NAMESPACES[path]


def _inherit(version: str, left_out: Iterable[str]) -> None:
    """Gives `compat.v1` or `compat.v2` the ordinary names, wherever it has none of its own."""
    for path, sources in list(NAMESPACES.items()):
        if path.partition(".")[0] not in left_out:
            own = _namespace(home := f"{version}.{path}".rstrip("."))
            own.update({name: x for name, x in sources.items() if x[1] and name not in own})
            if path in _DEFERRED:
                _DEFERRED[home] = _DEFERRED[path]._replace(into=(home,))
    NAMESPACES[version]["compat"] = "compat", None


def _declare_versions() -> None:
    _inherit("compat.v1", sessions.NOT_INHERITED)
    _inherit("compat.v2", ("compat", _UNLISTED))
    for paths, names in sessions.MOVED.items():
        old, new = (_namespace(f"compat.v1.{path}".rstrip(".")) for path in paths)
        old.update({name: new[successor] for name, successor in Export("", (), names).bindings()})


def _not_implemented(*path: str) -> str:
    return f"{'.'.join(filter(None, ('tf', *path)))} is not implemented in tapeflow"


def _populate(module: ModuleType, path: str) -> None:
    """Gives a module the names of a namespace, each to be imported when it is first used."""
    if export := _DEFERRED.get(path):
        names = importlib.import_module(f"tapeflow.{export.module}").NAMES
        declare([export._replace(names=names)])
    sources = NAMESPACES[path]

    def listed() -> list[str]:
        return sorted(name for name in sources if path or name != _UNLISTED)

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return [name for name in listed() if not name.startswith("_")]
        if not path and name in keras_modules.NAMES:
            setattr(module, name, value := keras_modules.find(name))
            return value
        if name not in sources:
            raise AttributeError(_not_implemented(path, name), name=name, obj=module)
        home, attribute = sources[name]
        value = importlib.import_module(f"tapeflow.{home}")
        if attribute is not None:
            value = getattr(value, attribute)
        setattr(module, name, value)
        return value

    def __dir__() -> list[str]:
        return sorted({*vars(module), *listed()} - (set() if path else {_UNLISTED}))

    vars(module).update(__getattr__=__getattr__, __dir__=__dir__)


def refuse_import(name: str) -> None:
    """Ends a finder's search for a public name that does not exist, saying why.

    `importlib.util.find_spec` only asks, and must get None rather than an error.
    """
    # The callers are the finder, then importlib's search, then whoever started the search.
    if sys._getframe(3).f_globals.get("__name__") == "importlib.util":
        return
    path = name.partition(".")[2]
    # `from tapeflow.nn import x` discards an error whose `name` is "tapeflow.nn.x".
    raise ModuleNotFoundError(_not_implemented(path), name=f"tensorflow.{path}")


class _NamespaceImporter:
    """Finds and loads the namespaces, which have no files."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, namespace = name.partition(".")
        if package != "tapeflow" or not namespace:
            return None
        if namespace.partition(".")[0] in keras_modules.NAMES:
            return keras_modules.spec_for(name)
        if namespace in NAMESPACES:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        if not namespace.startswith("_"):
            refuse_import(name)
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _populate(module, module.__name__.partition(".")[2])


def install() -> None:
    for table in TABLES:
        declare(table.EXPORTS)
    for private, public in internals.MIRRORS.items():
        _namespace(private).update(NAMESPACES[public])
    _declare_versions()
    _populate(sys.modules["tapeflow"], "")
    sys.meta_path.insert(0, _NamespaceImporter())
