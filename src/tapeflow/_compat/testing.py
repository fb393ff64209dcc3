"""`tf.test.TestCase` and `tf.test.main`."""

from __future__ import annotations

import contextlib
import random
import re
import tempfile
import unittest
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tapeflow._core import dtypes, errors, nest, seeds
from tapeflow._core.state import executing_eagerly
from tapeflow._core.tensor import Array, Operand
from tapeflow._formats.graphs import defaults
from tapeflow._formats.graphs.fetching import (
    IndexedSlicesValue,
    RaggedTensorValue,
    SparseTensorValue,
)
from tapeflow._formats.graphs.session import Session
from tapeflow._library.ragged.tensor import RaggedTensor
from tapeflow._library.sparse.tensor import SparseTensor
from tapeflow._ops.indexed_slices import IndexedSlices

# With absl, a test also has its assertions, flags and temporary files, as it does on TensorFlow.
if TYPE_CHECKING:
    framework = unittest
else:
    try:
        from absl.testing import absltest as framework
    except ImportError:
        framework = unittest

_SEED = 87654321  # TensorFlow's, so that a test draws the numbers that it draws there

__unittest = True  # unittest and pytest leave this module's frames out of a failure's traceback


def main(argv: list[str] | None = None) -> None:
    """Runs the tests of `__main__`, and exits."""
    framework.main(**({} if argv is None else {"argv": argv}))  # type: ignore[arg-type]


def _evaluated(value: Any) -> Any:
    if callable(value):
        return nest.map_structure(_evaluated, value())
    if isinstance(value, SparseTensor):
        return SparseTensorValue(*map(_evaluated, (value.indices, value.values, value.dense_shape)))
    if isinstance(value, IndexedSlices):
        return IndexedSlicesValue(
            *map(_evaluated, (value.values, value.indices, value.dense_shape))
        )
    if isinstance(value, RaggedTensor):
        return RaggedTensorValue(_evaluated(value.values), _evaluated(value.row_splits))
    return value.numpy() if hasattr(value, "numpy") else value


def _text_as_bytes(array: Array) -> Array:
    if array.dtype != object:
        return array
    encode = np.frompyfunc(lambda x: x.encode() if isinstance(x, str) else x, 1, 1)
    return np.asarray(encode(array), object)


