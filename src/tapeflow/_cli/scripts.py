"""`tapeflow run`."""

from __future__ import annotations

import argparse
import builtins
import os
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType

from tapeflow._api.aliasing import alias


def run_script(run: argparse.ArgumentParser, script: str) -> None:
    path = os.path.abspath(script)
    if os.path.isdir(path):
        path = os.path.join(path, "__main__.py")
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        run.exit(2, f"tapeflow: can't open file {path!r}: [Errno {error.errno}] {error.strerror}\n")

    sys.argv = sys.argv[2:]
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    alias()
    _run_as_main(source, path)


def _run_as_main(source: bytes, path: str) -> None:
    # runpy would put the old __main__ back, while threads and exit handlers still need this one.
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(
        __file__=path,
        __cached__=None,
        __builtins__=builtins,
        __loader__=SourceFileLoader("__main__", path),
    )
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except SystemExit:
        raise
    except BaseException as error:
        # The interpreter is left to report it, and so picks the exit status, for Ctrl-C too.
        _report_from(error.__traceback__ and error.__traceback__.tb_next)
        raise


def _report_from(start: TracebackType | None) -> None:
    """Has the next uncaught exception shown without the frames before `start`."""
    hook = sys.excepthook

    def report(error_type: type[BaseException], error: BaseException, _: object) -> None:
        sys.excepthook = hook
        hook(error_type, error.with_traceback(start), start)

    sys.excepthook = report
