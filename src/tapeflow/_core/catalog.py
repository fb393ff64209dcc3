"""Finds an op by its name, importing only the family that defines it."""

from __future__ import annotations

import functools
import importlib
import pkgutil

from tapeflow._core.op import REGISTRY, Op
from tapeflow._core.op_index import FAMILIES

_PACKAGES = ("tapeflow._ops", "tapeflow._library.spellings")
HOMES = {name: family for family, names in FAMILIES.items() for name in names.split()}


def find_op(name: str) -> Op | None:
    """Returns the op of this name, or None. A name that the index lacks loads every family."""
    # An op is registered before its rules are, so wait for any thread that is importing it.
    if name in HOMES:
        importlib.import_module(f"tapeflow.{HOMES[name]}")
    elif name not in REGISTRY:
        load_all()
    return REGISTRY.get(name)


@functools.cache
def load_all() -> None:
    """Registers every op."""
    for package in map(importlib.import_module, _PACKAGES):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    for family in FAMILIES:
        importlib.import_module(f"tapeflow.{family}")
