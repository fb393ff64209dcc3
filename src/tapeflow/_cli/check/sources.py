"""Scripts and notebooks as syntax trees."""

from __future__ import annotations

import ast
import json
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

# A script's tree, or a cell's, with what goes before its line numbers.
Piece = tuple[str, ast.Module]

_PYTHON_CELL = re.compile(r"%%(time|timeit|capture|prun|debug|python3?|(write)?file .*\.py)\b")
_TIMED = re.compile(r"^(\s*(?:[\w., ]+=\s*)?)%(?:time|timeit|prun)\s+(?:-[nrp]\s*\d+\s+|-\w\s+)*")
_MAGIC = re.compile(
    r"""\s*(
        ([\w.,() ]+=\s*)?[%!] | \? | [\w.*]+\?\??\s*$
        | (pip|conda|cd|ls|cat|cp|mv|rm|mkdir|env|run|load_ext|matplotlib|tensorboard)\s+[^\s=(]
    )""",
    re.VERBOSE,
)


def read(file: Path, complain: Callable[[str], None]) -> Iterator[Piece]:
    """Yields what can be parsed, and complains of the rest."""
    try:
        data = file.read_bytes()
        is_notebook = file.suffix.lower() == ".ipynb"
        cells = _cells(data) if is_notebook else {"": data}
    except (OSError, ValueError) as error:
        complain(f"{file}: {getattr(error, 'strerror', error)}")
        return
    for label, source in cells.items():
        try:
            yield label, _parse(source) if isinstance(source, bytes) else _parse_cell(source)
        except (SyntaxError, ValueError, MemoryError) as error:
            line, reason = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
            cure = ". Save the file as UTF-8" if re.search("null b|decode", str(reason)) else ""
            complain(f"{file}:{label}{line}: not checked, as Python cannot read it: {reason}{cure}")


def _cells(data: bytes) -> dict[str, str]:
    """Returns the code cells. They are numbered among all cells, from 1."""
    try:
        return {
            f"cell {number}:": "".join(cell["source"])
            for number, cell in enumerate(json.loads(data)["cells"], 1)
            if cell["cell_type"] == "code"
        }
    except (KeyError, TypeError):
        raise ValueError("not a notebook of format 4, which has a list of `cells`") from None
    except ValueError as error:
        raise ValueError(f"not a notebook, which is JSON in UTF-8: {error}") from None


def _parse(source: str | bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def _parse_cell(source: str) -> ast.Module:
    """Blanks IPython's own lines. Python finds them, so a `%` that continues a sum is safe."""
    lines = textwrap.dedent(re.sub(r"\r\n?", "\n", source)).split("\n")
    first = next((line for line in lines if line.strip() and line[0] != "#"), "")
    if first.startswith("%%") and not _PYTHON_CELL.match(first):
        return _parse("")
    while True:
        try:
            return _parse("\n".join(lines))
        except SyntaxError as error:
            at = min(error.lineno or 1, len(lines)) - 1
            while at and lines[at - 1].endswith("\\"):
                at -= 1
            if not _MAGIC.match(line := lines[at]):
                raise
        if _TIMED.match(line):
            lines[at] = _TIMED.sub(r"\1", line)
            continue
        lines[at] = line[: len(line) - len(line.lstrip())] + "pass"
        while line.endswith("\\") and (at := at + 1) < len(lines):
            line, lines[at] = lines[at], ""
