"""The names in `tf.raw_ops`, for the ops of every layer."""

from collections.abc import Callable
from typing import Any

from tapeflow._core.op import REGISTRY
from tapeflow._formats import events, file_ops, vocabularies  # noqa: F401 (they register ops)
from tapeflow._formats.checkpoints import ops  # noqa: F401 (it registers ops)
from tapeflow._library.raw_ops import function_for, public_ops

# The prefix keeps ops such as Any apart from this module's own names.
NAMES = " ".join(f"{name}=raw_{name}" for name in public_ops())


def __getattr__(name: str) -> Callable[..., Any]:
    if not name.startswith("raw_"):
        raise AttributeError(name)
    return function_for(REGISTRY[name.removeprefix("raw_")])
