"""Runs every row of the op table eagerly, traced, lowered and compiled, and checks gradients."""

import contextlib
import importlib
from pathlib import Path

import numpy as np
import pytest

import tapeflow as tf
from tapeflow._compiler.emit import NATIVE_OPS
from tapeflow._core import catalog, dispatch
from tapeflow._core.kernels import run_kernel
from tapeflow._core.op import REGISTRY, NoLoweringError
from tapeflow._core.state import Target, executing_on

FAMILIES = sorted(path.stem for path in Path(__file__).with_name("rows").glob("[a-z]*.py"))
ROWS = {
    f"{family}-{row.name}": row
    for family in FAMILIES
    for row in importlib.import_module(f"rows.{family}").ROWS
}
NARROWER = {"float64": "float32", "complex128": "complex64"}
TOLERANCES = {"float16": 2e-2, "bfloat16": 5e-2, "float32": 1e-4, "complex64": 1e-4}

every_row = pytest.mark.parametrize("row", ROWS.values(), ids=ROWS.keys())


def tensors(arrays):
    return [tf.constant(array) for array in arrays]


def variants(row):
    """Yields the row's inputs as they are, and then in single precision."""
    arrays = row.arrays()
    yield arrays
    if row.float32 and any(array.dtype.name in NARROWER for array in arrays):
        yield [array.astype(NARROWER.get(array.dtype.name, array.dtype)) for array in arrays]


def assert_agree(got, want, arrays):
    got, want = tf.nest.flatten(got), tf.nest.flatten(want)
    assert len(got) == len(want)
    for tensor, expected in zip(got, want):
        actual, expected = np.asarray(tf.convert_to_tensor(tensor)), np.asarray(expected)
        assert actual.shape == expected.shape
        if tensor.dtype.is_floating or tensor.dtype.is_complex:
            tolerance = max(TOLERANCES.get(x.dtype.name, 1e-9) for x in (actual, *arrays))
            wide = np.complex128 if tensor.dtype.is_complex else np.float64
            np.testing.assert_allclose(
                actual.astype(wide), expected.astype(wide), rtol=tolerance, atol=tolerance
            )
        else:
            np.testing.assert_array_equal(actual, expected)


def is_inexact(tensor):
    return tensor.dtype.name in NARROWER or tensor.dtype.name in NARROWER.values()


def weighted_sum(function):
    """Returns a real scalar function that depends differently on each element of the results."""

    def total(*inputs):
        terms = []
        for index, y in enumerate(filter(is_inexact, tf.nest.flatten(function(*inputs)))):
            y = tf.reshape(y, [-1])
            steps = tf.cast(tf.range(tf.size(y)) + index, y.dtype.real_dtype)
            if y.dtype.is_complex:
                y = tf.math.real(y) + tf.math.imag(y) * tf.sin(steps + 2)
            # The sine gives linear ops a second derivative too.
            terms.append(tf.cast(tf.reduce_sum(tf.sin(y / 4) * tf.cos(steps)), tf.float64))
        return sum(terms, tf.zeros([], tf.float64))

    return total


def gradient_of(function):
    def gradients(*inputs):
        sources = list(filter(is_inexact, inputs))
        with tf.GradientTape() as tape:
            tape.watch(sources)
            total = weighted_sum(function)(*inputs)
        found = tape.gradient(total, sources, unconnected_gradients="zero")
        return [tf.convert_to_tensor(grad) for grad in found]

    return gradients


def with_gradients(row):
    """Returns a function that gives the row's results and their first derivatives."""
    if not row.derivatives:
        return row.function
    return lambda *inputs: (row.function(*inputs), gradient_of(row.function)(*inputs))


def makes_variables(row):
    with watching() as target:
        row.function(*tensors(row.arrays()))
    return target.made_variables


class Watcher(Target):
    """Runs ops on NumPy, through their lowerings if asked, and notes which it saw."""

    def __init__(self, lower):
        self.lower, self.seen, self.made_variables = lower, set(), False

    def execute(self, op, inputs, attrs):
        self.seen.add(op.name)
        dtypes = [x.dtype for x in inputs] + op.output_dtypes(inputs, attrs)
        plain = all(dtype.name not in ("float16", "bfloat16") for dtype in dtypes)
        plain &= not any(dtype.is_complex or dtype in (tf.string, tf.variant) for dtype in dtypes)
        if self.lower and plain and op.lowering_rule is not None:
            with contextlib.suppress(NoLoweringError), executing_on(self):
                results = op.lowering_rule(*op.schema.group(inputs), **attrs)
                if results is not NotImplemented:
                    results = [results] if op.schema.single else results or []
                    assert [y.dtype for y in results] == op.output_dtypes(inputs, attrs)
                    return [tf.constant(y.numpy()) for y in results]
        return run_kernel(op, inputs, attrs)

    def copy_out(self, tensor):
        return tensor

    def created(self, variable):
        self.made_variables = True


@contextlib.contextmanager
def watching(lower=False):
    target = Watcher(lower)
    with executing_on(target):
        yield target


