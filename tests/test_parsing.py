import numpy as np
import pytest
from example_writing import example, sequence_example

import tapeflow as tf
from tapeflow._protos import example_columns

io, invalid = tf.io, tf.errors.InvalidArgumentError
Fixed, Steps, Ragged = io.FixedLenFeature, io.FixedLenSequenceFeature, io.RaggedFeature
WANTED = [(b"i", tf.int64), (b"f", tf.float32), (b"s", tf.string), (b"j", tf.int64)]


def plain(value):
    if isinstance(value, tf.SparseTensor):
        return [plain(part) for part in (value.indices, value.values, value.dense_shape)]
    return value.to_list() if isinstance(value, tf.RaggedTensor) else np.asarray(value).tolist()


def both_ways(parse, serialized):
    """Returns the result as lists, having checked that a trace gives the same."""
    spec = tf.TensorSpec([None] * isinstance(serialized, list), tf.string)
    results = [f(tf.constant(serialized)) for f in (parse, tf.function(parse, [spec]))]
    eager, traced = (tf.nest.map_structure(plain, result) for result in results)
    assert eager == traced
    return eager


def random_example(rng):
    size = lambda: rng.choice([1, 1, 2, 31, 32, 130])  # noqa: E731
    draws = {
        "i": lambda: (rng.integers(-(2**63), 2**63, size()) >> rng.integers(64)).tolist(),
        "f": lambda: rng.normal(size=size()).tolist(),
        "s": lambda: [
            rng.bytes(rng.choice([0, 124, 126, 128, 16380])) for _ in range(size() % 3 + 1)
        ],
        "j": lambda: [int, None, [0]][rng.integers(3)],
        "unwanted": lambda: [b"x"],
    }
    return example(**{key: draw() for key, draw in draws.items() if rng.random() < 0.8})


def as_lists(columns):
    return [[part.tolist() for part in column] for column in columns]


def read_plainly(records):
    examples = map(tf.train.Example.FromString, records)
    return as_lists(example_columns._read_plainly([each.features for each in examples], WANTED))


@pytest.mark.parametrize("seed", range(10))
def test_the_bulk_reader_agrees_with_the_plain_one(seed):
    rng = np.random.default_rng(seed)
    records = [b"".join(random_example(rng) for _ in range(rng.integers(3))) for _ in range(30)]
    assert as_lists(example_columns._read_in_bulk(records, WANTED)) == read_plainly(records)


def field(number, *parts):
    return bytes([number << 3 | 2, sum(map(len, parts))]) + b"".join(parts)


@pytest.mark.parametrize(
    ("entries", "values"),
    [
        ([field(1, b"i") + field(2, field(3, b"\x08\x01\x08\x02"))], [1, 2]),
        ([field(1, b"i") + field(2, field(3, field(1, b"\x01"), field(1, b"\x02")))], [1, 2]),
        ([field(1, b"i") + field(2, field(2), field(3, field(1, b"\x01")))], [1]),
        ([field(2, field(3, field(1, b"\x01"))) + field(1, b"i")], [1]),
        ([field(1, b"i"), field(2, field(3, field(1, b"\x01")))], []),
    ],
    ids=["unpacked", "two runs", "two kinds", "key last", "halves"],
)
def test_rarer_encodings_are_read_in_any_batch(entries, values):
    record = field(1, *(field(1, entry) for entry in entries))
    for count in (1, 20):
        parsed = io.parse_example([record, example(i=[9])] * count, {"i": Ragged(tf.int64)})
        assert plain(parsed["i"]) == [values, [9]] * count


def test_a_cut_example_does_not_borrow_from_its_neighbour():
    whole = example(i=[1, 300], s=[b"abc"])
    for end in range(1, len(whole)):
        with pytest.raises(invalid, match="in example 3, the bytes could not be parsed"):
            io.parse_example([whole] * 3 + [whole[:end]] + [whole] * 20, {"i": Ragged(tf.int64)})


RECORDS = [example(a=[1, 2, 3, 4], v=[0.5, 1.5], at=[7, 2]), example(a=[5, 6], s=[b"x"], n=None)]


@pytest.mark.parametrize(
    ("key", "feature", "batch", "first"),
    [
        ("v", Fixed([2, 1], tf.float32, [8, 9]), [[[0.5], [1.5]], [[8], [9]]], [[0.5], [1.5]]),
        ("n", Fixed([], tf.string, "?"), [b"?", b"?"], b"?"),
        (
            "a",
            Steps([2], tf.int64, True, -1),
            [[[1, 2], [3, 4]], [[5, 6], [-1, -1]]],
            [[1, 2], [3, 4]],
        ),
        ("s", Steps([], tf.string, True), [[b""], [b"x"]], []),
        ("s", io.VarLenFeature(tf.string), [[[1, 0]], [b"x"], [2, 1]], [[], [], [0]]),
        ("x", Ragged(tf.int64, "a"), [[1, 2, 3, 4], [5, 6]], [1, 2, 3, 4]),
        (
            "x",
            io.SparseFeature("at", "v", tf.float32, 9),
            [[[0, 2], [0, 7]], [1.5, 0.5], [2, 9]],
            [[[2], [7]], [1.5, 0.5], [9]],
        ),
    ],
)
def test_each_kind_of_feature(key, feature, batch, first):
    assert both_ways(lambda x: io.parse_example(x, {key: feature}), RECORDS) == {key: batch}
    assert both_ways(lambda x: io.parse_single_example(x, {key: feature}), RECORDS[0]) == {
        key: first
    }


