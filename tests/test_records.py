import gzip
import struct
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest

import tapeflow as tf
from tapeflow._formats.records import masked_crc

errors = tf.errors
FIXTURES = Path(__file__).with_name("fixtures")
COMPRESS = {"": bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}
RECORDS = [b"first", b"", bytes(range(256)) * 40, b"last"]

every_compression = pytest.mark.parametrize("compression", COMPRESS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data"


def framed(path, records, options=None):
    with tf.io.TFRecordWriter(path, options) as writer:
        for record in records:
            writer.write(record)
    return path.read_bytes()


def listed(dataset):
    return list(dataset.as_numpy_iterator())


def until_loss(dataset):
    found = []
    with pytest.raises(errors.DataLossError) as caught:
        found.extend(dataset.as_numpy_iterator())
    return found, caught.value.message


@pytest.mark.parametrize("name", ["", ".gzip", ".zlib"])
def test_files_that_were_written_earlier_still_read(name, path):
    records = listed(tf.data.TFRecordDataset(FIXTURES / f"pets.tfrecord{name}", name[1:].upper()))
    features = {
        "name": tf.io.FixedLenFeature([], tf.string),
        "legs": tf.io.FixedLenFeature([], tf.int64, 0),
        "weights": tf.io.RaggedFeature(tf.float32),
    }
    parsed = tf.io.parse_example(records, features)
    assert parsed["name"].numpy().tolist() == [b"cat", b"hen", b"eel"]
    assert parsed["legs"].numpy().tolist() == [4, 2, 0]
    assert parsed["weights"].to_list() == [[3.5, 4.0], [], [0.25]]
    assert framed(path, records) == (FIXTURES / "pets.tfrecord").read_bytes()


@every_compression
@pytest.mark.parametrize("buffer_size", [None, 1])
def test_records_survive_the_round_trip(path, compression, buffer_size):
    rng = np.random.default_rng(0)
    records = [rng.bytes(size) for size in [*rng.integers(40, size=3000), 600_000, 0]]
    framed(path, records, compression)
    assert listed(tf.data.TFRecordDataset(path, compression, buffer_size)) == records
    assert list(tf.compat.v1.io.tf_record_iterator(path, compression)) == records


def test_compressed_files_may_be_joined(path):
    path.write_bytes(framed(path, RECORDS, "GZIP") * 2)
    assert listed(tf.data.TFRecordDataset(path, "GZIP")) == RECORDS * 2


def test_options_reach_zlib_and_a_flush_shows_the_records(path):
    stored = framed(path, RECORDS, tf.io.TFRecordOptions("ZLIB", compression_level=0))
    assert len(stored) > len(RECORDS[2]) > 5 * len(framed(path, RECORDS, "ZLIB"))
    with tf.io.TFRecordWriter(path, "GZIP") as writer:
        writer.write(b"early")
        writer.flush()
        assert listed(tf.data.TFRecordDataset(path, "GZIP")) == [b"early"]
    with pytest.raises(errors.FailedPreconditionError, match="closed"):
        writer.write(b"late")


@every_compression
def test_any_cut_or_changed_byte_is_reported_after_the_good_records(path, compression):
    whole = framed(path, [b"first", b"second", b"third"])
    for place in range(22, 43):
        changed = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in (whole[:place], changed):
            path.write_bytes(COMPRESS[compression](damaged))
            found, message = until_loss(tf.data.TFRecordDataset(path, compression))
            assert found == [b"first"] and message.startswith(f"{path}, record at offset 21: ")


@pytest.mark.parametrize("damage", [lambda data: data[:-4], lambda data: data[:-8] + bytes(8)])
def test_a_damaged_gzip_stream_is_reported_after_the_good_records(path, damage):
    path.write_bytes(damage(framed(path, RECORDS, "GZIP")))
    found, message = until_loss(tf.data.TFRecordDataset(path, "GZIP"))
    assert found == RECORDS and "GZIP" in message


@pytest.mark.parametrize(("written", "read"), [("GZIP", ""), ("", "GZIP"), ("ZLIB", "GZIP")])
def test_the_wrong_compression_is_named(path, written, read):
    framed(path, RECORDS, written)
    found, message = until_loss(tf.data.TFRecordDataset(path, read))
    assert not found and (read or "`compression_type`") in message


@pytest.mark.parametrize("compression", ["", "GZIP"])
@pytest.mark.parametrize("length", [2**25, 2**64 - 1])
def test_a_length_beyond_the_file_takes_no_memory(path, compression, length):
    header = struct.pack("<Q", length)
    content = framed(path, [b"good"]) + header + struct.pack("<I", masked_crc(header))
    path.write_bytes(COMPRESS[compression](content + bytes(2**24)))
    dataset = tf.data.TFRecordDataset(path, compression)
    tracemalloc.start()
    try:
        found, message = until_loss(dataset)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
    assert found == [b"good"] and f"{length} bytes exceeds the file" in message


def test_a_long_record_that_is_all_there_is_read(path):
    framed(path, [bytes(2**24 + 1), b"next"], "ZLIB")
    assert list(map(len, listed(tf.data.TFRecordDataset(path, "ZLIB")))) == [2**24 + 1, 4]


def test_files_take_turns_and_may_be_named_inside_a_function(tmp_path):
    paths = [str(tmp_path / name) for name in "ab"]

    @tf.function
    def write(path, records):
        writer = tf.data.experimental.TFRecordWriter(path, "GZIP")
        writer.write(tf.data.Dataset.from_tensor_slices(records))

    write(tf.constant(paths[0]), tf.constant(["a1", "a2"]))
    write(tf.constant(paths[1]), tf.constant(["b1"]))
    assert listed(tf.data.TFRecordDataset(paths, "GZIP")) == [b"a1", b"a2", b"b1"]
    assert listed(tf.data.TFRecordDataset(paths, "GZIP", None, 2)) == [b"a1", b"b1", b"a2"]


@every_compression
@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (b"", []),
        (b"\n", [b""]),
        (b"\xef\xbb\xbfa\0\r\n\r\nb\rc\n\r", [b"\xef\xbb\xbfa\0", b"", b"bc"]),
        (b"a\n" + b"b" * 9000 + b"\n\xff", [b"a", b"b" * 9000, b"\xff"]),
    ],
    ids=["empty", "blank", "windows", "long"],
)
def test_lines(path, compression, content, lines):
    path.write_bytes(COMPRESS[compression](content))
    assert listed(tf.data.TextLineDataset(path, compression, buffer_size=1)) == lines


