"""Writes `_core/op_index.py`, which says where each op is defined. Run it after adding an op:

python tools/index_ops.py [--check]
"""

import importlib
import re
import sys
import textwrap
from pathlib import Path

from tapeflow._core import op, op_index

HEADER = '"""The ops that each module defines. Written by tools/index_ops.py."""\n\n'
PACKAGE = Path(op.__file__).parents[1]
# Outside `_ops`, only modules that use `@op` or the like: some others need extras.
DEFINITION = re.compile(r"@[\w.]*op\(|\bcomposed_op\b")


def is_public(each):
    """Leaves out our own ops, and those that hold a graph, which no caller has."""
    attrs = each.schema.explicit.values()
    return not each.name.startswith("_") and all(attr.kind != "func" for attr in attrs)


def families():
    """Imports every op, and returns their names under the module that was being imported."""
    homes, register = {}, op.Op.__init__

    def noting(self, *args, **kwargs):
        register(self, *args, **kwargs)
        frame = sys._getframe(1)
        while frame.f_code.co_name != "<module>":
            frame = frame.f_back
        homes[self] = frame.f_globals["__name__"].removeprefix("tapeflow.")

    op.Op.__init__ = noting
    # Start afresh, since importing tapeflow has registered some ops already.
    for name in [name for name in sys.modules if re.match(r"tapeflow($|\.(?!_core))", name)]:
        del sys.modules[name]
    op.REGISTRY.clear()
    for path in sorted(PACKAGE.glob("_*/**/[a-z]*.py")):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        if parts[0] == "_ops" or DEFINITION.search(path.read_text()):
            importlib.import_module(".".join(("tapeflow", *parts)))
    found = {}
    for each in filter(is_public, homes):
        found.setdefault(homes[each], []).append(each.name)
    return found


def source():
    entries = []
    for family, names in sorted(families().items()):
        line = f'    "{family}": "{" ".join(sorted(names))}",'
        if len(line) > 100:
            listed = textwrap.indent(textwrap.fill(" ".join(sorted(names)), 92), " " * 8)
            line = f'    "{family}": """\n{listed}\n    """,'
        entries.append(line)
    return HEADER + "\n".join(["FAMILIES = {", *entries, "}", ""])


if __name__ == "__main__":
    index = Path(op_index.__file__)
    if "--check" not in sys.argv:
        index.write_text(source())
    elif index.read_text() != source():
        sys.exit("The index of ops is out of date. Run: python tools/index_ops.py")
