"""Saves every row of the op table as a SavedModel, runs it in TensorFlow, and prints what differs.

Run it from the project's root. PYTHON has TensorFlow, and each PATTERN picks rows by name:

    python tools/compare_exports.py PYTHON [PATTERN ...]

A row is saved with unknown sizes, once alone and once with its gradient inside. TensorFlow runs
both, and differentiates the first by its own rules.
"""

import contextlib
import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

TOLERANCES = {"float16": 2e-2, "bfloat16": 5e-2, "float32": 1e-4, "complex64": 1e-4}


def flat_arrays(tf, values):
    parts = tf.nest.flatten(values, expand_composites=True)
    return [np.asarray(part.numpy()) for part in parts if part is not None]


def gradients(tf, function, inputs):
    """Differentiates a sum that depends differently on each element of the results."""

    def is_inexact(x):
        return isinstance(x, tf.Tensor) and x.dtype in (tf.float64, tf.complex128)

    sources = list(filter(is_inexact, inputs))
    with tf.GradientTape() as tape:
        tape.watch(sources)
        total = tf.zeros([], tf.float64)
        for y in filter(is_inexact, tf.nest.flatten(function(*inputs), expand_composites=True)):
            y = tf.reshape(y, [-1])
            steps = tf.cast(tf.range(tf.size(y)), tf.float64)
            if y.dtype.is_complex:
                y = tf.math.real(y) + tf.math.imag(y) * tf.sin(steps + 2)
            total += tf.reduce_sum(tf.sin(y / 4) * tf.cos(steps))
    found = tape.gradient(total, sources, unconnected_gradients="zero")
    return [tf.convert_to_tensor(grad) for grad in found]


@contextlib.contextmanager
def tracking_state(tf, root):
    """Rows make variables and tables as they run. A function must find those made beforehand."""
    table = tf.saved_model.experimental.TrackableResource
    make = tf.Variable

    def variable(value, **options):
        value = tf.convert_to_tensor(value, options.pop("dtype", None))
        with tf.init_scope():
            options.pop("shape", None)
            made = make(tf.zeros([], value.dtype), shape=tf.TensorShape(None), **options)
            root.state.append(made)
        return made.assign(value)

    def new_table(kind, *_, **__):
        root.state.append(object.__new__(kind))
        return root.state[-1]

    root.state = []
    table.__new__ = new_table
    with mock.patch.object(tf, "Variable", variable):
        yield


def export(tf, row, folder):
    arrays = row.arrays()
    inputs = list(map(tf.constant, arrays))
    functions = {"forward": row.function}
    if row.derivatives:
        functions["backward"] = lambda *inputs: gradients(tf, row.function, inputs)
    expected = {name: flat_arrays(tf, function(*inputs)) for name, function in functions.items()}
    root = tf.Module()
    with tracking_state(tf, root):
        for name, function in functions.items():
            for sizes in (lambda x: [None] * x.ndim), np.shape:
                specs = [tf.TensorSpec(sizes(x), y.dtype) for x, y in zip(arrays, inputs)]
                with contextlib.suppress(Exception if sizes is not np.shape else ()):
                    traced = tf.function(lambda *x, f=function: f(*x), specs, autograph=False)
                    traced.get_concrete_function()
                    break
            setattr(root, name, traced)
    tf.saved_model.save(root, folder)
    (folder / "expected.pickle").write_bytes(pickle.dumps((arrays, expected)))


def compare(got, want, arrays):
    assert len(got) == len(want), f"{len(got)} results, not {len(want)}"
    for a, b in zip(got, want):
        assert (a.dtype, a.shape) == (b.dtype, b.shape), f"{a.dtype}{a.shape}, {b.dtype}{b.shape}"
        if a.dtype.kind in "fcV":
            close = max(TOLERANCES.get(x.dtype.name, 1e-7) for x in (a, *arrays))
            np.testing.assert_allclose(a.astype(complex), b.astype(complex), close, close)
        else:
            np.testing.assert_array_equal(a, b)


@contextlib.contextmanager
def reporting(name, step, failures):
    try:
        yield
    except Exception as error:
        failures.append(name)
        text = re.sub(r"Detected at node.*\n\n", "", str(error), flags=re.DOTALL)
        print(
            f"{name} ({step}): {type(error).__name__}: {' '.join(text.split())[:400]}", flush=True
        )


def check(folders, failures):
    import tensorflow as tf

    for folder in folders:
        arrays, expected = pickle.loads((folder / "expected.pickle").read_bytes())
        with reporting(folder.name, "loading", failures):
            model, inputs = tf.saved_model.load(folder), list(map(tf.constant, arrays))
            for name, want in expected.items():
                with reporting(folder.name, name, failures):
                    compare(flat_arrays(tf, getattr(model, name)(*inputs)), want, arrays)
            if "backward" in expected:
                with reporting(folder.name, "TensorFlow's gradient", failures):
                    got = flat_arrays(tf, gradients(tf, model.forward, inputs))
                    compare(got, expected["backward"], arrays)


def main(python, *patterns):
    failures = []
    if python == "--check":
        folders = sorted(path.parent for path in Path(patterns[0]).glob("*/expected.pickle"))
        check(folders, failures)
        print(f"{len(folders)} models ran, of which {len(set(failures))} differ")
        return bool(failures)
    sys.path.insert(0, "tests")
    from test_ops import ROWS

    import tapeflow as tf

    with tempfile.TemporaryDirectory() as top:
        for name, row in ROWS.items():
            if not patterns or any(re.search(pattern, name) for pattern in patterns):
                with reporting(name, "saving", failures):
                    export(tf, row, Path(top, re.sub(r"\W", "_", name)))
        return subprocess.call([python, __file__, "--check", top]) or bool(failures)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
