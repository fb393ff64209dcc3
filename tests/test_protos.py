import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("google.protobuf")

from google.protobuf import descriptor_pool, json_format, text_format

import tapeflow as tf
from tapeflow._core import dtypes
from tapeflow._protos import attributes, messages, tensors


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
@pytest.mark.parametrize("name", [dtype.name for dtype in (*dtypes.NUMBERS, tf.bool, tf.string)])
def test_a_tensor_survives_the_round_trip(name, shape):
    counts = np.arange(1, np.prod(shape) + 1).reshape(shape)
    value = (
        tf.constant(np.full(shape, b"ab", object)) if name == "string" else tf.cast(counts, name)
    )
    data = tensors.write_tensor(value).SerializeToString()
    result = tensors.read_tensor(messages.parse(messages.tensor.TensorProto, data))
    assert (result.dtype, result.shape) == (value.dtype, value.shape)
    assert np.array_equal(result.numpy(), value.numpy())


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"\xff", "not a valid AttrValue"),
        (b"", "holds no value"),
        (b"\x0a\x04\x18\x01\x28\x01", "mixes"),
        (b"\x42\x05\x08\x01\x22\x01\x00", "needs 4 bytes"),
        (b"\x42\x05\x08\x07\x22\x01\x09", "not 1 strings"),
        (b"\x42\x06\x08\x01\x12\x02\x18\x01", "fully known"),
        (b"\x42\x02\x08\x14", "resource"),
    ],
)
def test_a_damaged_attribute_is_refused(data, complaint):
    with pytest.raises(tf.errors.InvalidArgumentError, match=complaint):
        attributes.parse_attr(data, "")


def test_an_empty_list_is_of_the_kind_that_is_expected():
    assert attributes.parse_attr(b"\x0a\x00", "list(type)") == ("list(type)", ())


def test_the_descriptors_are_up_to_date(tmp_path):
    pytest.importorskip("grpc_tools")
    tool = Path(__file__).parents[1] / "tools" / "compile_protos.py"
    subprocess.run([sys.executable, tool, tmp_path], check=True)
    kept = Path(messages.__file__).with_name("definitions")
    fresh = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert fresh == {path.name: path.read_bytes() for path in kept.glob("*.binpb")}


def an_example():
    seven = messages.example.Feature(int64_list={"value": [7]})
    return messages.example.Example(features={"feature": {"n": seven}})


def test_messages_unpickle_in_a_fresh_process():
    values = [an_example(), messages.tensor.TensorShapeProto.Dim(size=3), messages.example.Feature]
    echo = "import pickle, sys; pickle.dump(pickle.load(sys.stdin.buffer), sys.stdout.buffer)"
    done = subprocess.run(
        [sys.executable, "-c", echo], input=pickle.dumps(values), capture_output=True, check=True
    )
    assert pickle.loads(done.stdout) == values


def test_messages_have_text_and_json_forms():
    example, empty = an_example(), messages.example.Example
    assert text_format.Parse(text_format.MessageToString(example), empty()) == example
    assert json_format.Parse(json_format.MessageToJson(example), empty()) == example
    assert str(messages.tensor.TensorProto(dtype=messages.tensor.DT_FLOAT)) == "dtype: DT_FLOAT\n"


def test_the_default_pool_is_left_alone():
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindMessageTypeByName(an_example().DESCRIPTOR.full_name)
