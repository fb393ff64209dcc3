import collections
import os
import subprocess
import sys

import numpy as np
import pytest

import tapeflow as tf

Pair = collections.namedtuple("Pair", "a b")
RAGGED = [[1.0], [2.0, 3.0]]

# An assertion, arguments that pass, and arguments that fail.
CLAIMS = [
    ("AllClose", (tf.ones(2), [1, 1 + 1e-7]), (tf.ones(2), [1, 1.001])),
    ("AllClose", ([np.nan], [np.nan]), (tf.ones(2), 1.0)),
    ("AllClose", (Pair(tf.ones(1), 2), {"a": [1], "b": 2}), ({"a": 1}, {"a": 1, "b": 2})),
    ("AllClose", ([{"a": tf.ones(1)}], [{"a": [1]}]), ([{"a": 1}], [{"a": 2}])),
    ("AllClose", ([tf.ones(1), tf.Variable([2.0, 3.0])], RAGGED), (RAGGED, RAGGED[:1])),
    ("AllEqual", (tf.ragged.constant(RAGGED), RAGGED), (tf.ragged.constant(RAGGED), RAGGED[::-1])),
    ("AllEqual", (tf.constant(["é"]), ["é"]), (tf.constant(["a"]), ["b"])),
    ("AllEqual", (tf.ones([2, 3]).shape, [2, 3]), (tf.ones([1, 2]), [1, 1])),
    ("AllCloseAccordingToType", (tf.ones(1, tf.bfloat16), [1.01]), (tf.ones(1), [1.01])),
    ("AllEqual", (tf.constant([b"a\0"]), [b"a\0"]), ([b"a"], [b"a\0"])),
    ("NotAllClose", (1, 2), (1, 1)),
    ("NotAllEqual", ([1, 2], [1, 3]), ([1], [1])),
    ("Near", (tf.constant(1.0), 1.1, 0.2), (np.nan, 1, 9)),
    ("ArrayNear", ([1, 2], [1, 2.1], 0.2), ([1, 2], [1], 9)),
    ("NDArrayNear", ([0, 0], [3, 4], 5.1), ([0, 0], [3, 4], 4.9)),
    ("AllGreater", (tf.ones(2), 0), ([1, np.nan], 0)),
    ("AllLess", (tf.ones(2), 1.5), (tf.ones(2), 1)),
    ("AllInRange", ([0, 1], 0, 1), ([0, 1], 0, 1, True)),
    ("AllInSet", (tf.constant([1, 2]), {1, 2}), ([3], {1})),
    ("DTypeEqual", (tf.ones(1), np.float32), (tf.ones(1), float)),
    ("ShapeEqual", (np.ones(2), tf.zeros(2)), (np.ones(2), tf.zeros(3))),
]


@pytest.mark.parametrize(("name", "true", "false"), CLAIMS)
def test_an_assertion_tells_true_from_false(name, true, false):
    assertion = getattr(tf.test.TestCase(), f"assert{name}")
    assertion(*true)
    with pytest.raises(AssertionError):
        assertion(*false)


class TestUnderPytest(tf.test.TestCase):
    def test_evaluate(self):
        values = self.evaluate({"dense": [tf.Variable(2)], "sparse": tf.sparse.eye(1)})
        assert values["dense"] == [2] and type(values["sparse"].values) is np.ndarray

    def test_sessions(self):
        with self.cached_session() as session:
            assert session.run(tf.constant(1)) == 1
        with tf.Graph().as_default():
            self.assertAllEqual(tf.constant(2) + 1, 3)

    def test_folder(self):
        assert os.listdir(self.get_temp_dir()) == [] and self.get_temp_dir() == self.get_temp_dir()

    def test_errors(self):
        with self.assertRaisesOpError("MatMul"):
            tf.ones([1, 2]) @ tf.ones([1, 2])
        with pytest.raises(AssertionError), self.assertRaisesWithPredicateMatch(KeyError, "b"):
            raise KeyError("a")


@pytest.mark.parametrize("prelude", ["", "import sys; sys.modules['absl'] = None"])
def test_main_reports_failures(prelude):
    script = f"""{prelude}
import tapeflow as tf
class Sums(tf.test.TestCase):
    def test_right(self): self.assertAllEqual(tf.add(1, 1), 2)
    def test_wrong(self): self.assertAllEqual(tf.add(1, 1), 3, msg="not three")
tf.test.main()"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 1
    assert all(text in result.stderr for text in ("Ran 2 tests", "failures=1", "not three"))
