"""Writes `_core/op_index.py`, which says where each op is defined. Run it after adding an op:

python tools/index_ops.py
"""

import importlib
import sys
import textwrap
from pathlib import Path

from tapeflow._core import catalog, op, op_index

HEADER = '"""The ops that each module defines. Written by tools/index_ops.py."""\n\n'


def families():
    """Imports every op, and returns their names under the module that was being imported."""
    found, register = {}, op.Op.__init__

    def noting(self, *args, **kwargs):
        register(self, *args, **kwargs)
        frame = sys._getframe(1)
        while frame.f_code.co_name != "<module>":
            frame = frame.f_back
        if not self.name.startswith("_"):
            family = frame.f_globals["__name__"].removeprefix("tapeflow.")
            found.setdefault(family, []).append(self.name)

    op.Op.__init__ = noting
    # Start afresh, since importing tapeflow has registered some ops already.
    for name in [name for name in sys.modules if name.startswith("tapeflow.")]:
        if not name.startswith("tapeflow._core"):
            del sys.modules[name]
    del sys.modules["tapeflow"]
    op.REGISTRY.clear()
    catalog.FAMILIES = {}
    importlib.import_module("tapeflow._api.raw_names")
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
    Path(op_index.__file__).write_text(source())
