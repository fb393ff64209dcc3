"""Graphs of ops: building them, rewriting them and running them on NumPy."""

from collections.abc import Callable
from typing import Any

# A hook: returns the module that writes graphs in TensorFlow's format.
exporter: Callable[[], Any]
