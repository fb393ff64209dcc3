"""`tapeflow run`."""

from __future__ import annotations

import argparse
import builtins
import os
import sys
from collections.abc import Callable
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
    loader = SourceFileLoader("__main__", path)
    names = _new_main(__file__=path, __cached__=None, __loader__=loader)
    _run(lambda: exec(compile(source, path, "exec", dont_inherit=True), names))


def run_module(name: str, arguments: list[str]) -> None:
    import runpy

    sys.argv = ["-m", *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd()
    _new_main()
    # This is what `python -m` calls. Unlike `runpy.run_module`, it leaves __main__ in place.
    _run(lambda: runpy._run_module_as_main(name))  # type: ignore[attr-defined]


def _run(program: Callable[[], object]) -> None:
    try:
        program()
    except SystemExit:
        raise
    except BaseException as error:
        start = error.__traceback__
        while start and start.tb_frame.f_globals is globals():
            start = start.tb_next
        # The interpreter is left to report it, and so picks the exit status, for Ctrl-C too.
        _report_from(start)
        raise


def _new_main(**names: object) -> dict[str, object]:
    """Readies the process for the user's program, and returns that program's globals."""
    alias()
    _alias_in_children()
    # runpy would put the old __main__ back, while threads and exit handlers still need this one.
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(names, __builtins__=builtins)
    return vars(module)


def _alias_in_children() -> None:
    """Has every Python that this one starts import `startup/sitecustomize.py`."""
    startup = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
    inherited = os.environ.get("PYTHONPATH")
    others = [x for x in inherited.split(os.pathsep) if x != startup] if inherited else []
    os.environ["PYTHONPATH"] = os.pathsep.join([startup, *others])
    os.environ["TAPEFLOW_ALIASED_PYTHON"] = os.path.realpath(sys.prefix)


def _report_from(start: TracebackType | None) -> None:
    """Has the next uncaught exception shown without the frames before `start`."""
    hook = sys.excepthook

    def report(error_type: type[BaseException], error: BaseException, _: object) -> None:
        sys.excepthook = hook
        hook(error_type, error.with_traceback(start), start)

    sys.excepthook = report