class TestCase(framework.TestCase):
    """A test case that compares tensors, and starts each test from the same seeds."""

    _temp_dir: str | None = None
    _session: Any = None

    def setUp(self) -> None:
        super().setUp()
        random.seed(_SEED)
        np.random.seed(_SEED)
        defaults.reset_default_graph()
        seeds.set_seed(_SEED)

    def get_temp_dir(self) -> str:
        """Returns this test's own folder, which is removed when the test ends."""
        if self._temp_dir is None:
            folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            self._temp_dir = self.enterContext(folder)
        return self._temp_dir

    def evaluate(self, tensors: Any) -> Any:
        """Returns a nest of tensors as NumPy values."""
        if executing_eagerly():
            return nest.map_structure(_evaluated, tensors)
        with contextlib.ExitStack() as stack:
            session = defaults.get_default_session() or stack.enter_context(self.cached_session())
            return session.run(tensors)

    @contextlib.contextmanager
    def session(self, graph: Any = None, config: Any = None, use_gpu: bool = True) -> Iterator[Any]:
        """Makes a new session the default. `use_gpu` is a hint."""
        if executing_eagerly() and graph is None:
            yield _EagerSession(self)
            return
        with Session(graph=graph, config=config) as session:
            yield session

    @contextlib.contextmanager
    def cached_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = True
    ) -> Iterator[Any]:
        """As `session`, but it is the same one throughout a test."""
        if executing_eagerly() and graph is None:
            yield _EagerSession(self)
            return
        if self._session is None:
            self._session = Session(graph=graph, config=config)
            self.addCleanup(self._session.close)
        elif graph not in (None, self._session.graph):
            raise ValueError("The cached session has another graph. Use self.session(graph).")
        with self._session.graph.as_default(), self._session.as_default():
            yield self._session

    def _plain(self, value: Any) -> Any:
        """Returns a value with arrays for its tensors, and lists for its ragged ones."""
        if isinstance(value, RaggedTensor):
            value = self.evaluate(value)
        if isinstance(value, RaggedTensorValue):
            return value.to_list()
        if isinstance(value, (list, tuple)):
            return [self._plain(item) for item in value]
        return self.evaluate(value) if isinstance(value, Operand) else value

    def _array(self, value: Any) -> Array:
        array = np.asarray(value := self._plain(value))
        if array.dtype.kind in "SU":
            return np.asarray(value, object)  # a fixed width would drop trailing NULs
        return array.astype(np.float32) if array.dtype.name == "bfloat16" else array

    def _pairs(
        self, a: Any, b: Any, msg: Any, path: str = ""
    ) -> Iterator[tuple[Array, Array, str]]:
        """Yields the arrays at the same places in two nests, having checked their shapes."""
        note = " ".join(filter(None, (path and f"At {path}.", msg and str(msg))))
        if any(isinstance(x, Mapping) for x in (a, b)) or all(
            hasattr(x, "_asdict") for x in (a, b)
        ):
            a, b = (x._asdict() if hasattr(x, "_asdict") else x for x in (a, b))
            if not all(isinstance(x, Mapping) for x in (a, b)) or set(a) != set(b):
                self.fail(f"The keys differ: {a!r} and {b!r}. {note}")
            for key in a:
                yield from self._pairs(a[key], b[key], msg, f"{path}[{key!r}]")
            return
        a, b = self._plain(a), self._plain(b)
        try:
            first, second = self._array(a), self._array(b)
            is_regular = first.dtype != object or not any(map(nest.is_nested, first.flat))
        except ValueError:
            is_regular = False
        if is_regular:
            if first.shape != second.shape:
                self.fail(f"The shapes differ: {first.shape} and {second.shape}. {note}")
            yield first, second, note
            return
        if not all(isinstance(x, list) or np.ndim(x) for x in (a, b)) or len(a) != len(b):
            self.fail(f"The lengths differ: {a!r} and {b!r}. {note}")
        for index, (x, y) in enumerate(zip(a, b)):
            yield from self._pairs(x, y, msg, f"{path}[{index}]")

    def assertAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: Any = None
    ) -> None:
        """Compares two nests of arrays. NaN is close to NaN."""
        for x, y, note in self._pairs(a, b, msg):
            np.testing.assert_allclose(x, y, rtol, atol, err_msg=note)

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        bfloat16_rtol: float = 1e-2,
        bfloat16_atol: float = 1e-2,
        msg: Any = None,
    ) -> None:
        """As `assertAllClose`, with the tolerance of the coarser dtype."""
        loose = {
            "float32": (float_rtol, float_atol),
            "complex64": (float_rtol, float_atol),
            "float16": (half_rtol, half_atol),
            "bfloat16": (bfloat16_rtol, bfloat16_atol),
        }
        for value in nest.flatten([a, b]):
            relative, absolute = loose.get(
                getattr(getattr(value, "dtype", None), "name", ""), (0, 0)
            )
            rtol, atol = max(rtol, relative), max(atol, absolute)
        self.assertAllClose(a, b, rtol, atol, msg)

    def assertAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        """Compares shapes and values. NaN equals NaN, and text its UTF-8 bytes."""
        for x, y, note in self._pairs(a, b, msg):
            np.testing.assert_array_equal(_text_as_bytes(x), _text_as_bytes(y), err_msg=note)

    def _assert_fails(self, assertion: Callable[[], None], complaint: str, msg: Any) -> None:
        try:
            assertion()
        except AssertionError:
            return
        self.fail(f"{complaint} {msg or ''}")

    def assertNotAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: Any = None
    ) -> None:
        self._assert_fails(lambda: self.assertAllClose(a, b, rtol, atol), "All are close.", msg)

    def assertNotAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        self._assert_fails(lambda: self.assertAllEqual(a, b), "All are equal.", msg)

    def assertNear(self, f1: Any, f2: Any, err: float, msg: Any = None) -> None:
        f1, f2 = self._plain(f1), self._plain(f2)
        if not (f1 == f2 or abs(f1 - f2) <= err):
            self.fail(f"{f1} is not within {err} of {f2}. {msg or ''}")

    def assertArrayNear(self, farray1: Any, farray2: Any, err: float, msg: Any = None) -> None:
        self.assertEqual(len(farray1), len(farray2), msg)
        for f1, f2 in zip(farray1, farray2):
            self.assertNear(f1, f2, err, msg)

    def assertNDArrayNear(self, ndarray1: Any, ndarray2: Any, err: float, msg: Any = None) -> None:
        """Bounds the Euclidean norm of the difference."""
        distance = np.linalg.norm(self._array(ndarray1) - self._array(ndarray2))
        self.assertLess(float(distance), err, msg)

    def _assert_each(self, a: Any, test: Callable[[Array], Any], wanted: str) -> None:
        array = self._array(a)
        if (failing := ~np.asarray(test(array))).any():
            self.fail(f"{failing.sum()} of {failing.size} are not {wanted}: {array[failing]}")

    def assertAllGreater(self, a: Any, comparison_target: Any) -> None:
        self._assert_each(a, self._array(comparison_target).__lt__, f"> {comparison_target}")

    def assertAllGreaterEqual(self, a: Any, comparison_target: Any) -> None:
        self._assert_each(a, self._array(comparison_target).__le__, f">= {comparison_target}")

    def assertAllLess(self, a: Any, comparison_target: Any) -> None:
        self._assert_each(a, self._array(comparison_target).__gt__, f"< {comparison_target}")

    def assertAllLessEqual(self, a: Any, comparison_target: Any) -> None:
        self._assert_each(a, self._array(comparison_target).__ge__, f"<= {comparison_target}")

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: Any,
        upper_bound: Any,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        (self.assertAllGreater if open_lower_bound else self.assertAllGreaterEqual)(
            target, lower_bound
        )
        (self.assertAllLess if open_upper_bound else self.assertAllLessEqual)(target, upper_bound)

    def assertAllInSet(self, target: Any, expected_set: Any) -> None:
        allowed = self._array(list(expected_set))
        self._assert_each(target, lambda array: np.isin(array, allowed), f"in {allowed}")

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        dtype = target.dtype if hasattr(target, "dtype") else self._array(target).dtype
        wanted = np.dtype(getattr(expected_dtype, "as_numpy_dtype", expected_dtype))
        self.assertEqual(dtypes.as_dtype(dtype), dtypes.as_dtype(wanted))

    def assertShapeEqual(self, input_a: Any, input_b: Any, msg: Any = None) -> None:
        self.assertEqual(list(input_a.shape), list(input_b.shape), msg)

    @contextlib.contextmanager
    def assertRaisesWithPredicateMatch(
        self, exception_type: Any, expected_err_re_or_predicate: Any
    ) -> Iterator[None]:
        """Takes a pattern to search the error's message for, or a function of the error."""
        expected = expected_err_re_or_predicate
        with self.assertRaises(exception_type) as caught:
            yield
        error = caught.exception
        if not (expected(error) if callable(expected) else re.search(expected, str(error))):
            self.fail(f"{error!r} does not match {expected!r}.")

    def assertRaisesOpError(self, expected_err_re_or_predicate: Any) -> Any:
        return self.assertRaisesWithPredicateMatch(errors.OpError, expected_err_re_or_predicate)


class _EagerSession:
    """Lets a test that was written for sessions run eagerly."""

    def __init__(self, test: TestCase) -> None:
        self._test = test

    def run(self, fetches: Any, feed_dict: Any = None) -> Any:
        if feed_dict:
            raise RuntimeError("Eager tensors cannot be fed. Build the test in a tf.Graph.")
        return self._test.evaluate(fetches)
