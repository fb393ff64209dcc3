"""Compares every op's schema with TensorFlow's OpDef, and prints the differences.

Run it from the project's root, with a Python that has TensorFlow:

    python tools/compare_schemas.py
"""

import importlib
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "src"))

from tapeflow._core import catalog, dtypes
from tapeflow._core.op import REGISTRY
from tapeflow._core.schema import REQUIRED

OUR_DTYPES = {dtype.name for dtype in dtypes.ANY}

# Stateful here, so that they see the writes before them and are never folded.
READ_FILES = {"MatchingFiles", "ReadFile"}


def their_arg(arg):
    dtype = tf.as_dtype(arg.type).name if arg.type else None
    type_attr = arg.type_attr or arg.type_list_attr or None
    return arg.name, dtype, type_attr, arg.number_attr or None, bool(arg.type_list_attr)


def our_arg(arg):
    return arg.name, arg.dtype and arg.dtype.name, arg.type_attr, arg.number_attr, arg.mixed


def plain(value):
    if isinstance(value, (tuple, list)):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(np.float32(value))
    if isinstance(value, bytes):
        return value.decode()
    return str(value) if hasattr(value, "rank") else getattr(value, "name", value)


def their_default(attr):
    if not attr.HasField("default_value"):
        return "required"
    value = attr.default_value
    if value.HasField("list"):
        return plain([*value.list.i, *value.list.f, *value.list.s, *value.list.type])
    convert = {"type": tf.as_dtype, "shape": tf.TensorShape}.get(attr.type, lambda item: item)
    return plain(convert(getattr(value, value.WhichOneof("value"))))


def their_attr(attr):
    allowed = attr.allowed_values.list
    choices = {tf.as_dtype(number).name for number in allowed.type} & OUR_DTYPES
    return attr.type, their_default(attr), sorted(choices | {text.decode() for text in allowed.s})


def our_attr(attr):
    choices = {plain(choice) for choice in attr.allowed or ()}
    default = "required" if attr.default is REQUIRED else plain(attr.default)
    return attr.kind, default, sorted(choices) if choices != OUR_DTYPES else []


def differences(op, definition):
    ours = {name: our_attr(attr) for name, attr in op.schema.attrs.items()}
    theirs = {attr.name: their_attr(attr) for attr in definition.attr}
    for name in op.schema.hints.keys() & theirs.keys():
        theirs[name] = (*theirs[name][:2], [])
    ours["(inputs)"] = list(map(our_arg, op.schema.inputs))
    ours["(outputs)"] = list(map(our_arg, op.schema.outputs))
    ours["(stateful)"] = op.stateful
    theirs["(inputs)"] = list(map(their_arg, definition.input_arg))
    theirs["(outputs)"] = list(map(their_arg, definition.output_arg))
    theirs["(stateful)"] = definition.is_stateful
    if op.name in READ_FILES:
        theirs["(stateful)"] = True
    for name in sorted(ours.keys() | theirs.keys()):
        if ours.get(name) != theirs.get(name):
            yield f"{op.name}.{name}: {ours.get(name)}, but TensorFlow has {theirs.get(name)}"


def main():
    catalog.load_all()
    for name in ("_function.call", "_function.control_flow"):
        importlib.import_module(f"tapeflow.{name}")
    public = {name: op for name, op in REGISTRY.items() if not name.startswith("_")}
    found = []
    for name, op in public.items():
        definition = op_def_registry.get(name)
        found += differences(op, definition) if definition else [f"{name}: not in TensorFlow"]
    print(*found, f"{len(public)} ops, {len(found)} differences", sep="\n")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
