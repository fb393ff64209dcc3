"""Composed ops, and finding ops by name. Their values are checked in rows/spellings.py."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tapeflow as tf
from tapeflow import raw_ops as raw
from tapeflow._core import catalog

ITEMS = {"element_dtype": tf.float32}


def gradient(function, x):
    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x).numpy().tolist()


def test_the_index_of_ops_is_up_to_date():
    tool = Path(__file__).parents[1] / "tools" / "index_ops.py"
    result = subprocess.run([sys.executable, tool, "--check"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_an_op_is_found_without_the_other_families():
    program = "import sys, tapeflow as tf; tf.raw_ops.FusedBatchNormV3; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert [name for name in loaded if ".spellings." in name] == [
        "tapeflow._library.spellings.batch_norm"
    ]
    assert "tapeflow._ops.convolution" not in loaded
    assert catalog.find_op("Absent") is None


def test_a_graph_holds_the_parts():
    function = tf.function(lambda x: raw.Div(x=x, y=x))
    graph = function.get_concrete_function(tf.TensorSpec([2], tf.int32)).graph
    assert [node.op.name for node in graph.nodes] == ["TruncateDiv"]


def test_errors_name_the_op_that_was_called():
    def wrong():
        return raw.Concat(concat_dim=0, values=[tf.ones([1, 2]), tf.ones([1, 3])])

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"^Concat: "):
        wrong()
    with pytest.raises(ValueError, match=r"Concat: "):
        tf.function(wrong)()


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("Select", {"condition": [True], "x": [1, 2], "y": [3, 4]}, "`condition` must have"),
        ("Bucketize", {"input": 1.0, "boundaries": [2, 1]}, "sorted"),
        ("LinSpace", {"start": 0.0, "stop": 1.0, "num": 0}, "positive"),
        ("FakeQuantWithMinMaxArgs", {"inputs": 1.0, "num_bits": 1}, "num_bits"),
        ("UniqueV2", {"x": [[1]], "axis": [0, 1]}, "one axis"),
        ("TensorListSplit", {"tensor": [1], "element_shape": -1, "lengths": [2]}, "share out"),
    ],
)
def test_bad_input_is_refused(name, arguments, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        getattr(raw, name)(**arguments)


def test_gradients_that_are_not_the_slope():
    assert gradient(lambda x: raw.FakeQuantWithMinMaxArgs(inputs=x), [1.0, np.inf]) == [1, 0]
    quantization = tf.quantization
    assert gradient(lambda x: quantization.quantize_and_dequantize(x, -1, 1), [2.0]) == [1]
    assert gradient(lambda x: quantization.quantize_and_dequantize_v2(x, -1, 1), [2.0]) == [0]

    def loss(x):
        return raw.SoftmaxCrossEntropyWithLogits(features=x, labels=[[1.0, 1.0]]).loss

    assert gradient(loss, [[0.0, 0.0]]) == [[-0.5, -0.5]]

    def shift(x):
        given = {"transforms": [[1, 0, 1, 0, 1, 0, 0, 0]], "output_shape": [1, 2]}
        return raw.ImageProjectiveTransformV2(images=x, interpolation="BILINEAR", **given)

    assert gradient(shift, np.ones([1, 1, 2, 1])) == [[[[0], [1]]]]
    with pytest.raises(LookupError, match="it is noise"):
        gradient(lambda x: raw.PreventGradient(input=x, message="it is noise"), 1.0)


def test_a_row_that_is_named_twice_takes_two_steps():
    var, accum = tf.Variable([0.0, 0.0]), tf.Variable([0.0, 0.0])
    step = {"var": var.handle, "accum": accum.handle, "lr": 1.0, "momentum": 0.5}
    raw.ResourceSparseApplyMomentum(**step, grad=[2.0, 4.0], indices=[1, 1])
    with pytest.raises(tf.errors.InvalidArgumentError, match="indices"):
        raw.ResourceSparseApplyMomentum(**step, grad=[1.0, 1.0], indices=[0, 2])
    assert (var.numpy().tolist(), accum.numpy().tolist()) == ([0, -7], [0, 5])


def test_a_loop_pops_what_another_pushed(each_jit_mode):
    @tf.function
    def reversed_digits(count):
        items = raw.EmptyTensorList(element_shape=[], max_num_elements=-1, **ITEMS)
        for index in tf.range(count):
            items = raw.TensorListPushBack(input_handle=items, tensor=tf.cast(index, tf.float32))
        total = 0.0
        for _ in tf.range(count):
            items, digit = raw.TensorListPopBack(input_handle=items, element_shape=[], **ITEMS)
            total = total * 10 + digit
        return total, raw.TensorListLength(input_handle=items)

    assert [float(y) for y in reversed_digits(tf.constant(4))] == [3210, 0]


def test_a_list_remembers_the_shape_it_was_reserved_with(each_jit_mode):
    @tf.function
    def read(index):
        items = raw.TensorListReserve(element_shape=[2], num_elements=3, **ITEMS)
        return raw.TensorListGetItem(input_handle=items, index=index, element_shape=-1, **ITEMS)

    assert read(tf.constant(1)).numpy().tolist() == [0, 0]


def test_print_stops_after_the_first_n(capsys):
    for _ in range(3):
        assert int(raw.Print(input=1, data=[[1, 2, 3]], message="x", first_n=2, summarize=2)) == 1
    assert capsys.readouterr().err == "x[1 2 ...]\n" * 2


def test_the_c_api_tells_lists_of_different_lengths_apart():
    pytest.importorskip("cffi")
    from c_clients import check_client

    assert "Traceback" not in check_client("uneven_lists.c")