def traced(row, function, arrays, **options):
    """Calls `function` as a tf.function, whose variables (if any) are made by its first trace."""
    if not makes_variables(row):
        return tf.function(function, **options)(*tensors(arrays))
    return call_with_fresh_variables(function, tensors(arrays), options)


def call_with_fresh_variables(function, inputs, options):
    made, create = [], tf.Variable
    reused = iter(())

    def variable(*args, **kwargs):
        found = next(reused, None)
        if found is None:
            made.append(found := create(*args, **kwargs))
        return found

    def run(*inputs):
        nonlocal reused
        reused = iter(made.copy())
        return function(*inputs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tf, "Variable", variable)
        return tf.function(run, **options)(*inputs)


@every_row
def test_eager(row):
    for arrays in variants(row):
        with np.errstate(all="ignore"):
            expected = row.expected(*arrays)
        assert_agree(row.function(*tensors(arrays)), expected, arrays)


@every_row
def test_traced_with_unknown_sizes(row, jit):
    jit("never")
    arrays, function = row.arrays(), with_gradients(row)
    signature = [tf.TensorSpec([None] * array.ndim, tf.constant(array).dtype) for array in arrays]
    options = {} if makes_variables(row) else {"input_signature": signature}
    assert_agree(traced(row, function, arrays, **options), function(*tensors(arrays)), arrays)


@every_row
def test_lowered(row):
    for arrays in variants(row):
        with watching(lower=True):
            lowered = with_gradients(row)(*tensors(arrays))
        assert_agree(lowered, with_gradients(row)(*tensors(arrays)), arrays)


@every_row
def test_compiled(row, jit):
    jit("always")
    *_, arrays = variants(row)
    function = with_gradients(row)
    assert_agree(traced(row, function, arrays), function(*tensors(arrays)), arrays)


@every_row
def test_gradients_match_differences(row):
    arrays, function, step = row.arrays(), row.function, 1e-6
    rng = np.random.default_rng(0)
    wide = [index for index, array in enumerate(arrays) if array.dtype.name in NARROWER]
    inexact = [index for index, x in enumerate(tensors(arrays)) if is_inexact(x)]
    for _ in range(row.derivatives):
        gradients = dict(zip(inexact, gradient_of(function)(*tensors(arrays))))
        for index in wide:
            direction = rng.normal(size=(*arrays[index].shape, 2)) @ [1, 1j]
            direction = direction if arrays[index].dtype.kind == "c" else direction.real
            ends = []
            for sign in (1, -1):
                moved = [*arrays]
                moved[index] = np.asarray(arrays[index] + sign * step * direction)
                ends.append(float(weighted_sum(function)(*tensors(moved))))
            assert gradients[index].shape == arrays[index].shape
            slope = np.vdot(gradients[index].numpy(), direction).real
            assert slope == pytest.approx((ends[0] - ends[1]) / (2 * step), rel=1e-5, abs=1e-6)
        function = gradient_of(function)


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if row.derivatives])
def test_forward_mode_matches_gradients(name):
    row = ROWS[name]
    inputs, rng = tensors(row.arrays()), np.random.default_rng(0)
    primals = list(filter(is_inexact, inputs))
    draws = [rng.normal(size=(*x.shape, 2)) @ [1, 1j] for x in primals]
    tangents = [tf.cast(draw, x.dtype) for draw, x in zip(draws, primals)]
    with tf.autodiff.ForwardAccumulator(primals, tangents) as accumulator:
        total = weighted_sum(row.function)(*inputs)
    pairs = zip(gradient_of(row.function)(*inputs), tangents)
    slope = sum(np.vdot(grad, tangent).real for grad, tangent in pairs)
    tolerance = max((TOLERANCES.get(x.dtype.name, 1e-8) for x in primals), default=0)
    assert float(accumulator.jvp(total, "zero")) == pytest.approx(slope, tolerance, tolerance)


def test_every_op_has_a_row(monkeypatch):
    catalog.load_all()
    expand = dispatch.expand
    monkeypatch.setattr(
        dispatch, "expand", lambda op, *rest: seen.add(op.name) or expand(op, *rest)
    )
    seen = {"StatefulPartitionedCall", "IdentityN"}  # they hold code, and have tests of their own
    seen |= {
        "EagerPyFunc",
        "PyFunc",
        "PyFuncStateless",
        "Print",
        "PrintV2",
        "StringFormat",
        "_Alias",
    }
    seen |= {"If", "While", "CollectiveReduce", "_Pipeline", "_NewStore", "_UseStore"}
    seen |= {name for name in REGISTRY if name.startswith(("TensorList", "_List"))}
    for row in ROWS.values():
        function = row.function
        for _ in range(row.derivatives):
            function = gradient_of(function)
        for lower in (False, True):
            with watching(lower) as target:
                function(*tensors(row.arrays()))
            seen |= target.seen
    seen |= {name for name in REGISTRY if "Summary" in name or "FromTextFile" in name}  # use files
    seen |= {name for name in REGISTRY if name.startswith(("Save", "Restore", "Sharded", "MergeV"))}
    assert not set(REGISTRY) - seen
    assert not set(NATIVE_OPS) - set(REGISTRY)
