"""Rows for parsing, encodings and files."""

import atexit
import base64
import tempfile
import zlib

import numpy as np
from example_writing import example, sequence_example
from op_table import Row, given, integers, normal

import tapeflow as tf

io = tf.io
EXAMPLES = given([example(a=[1, 2], b=[0.5]), example(a=[3, 4])], object)
STRINGS = given([[b"\0\0\x80\x3f", b"\xff\xfe\0\1"]], object)
FOLDER = tempfile.TemporaryDirectory()
atexit.register(FOLDER.cleanup)


def each(function):
    return np.vectorize(function, [object])


def parsed(x):
    features = {"a": io.FixedLenFeature([2], tf.int64), "b": io.VarLenFeature(tf.float32)}
    found = io.parse_example(x, features)
    return found["a"], found["b"].indices, found["b"].values


def parsed_by_older_ops(x):
    common = {
        "dense_keys": ["a"],
        "dense_defaults": [tf.constant([], tf.int64)],
        "dense_shapes": [[2]],
    }
    sparse = {"sparse_keys": ["b", "c"], "sparse_types": [tf.float32, tf.string]}
    many = tf.raw_ops.ParseExample(serialized=x, names=["x", "y"], **sparse, **common)
    one = tf.raw_ops.ParseSingleExample(serialized=x[0], num_sparse=2, **sparse, **common)
    return many.dense_values, many.sparse_shapes, one.dense_values, one.sparse_shapes


def steps(x):
    _, lists, lengths = io.parse_sequence_example(
        x, None, {"a": io.FixedLenSequenceFeature([], tf.int64)}
    )
    return lists["a"], lengths["a"]


def through_strings(values):
    sparse = tf.SparseTensor([[0, 1], [2, 0]], values, [3, 2])
    rows = io.deserialize_many_sparse(io.serialize_many_sparse(sparse), values.dtype)
    whole = io.deserialize_many_sparse(io.serialize_sparse(sparse)[None], values.dtype)
    return rows.indices, rows.values, rows.dense_shape, whole.indices


def through_a_file(x):
    io.write_file(f"{FOLDER.name}/inner/x", io.serialize_tensor(x))
    return io.parse_tensor(io.read_file(io.matching_files(f"{FOLDER.name}/*/x")[0]), x.dtype)


def arrays(*values):
    return [np.array(value) for value in values]


ROWS = [
    Row("examples", parsed, lambda x: arrays([[1, 2], [3, 4]], [[0, 0]], [0.5]), [EXAMPLES], 0),
    Row(
        "older_examples",
        parsed_by_older_ops,
        lambda x: arrays([[1, 2], [3, 4]], [2, 1], [2, 0], [1, 2], [1], [0]),
        [EXAMPLES],
        0,
    ),
    Row(
        "sequence_examples",
        steps,
        lambda x: arrays([[1, 2], [0, 0]], [2, 0]),
        [given([sequence_example({}, a=[[1], [2]]), sequence_example({}, a=[])], object)],
        0,
    ),
    Row(
        "json",
        io.decode_json_example,
        lambda x: np.array([example(a=[7])], object),
        [given([b'{"features": {"feature": {"a": {"int64List": {"value": [7]}}}}}'], object)],
        0,
    ),
    Row(
        "raw",
        lambda x: (io.decode_raw(x, tf.uint16, False), io.decode_raw(x, tf.uint8, fixed_length=5)),
        lambda x: arrays([[[0, 0x803F], [0xFFFE, 1]]], [[[0, 0, 128, 63, 0], [255, 254, 0, 1, 0]]]),
        [STRINGS],
        0,
    ),
    Row(
        "base64",
        lambda x: (io.encode_base64(x, pad=True), io.decode_base64(io.encode_base64(x))),
        lambda x: (each(base64.urlsafe_b64encode)(x), x),
        [STRINGS],
        0,
    ),
    Row(
        "compressed",
        lambda x: io.decode_compressed(x, "ZLIB"),
        each(zlib.decompress),
        [given([zlib.compress(b"abc"), zlib.compress(b"")], object)],
        0,
    ),
    Row(
        "sparse",
        through_strings,
        lambda x: arrays([[0, 1], [2, 0]], x, [3, 2], [[0, 0, 1], [0, 2, 0]]),
        [integers(0, 9, 2)],
        0,
    ),
    Row("file", through_a_file, lambda x: x, [normal(2, 3)], 0),
]