@pytest.mark.parametrize(
    ("kind", "cuts"),
    [
        (Ragged.RowSplits, ([0, 1, 1, 3], [0], [0, 1])),
        (Ragged.RowLengths, ([1, 0, 2], int, [1])),
        (Ragged.RowStarts, ([0, 1, 1], int, [0])),
        (Ragged.RowLimits, ([1, 1, 3], int, [1])),
        (Ragged.ValueRowIds, ([0, 2, 2], int, [0])),
    ],
)
def test_ragged_partitions(kind, cuts):
    records = [example(v=v, p=p) for v, p in zip(([1, 2, 3], int, [4]), cuts)]
    features = {"v": Ragged(tf.int64, partitions=[kind("p")], validate=True)}
    expected = [[[1], [], [2, 3]], [], [[4]]]
    assert both_ways(lambda x: io.parse_example(x, features), records) == {"v": expected}
    assert plain(io.parse_single_example(records[0], features)["v"]) == expected[0]
    with pytest.raises(invalid):
        io.parse_example([example(v=[1], p=cuts[0]), example(v=[2, 3])], features)


@pytest.mark.parametrize("copies", [1, 10])
@pytest.mark.parametrize(
    ("features", "complaint"),
    [
        ({"v": Fixed([2], tf.float32)}, "example 1, the feature 'v' is required"),
        ({"a": Fixed([4], tf.int64)}, r"example 1, the feature 'a' has 2 values.* \[4\]"),
        ({"a": Steps([4], tf.int64, True)}, "example 1, the feature 'a' has 2 values"),
        ({"s": io.VarLenFeature(tf.int64)}, "example 1, the feature 's' is of kind bytes_list"),
        ({"a": Fixed([4], tf.int32)}, "int32"),
        ({"x": io.SparseFeature("a", "v", tf.float32, 9)}, "as many values"),
    ],
)
def test_a_mismatch_names_the_example_and_the_feature(features, complaint, copies):
    with pytest.raises(invalid, match=complaint):
        io.parse_example(RECORDS * copies, features)


def test_an_error_uses_the_examples_names():
    with pytest.raises(invalid, match="second"):
        io.parse_example(RECORDS, {"v": Fixed([2], tf.float32)}, ["first", "second"])


def test_single_parses_are_batched_without_a_loop():
    features = {"v": Fixed([2], tf.float32, [0, 0])}
    parsed = tf.vectorized_map(
        lambda x: io.parse_single_example(x, features), tf.constant(RECORDS), False
    )
    assert plain(parsed["v"]) == [[0.5, 1.5], [0, 0]]


def test_sequence_examples():
    records = [
        sequence_example({"c": [1]}, x=[[1.0, 2.0], [3.0, 4.0]], y=[[1], int, [2, 3]]),
        sequence_example({}, x=[[5.0, 6.0]]),
    ]
    context = {"c": Fixed([], tf.int64, -1)}
    lists = {"x": Steps([2], tf.float32), "y": io.VarLenFeature(tf.int64)}
    assert both_ways(lambda x: io.parse_sequence_example(x, context, lists), records) == (
        {"c": [1, -1]},
        {
            "x": [[[1, 2], [3, 4]], [[5, 6], [0, 0]]],
            "y": [[[0, 0, 0], [0, 2, 0], [0, 2, 1]], [1, 2, 3], [2, 3, 2]],
        },
        {"x": [2, 1]},
    )
    ragged = {"y": Ragged(tf.int64)}
    found = both_ways(lambda x: io.parse_single_sequence_example(x, None, ragged), records[0])
    assert found == ({}, {"y": [[1], [], [2, 3]]})
    with pytest.raises(invalid, match="example 1, the feature list 'y' is required"):
        io.parse_sequence_example(records, None, {"y": Steps([], tf.int64)})
    with pytest.raises(invalid, match="example 0, the feature 'y' has 0 values"):
        io.parse_sequence_example(records, None, {"y": Steps([], tf.int64, True)})


@pytest.mark.parametrize(
    ("action", "complaint"),
    [
        (lambda: io.parse_tensor(io.serialize_tensor(1), tf.float32), "has int32, not float32"),
        (lambda: io.parse_tensor(b"\xff", tf.float32), "not a valid TensorProto"),
        (lambda: io.decode_raw([b"a", b"bc"], tf.uint8), "fixed_length"),
        (lambda: io.decode_raw(b"abc", tf.int16), "3 bytes"),
        (lambda: io.decode_base64("//4"), "web-safe"),
        (lambda: io.decode_json_example('{"x": 1}'), "no Example"),
    ],
)
def test_bad_strings_are_refused(action, complaint):
    with pytest.raises(invalid, match=complaint):
        action()


def test_tensor_protos():
    proto = tf.make_tensor_proto([1, 2], tf.float32, [2, 2])
    assert (proto.float_val, tf.make_ndarray(proto).tolist()) == ([1, 2], [[1, 2], [2, 2]])
    assert tf.make_tensor_proto([1, 2]).tensor_content == b"\1\0\0\0\2\0\0\0"
    assert io.serialize_tensor(1).numpy() == b'\x08\x03\x12\x00"\x04\1\0\0\0'
    with pytest.raises(ValueError, match="too many"):
        tf.make_tensor_proto([1, 2], shape=[1])
    with pytest.raises(TypeError, match="has shape"):
        tf.make_tensor_proto([1, 2], shape=[3], verify_shape=True)
