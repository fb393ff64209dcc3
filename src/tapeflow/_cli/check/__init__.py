"""`tapeflow check`, which reads programs and never runs them."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

from tapeflow._api.aliasing import alias
from tapeflow._cli.check.sources import read
from tapeflow._cli.check.uses import Dotted, uses_in
from tapeflow._cli.models import printable
from tapeflow._compat import absent

_SUFFIXES = (".py", ".pyw", ".ipynb")
_INSTALLED = ("site-packages", "node_modules", "__pycache__")


def check_paths(paths: list[str]) -> int:
    """Returns the exit status: 2 if something could not be read, or else 1 if a name is lacking."""
    alias()
    problems: list[str] = []

    def complain(problem: str) -> None:
        problems.append(problem)
        print(printable(f"tapeflow: {problem}"), file=sys.stderr)

    files = dict.fromkeys(file for path in paths for file in _files(Path(path), complain))
    lacking: set[str] = set()
    for file in files:
        try:
            uses = uses_in(read(file, complain))
        except RecursionError:
            complain(f"{file}: the code is nested too deeply to read")
            continue
        found = [(place, *gap) for place, path in uses if (gap := _gap(path))]
        for place, name, remark in dict.fromkeys(found):
            lacking.add(name)
            print(printable(f"{file}:{place}: {name}{remark}"))
    unread = f", {_counted(len(problems), 'problem')} in reading" if problems else ""
    print(f"{_counted(len(lacking), 'name')} lacking in {_counted(len(files), 'file')}{unread}")
    return 2 if problems else int(bool(lacking))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _files(path: Path, complain: Callable[[str], None]) -> Iterator[Path]:
    if not os.path.isdir(path):
        yield path
        return
    found = []
    walk = os.walk(path, onerror=lambda error: complain(f"{error.filename}: {error.strerror}"))
    for folder, inner, names in walk:
        inner[:] = sorted(name for name in inner if _is_users(os.path.join(folder, name)))
        wanted = (x for x in sorted(names) if x.lower().endswith(_SUFFIXES) and x[0] != ".")
        found += [Path(folder, name) for name in wanted]
    if not found:
        complain(f"{path}: holds no scripts or notebooks")
    yield from found


def _is_users(folder: str) -> bool:
    name = os.path.basename(folder)
    is_environment = any(os.path.exists(f"{folder}/{x}") for x in ("pyvenv.cfg", "conda-meta"))
    return not (name.startswith(".") or name in _INSTALLED or is_environment)


@functools.cache
def _gap(path: Dotted) -> tuple[str, str] | None:
    """Returns the name that is lacking and a remark on it, or None if the path leads somewhere."""
    value, name = sys.modules["tapeflow"], ".".join(("tf", *path))
    for step in path:
        if not isinstance(value, (ModuleType, type)):
            return None  # what an instance or a function holds depends on the run
        try:
            value = getattr(value, step)
        except AttributeError:
            is_old = path[0] != "compat" and _gap(("compat", "v1", *path)) is None
            return name, " (tf.compat.v1 has it)" if is_old else ""
        except ImportError as error:
            return (f"tf.{path[0]}" if error.name == "keras" else name), f" (needs {error.name})"
        is_absent = getattr(value, "__module__", None) == absent.__name__
        if is_absent and callable(value):
            return name, " (can be imported, but raises when used)"
    return None
