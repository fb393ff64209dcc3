import numpy as np
import pytest

import tapeflow as tf

lookup = tf.lookup
LINE, NUMBER = lookup.TextFileIndex.WHOLE_LINE, lookup.TextFileIndex.LINE_NUMBER


def words(keys=("a", "b"), ids=(0, 1)):
    return lookup.KeyValueTensorInitializer(keys, ids, value_dtype=tf.int64)


def listed(tensor):
    return tensor.numpy().tolist()


def test_keys_may_be_dense_sparse_or_ragged():
    table = lookup.StaticHashTable(words(), -1)
    assert listed(table[tf.constant([["b", "z"]])]) == [[1, -1]]
    assert table[tf.ragged.constant([[["b"], []], [["z"]]])].to_list() == [[[1], []], [[-1]]]
    found = table[tf.SparseTensor([[0, 1]], ["b"], [2, 2])]
    assert (listed(found.indices), listed(found.values)) == ([[0, 1]], [1])
    with pytest.raises(TypeError, match="keys are string"):
        table[tf.constant([1])]


def test_a_key_has_one_value():
    assert lookup.StaticHashTable(words(["a", "a"], [1, 1]), 0).size() == 1
    with pytest.raises(tf.errors.FailedPreconditionError, match="two values"):
        lookup.StaticHashTable(words(["a", "a"]), 0)


def test_unknown_keys_are_hashed_after_the_vocabulary():
    table = lookup.StaticVocabularyTable(words(), 100)
    bucket = int(tf.strings.to_hash_bucket_fast("z", 100))
    assert listed(table[tf.constant(["b", "z"])]) == [1, 2 + bucket]
    assert table.size() == 102
    numbers = lookup.StaticVocabularyTable(words(np.array([7, 8])), 100, tf.int32)
    bucket = int(tf.strings.to_hash_bucket_fast("9", 100))
    assert listed(numbers[tf.constant([8, 9])]) == [1, 2 + bucket]


@pytest.mark.parametrize("mode", ["never", "always"])
def test_functions_and_maps_see_changes(jit, mode):
    jit(mode)
    counts = lookup.experimental.MutableHashTable(tf.int32, tf.int32, 0)

    @tf.function
    def count(keys):
        for key in keys:
            counts.insert(key, counts[key] + 1)
        return counts[keys] * 10

    assert listed(count(tf.constant([1, 2, 1]))) == [20, 10, 20]
    dataset = tf.data.Dataset.from_tensor_slices([1, 2]).map(counts.lookup)
    assert list(dataset.as_numpy_iterator()) == [2, 1]
    counts.remove([1, 5])
    assert list(dataset.as_numpy_iterator()) == [0, 1]


def test_tables_made_in_a_function():
    @tf.function
    def find(keys):
        fixed = lookup.StaticHashTable(words(tf.constant(["x", "y"])), -1)
        return fixed["y"], lookup.StaticHashTable(words(keys), -1)["y"]

    for _ in range(2):
        assert list(map(int, find(tf.constant(["y", "z"])))) == [1, 0]


def test_creation_and_initialization_can_be_traced():
    table = lookup.StaticHashTable(words(), -1)
    table._resource_handle = tf.function(table._create_resource)()
    with pytest.raises(tf.errors.FailedPreconditionError, match="not initialized"):
        table["b"]
    tf.function(table._initialize)()
    assert table["b"] == 1


def test_values_may_be_vectors():
    table = lookup.experimental.MutableHashTable(tf.string, tf.float32, [0.0, 1.0])
    table.insert(["a"], [[2.0, 3.0]])
    assert listed(table[["a", "z"]]) == [[2, 3], [0, 1]]
    assert listed(table.lookup(["a", "z"], [[5.0, 5.0], [6.0, 6.0]])) == [[2, 3], [6, 6]]
    assert list(map(listed, table.export())) == [[b"a"], [[2, 3]]]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"shape \[1, 2\]"):
        table.insert(["a"], [2.0])


def test_dense_tables_export_and_import_buckets():
    table, twin = (
        lookup.experimental.DenseHashTable(tf.int64, tf.int64, -1, 0, -1, 8) for _ in "ab"
    )
    table.insert([1, 9, 17], [10, 20, 30])
    keys, values = table.export()
    assert listed(keys[:, 0]) == [0, 1, 9, 0, 17, 0, 0, 0]
    tf.raw_ops.LookupTableImportV2(table_handle=twin.resource_handle, keys=keys, values=values)
    assert (listed(twin[[17, 5]]), twin.size()) == ([30, -1], 3)
    with pytest.raises(tf.errors.InvalidArgumentError, match="empty_key"):
        table.insert(0, 1)


def from_file(folder, text, *arguments, **options):
    (folder / "words").write_bytes(text)
    source = lookup.TextFileInitializer(folder / "words", tf.string, *arguments, **options)
    return dict(zip(*map(listed, lookup.StaticHashTable(source, 0).export())))


def test_text_files(tmp_path):
    text = b"\xef\xbb\xbfa,1.5\r\nb,2"
    assert from_file(tmp_path, text, 0, tf.float32, 1, delimiter=",") == {b"a": 1.5, b"b": 2}
    found = from_file(tmp_path, text, LINE, tf.int64, NUMBER, 1, value_index_offset=4)
    assert found == {b"a,1.5": 4}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"\nc\t3", "it is empty"),
        (b"b,2", "it has 1 columns"),
        (b"b\tx", "b'x'"),
        (b"", "the file"),
    ],
)
def test_bad_lines_are_named(tmp_path, text, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"words, line 2: {cause}"):
        from_file(tmp_path, b"a\t1\n" + text, 0, tf.int64, 1, vocab_size=2)
