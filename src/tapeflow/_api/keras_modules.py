"""`tf.keras` and its shorthands, which are modules of Keras itself, running on the alias."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

NAMES = ("initializers", "keras", "losses", "metrics", "optimizers")


def find(path: str) -> Any:
    """Returns what a path under `tf` that starts with one of the names leads to, or None."""
    if importlib.util.find_spec("keras") is None:
        raise ModuleNotFoundError(
            f"tf.{path} needs Keras 3. Install it with `pip install keras`, or the extra `keras`.",
            name="keras",
        )
    sys.modules["tapeflow"].alias()
    found: Any = importlib.import_module("keras._tf_keras.keras")
    for step in f"{path}.".removeprefix("keras.").split(".")[:-1]:
        found = getattr(found, step, None)
    return found


def spec_for(name: str) -> ModuleSpec | None:
    if not isinstance(module := find(name.partition(".")[2]), ModuleType):
        return None
    return ModuleSpec(name, _Loader(module), is_package=True)  # type: ignore[arg-type]


class _Loader:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = self._module
