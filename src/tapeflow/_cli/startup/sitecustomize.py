"""Carries the alias into the child processes of `tapeflow run`, which puts this on PYTHONPATH.

It loads nothing until the child imports `tensorflow`, and runs the `sitecustomize` that it hides.
"""

import os
import sys


class _AliasOnImport:
    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name != "tensorflow":
            return None
        from importlib.machinery import ModuleSpec

        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        import tapeflow

        # An import gives whatever the loader leaves in sys.modules.
        sys.modules["tensorflow"] = tapeflow
        tapeflow.alias()


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]
    # Another environment's Python may have no tapeflow, and is meant to use its own packages.
    if os.environ.get("TAPEFLOW_ALIASED_PYTHON") == os.path.realpath(sys.prefix):
        sys.meta_path.insert(0, _AliasOnImport())  # type: ignore[arg-type]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
        sys.modules["sitecustomize"] = ours


if __name__ == "sitecustomize":
    _start()
