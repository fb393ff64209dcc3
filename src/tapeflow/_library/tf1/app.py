"""`tf.compat.v1.app`, which is Abseil's way to start a script."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NoReturn


def __getattr__(name: str) -> Any:
    if name != "flags":
        raise AttributeError(name)
    from absl import flags

    return flags


def run(main: Callable[[list[str]], Any] | None = None, argv: list[str] | None = None) -> NoReturn:
    """Parses the flags that are defined, calls `main` with the other arguments, and exits."""
    from absl import app, flags

    def parse(arguments: list[str]) -> list[str]:
        return flags.FLAGS(arguments, known_only=True)

    app.run(main or sys.modules["__main__"].main, argv, flags_parser=parse)
