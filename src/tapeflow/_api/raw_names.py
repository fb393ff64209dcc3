"""The names in `tf.raw_ops`, each of which imports its op's family when it is first used."""

from collections.abc import Callable
from typing import Any

from tapeflow._core import catalog
from tapeflow._library.raw_ops import function_for

# The prefix keeps ops such as Any apart from this module's own names.
NAMES = " ".join(f"{name}=raw_{name}" for name in catalog.HOMES)


def __getattr__(name: str) -> Callable[..., Any]:
    if not name.startswith("raw_"):
        raise AttributeError(name)
    return function_for(catalog.find_op(name.removeprefix("raw_")))