@every_compression
@pytest.mark.parametrize(("size", "header", "footer"), [(3, 0, 0), (3, 5000, 4500), (5000, 1, 2)])
def test_records_of_a_fixed_length(path, compression, size, header, footer):
    records = [bytes([index]).ljust(size, b"\0") for index in range(4)]
    path.write_bytes(COMPRESS[compression](b"h" * header + b"".join(records) + b"f" * footer))
    assert (
        listed(tf.data.FixedLengthRecordDataset(path, size, header, footer, 1, compression))
        == records
    )
    error = errors.DataLossError if compression else errors.InvalidArgumentError
    with pytest.raises(error, match="whole records"):
        listed(tf.data.FixedLengthRecordDataset(path, size, header + 1, footer, 1, compression))


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda path: tf.data.TFRecordDataset(path, "gzip"), "compression_type"),
        (lambda path: tf.data.TextLineDataset(path, buffer_size=-1), "buffer_size"),
        (lambda path: tf.data.FixedLengthRecordDataset(path, 0), "record_bytes"),
    ],
)
def test_bad_arguments_are_named(make, complaint):
    with pytest.raises(errors.InvalidArgumentError, match=complaint):
        listed(make(FIXTURES / "pets.tfrecord"))


def test_batched_features():
    features = {"name": tf.io.FixedLenFeature([], tf.string), "legs": tf.io.VarLenFeature(tf.int64)}
    dataset = tf.data.experimental.make_batched_features_dataset(
        str(FIXTURES / "pets.*.gzip"), 4, features, None, "name", ["GZIP"], 2, shuffle=False
    )
    found = [(x["legs"].values.numpy().tolist(), y.numpy().tolist()) for x, y in dataset]
    assert found == [([4, 2, 4], [b"cat", b"hen", b"eel", b"cat"]), ([2], [b"hen", b"eel"])]
