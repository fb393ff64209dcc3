"""Keras, and the private names that it and other libraries import."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tapeflow as tf


def private(name):
    return importlib.import_module(f"tapeflow.{name}")


@pytest.mark.skipif(not importlib.util.find_spec("keras"), reason="Keras is not installed.")
def test_keras_programs(tmp_path):
    programs = Path(__file__).with_name("keras_programs.py")
    command = [sys.executable, "-m", "pytest", "-q", "-W", "default", programs]
    env = os.environ | {"KERAS_HOME": str(tmp_path), "KERAS_BACKEND": "tensorflow"}
    result = subprocess.run(command, capture_output=True, text=True, env=env)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(("start", "top", "left"), [([1, 2], 1, 2), ([-3, 9], 0, 3)])
def test_an_update_of_a_slice_is_moved_until_it_fits(start, top, left):
    expected = np.zeros([4, 5], "float32")
    expected[top : top + 2, left : left + 2] = [[1, 2], [3, 4]]
    update = private("compiler.tf2xla.python.xla").dynamic_update_slice
    np.testing.assert_array_equal(update(tf.zeros([4, 5]), [[1, 2], [3, 4]], start), expected)


@pytest.mark.parametrize("batch", [(), (3,)])
def test_the_product_of_sparse_matrices(batch):
    csr, rng = private("python.ops.linalg.sparse.sparse_csr_matrix_ops"), np.random.default_rng(0)
    a, b = (rng.integers(0, 2, (*batch, *shape)) * 1.5 for shape in ([4, 6], [6, 5]))
    parts = [(x.indices, x.values, x.dense_shape) for x in map(tf.sparse.from_dense, (a, b))]
    matrices = [csr.sparse_tensor_to_csr_sparse_matrix(*x) for x in parts]
    product = csr.sparse_matrix_sparse_mat_mul(*matrices, tf.float64)
    result = tf.SparseTensor(*csr.csr_sparse_matrix_to_sparse_tensor(product, tf.float64))
    np.testing.assert_array_equal(tf.sparse.to_dense(result), a @ b)


def test_a_known_condition_traces_one_branch():
    smart_cond = tf.__internal__.smart_cond.smart_cond
    choose = tf.function(lambda: smart_cond(tf.constant(2) > 1, lambda: 5, lambda: 1 / 0))
    assert int(choose()) == 5


def test_an_absent_class_can_be_subclassed_but_not_used():
    class Own(tf.experimental.dtensor.Layout):
        pass

    with pytest.raises(NotImplementedError, match=r"dtensor\.Layout is not implemented"):
        Own()


def test_eight_bit_floats_can_be_cast():
    narrow = tf.cast([0.3, 100.0], tf.dtypes.experimental.float8_e4m3fn)
    assert tf.cast(narrow, tf.float32).numpy().tolist() == [0.3125, 96]
    with pytest.raises(tf.errors.InvalidArgumentError, match="float8_e4m3fn"):
        narrow + narrow


def test_a_ctc_label_may_be_the_blank():
    # With one frame and one label, the loss is that class's cross-entropy.
    logits = tf.constant([[[0.5, 2.0, -1.0]] * 2])
    loss = tf.nn.ctc_loss([[0], [1]], logits, [1, 1], [1, 1])
    np.testing.assert_allclose(loss, -tf.nn.log_softmax(logits)[0, 0, :2], rtol=1e-5)
