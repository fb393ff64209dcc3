"""tf.data's sources and transformations. Seeded orders are those that TensorFlow 2.22 gives."""

import collections
import itertools
import random

import numpy as np
import pytest

import tapeflow as tf

Dataset = tf.data.Dataset
Pair = collections.namedtuple("Pair", "left right")
INFINITE, UNKNOWN = tf.data.INFINITE_CARDINALITY, tf.data.UNKNOWN_CARDINALITY


def plain(value):
    if isinstance(value, Dataset):
        return values(value)
    if isinstance(value, tf.SparseTensor):
        value = tf.sparse.to_dense(value)
    return value.to_list() if isinstance(value, tf.RaggedTensor) else np.asarray(value).tolist()


def values(dataset):
    """Returns the elements as Python values, with each error's class in its place."""
    found, iterator = [], iter(dataset)
    while True:
        try:
            found.append(tf.nest.map_structure(plain, next(iterator)))
        except StopIteration:
            return found
        except tf.errors.OpError as error:
            found.append(type(error))


def ramps():
    return Dataset.range(1, 5).map(tf.range)


def groups(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


# Each has a number, and does to a dataset of scalars what its twin does to a list.
STAGES = [
    (lambda d, n: d.take(40 * n), lambda x, n: x[: 40 * n]),
    (lambda d, n: d.skip(n), lambda x, n: x[n:]),
    (lambda d, n: d.shard(3, n % 3), lambda x, n: x[n % 3 :: 3]),
    (lambda d, n: d.repeat(2), lambda x, n: x * 2),
    (lambda d, n: d.map(lambda v: v * 3 + n), lambda x, n: [v * 3 + n for v in x]),
    (lambda d, n: d.map(lambda v: v - n, 2), lambda x, n: [v - n for v in x]),
    (lambda d, n: d.filter(lambda v: v % n > 0), lambda x, n: [v for v in x if v % n]),
    (lambda d, n: d.batch(n).map(tf.reduce_sum), lambda x, n: list(map(sum, groups(x, n)))),
    (lambda d, n: d.batch(n, True).unbatch(), lambda x, n: x[: len(x) // n * n]),
    (lambda d, n: d.batch(n).rebatch([2, 7]).unbatch(), lambda x, n: x),
    (lambda d, n: d.cache().prefetch(n), lambda x, n: x),
    (lambda d, n: d.concatenate(Dataset.range(n)), lambda x, n: x + list(range(n))),
    (lambda d, n: d.enumerate(n).map(tf.add), lambda x, n: list(map(sum, enumerate(x, n)))),
    (lambda d, n: d.window(n * 9).flat_map(lambda w: w.take(2)),
     lambda x, n: [v for group in groups(x, n * 9) for v in group[:2]]),
]  # fmt: skip


@pytest.mark.parametrize("seed", range(40))
def test_random_pipelines_do_what_lists_do(seed):
    draw = random.Random(seed)
    expected = list(range(draw.choice([0, 5, 70, 2500])))
    dataset = Dataset.from_tensor_slices(np.arange(len(expected)))
    for stage, twin in draw.choices(STAGES, k=4):
        number = draw.randint(1, 40)
        dataset, expected = stage(dataset, number), twin(expected, number)
    assert list(dataset.as_numpy_iterator()) == list(dataset.as_numpy_iterator()) == expected
    assert int(dataset.cardinality()) in (len(expected), UNKNOWN)


def test_slices_keep_their_nest_and_treat_lists_as_tensors():
    dataset = Dataset.from_tensor_slices({"b": Pair([1, 2], ["x", "y"]), "a": [[0.5], [1.5]]})
    assert values(dataset.batch(2)) == [{"b": Pair([1, 2], [b"x", b"y"]), "a": [[0.5], [1.5]]}]
    assert dataset.batch(2, True).element_spec["a"] == tf.TensorSpec([2, 1])
    assert list(next(iter(dataset))) == ["b", "a"]
    assert values(Dataset.range(1).map(lambda x: [x, [x, x]])) == [(0, [0, 0])]


@pytest.mark.parametrize(
    "source",
    [
        Dataset.range(8),
        Dataset.from_tensor_slices(np.arange(8)),
        Dataset.from_generator(lambda: range(8), tf.int64),
        Dataset.range(5).concatenate(Dataset.from_generator(lambda: range(5, 8), tf.int64)),
    ],
)
def test_seeded_shuffles_are_tensorflows(source):
    dataset = source.shuffle(8, seed=1)
    assert values(dataset) == [0, 1, 3, 6, 5, 2, 7, 4]
    assert values(dataset) == [2, 1, 3, 6, 0, 4, 7, 5]
    assert values(dataset.repeat(2)) == [7, 3, 1, 5, 6, 0, 2, 4, 4, 2, 1, 7, 3, 6, 0, 5]
    assert values(dataset) == [6, 1, 0, 3, 4, 2, 7, 5]
    assert values(source.shuffle(3, seed=1)) == [1, 3, 0, 5, 2, 6, 7, 4]
    assert values(source.shuffle(8, 1, False).repeat(2)) == [7, 4, 5, 2, 3, 0, 6, 1] * 2


def test_seeded_draws_are_tensorflows():
    assert values(Dataset.random(4).take(2).repeat(2)) == [3128586565, 2023892699] * 2
    both = [Dataset.range(5), Dataset.range(10, 15)]
    sampled = Dataset.sample_from_datasets(both, [0.3, 0.7], seed=2)
    assert values(sampled) == [10, 0, 11, 1, 12, 13, 2, 14, 3, 4]
    noise = Dataset.range(3).map(lambda _: tf.random.uniform([], 0, 100, tf.int32, seed=2))
    assert values(noise) == values(noise) == [91, 92, 9]
    assert values(noise.repeat(2)) == [91, 92, 9, 24, 82, 49]


def test_unseeded_shuffles_and_random_ops_vary():
    tf.random.set_seed(None)
    noise = Dataset.range(4).map(lambda _: tf.random.uniform([]))
    assert values(noise) != values(noise)
    assert values(Dataset.range(50).shuffle(50)) != values(Dataset.range(50).shuffle(50))


def test_padding():
    assert values(ramps().padded_batch(3)) == [[[0, 0, 0], [0, 1, 0], [0, 1, 2]], [[0, 1, 2, 3]]]
    fixed = ramps().padded_batch(2, [3], -1)
    assert values(fixed) == [[[0, -1, -1], [0, 1, -1]], tf.errors.DataLossError]
    words = ramps().take(2).map(tf.strings.as_string).padded_batch(2)
    assert values(words) == [[[b"0", b""], [b"0", b"1"]]]


def test_ragged_and_sparse_elements():
    rows = [[0], [0, 1], [0, 1, 2], [0, 1, 2, 3]]
    assert values(ramps().ragged_batch(3)) == groups(rows, 3)
    assert values(ramps().ragged_batch(3).unbatch().batch(2)) == groups(rows, 2)
    assert values(ramps().take(2).sparse_batch(2, [3])) == [[[0, 0, 0], [0, 1, 0]]]
    dense = [[1, 0], [0, 0], [0, 2]]
    sliced = Dataset.from_tensor_slices((tf.sparse.from_dense(dense), [7, 8, 9]))
    assert values(sliced.batch(2)) == [(dense[:2], [7, 8]), (dense[2:], [9])]


def test_windows_and_groups():
    assert values(Dataset.range(7).window(3, 3, 2)) == [[0, 2, 4], [3, 5], [6]]
    assert len(Dataset.range(7).window(3, 1, 2, True)) == 3
    by_parity = Dataset.range(7).group_by_window(lambda x: x % 2, lambda _, w: w.batch(9), 2)
    assert values(by_parity) == [[0, 2], [1, 3], [4, 6], [5]]
    buckets = ramps().bucket_by_sequence_length(len, [3, 6], [2, 2, 2], pad_to_bucket_boundary=True)
    assert [batch.shape for batch in buckets] == [(2, 2), (2, 5)]
    sums = tf.data.experimental.Reducer(tf.zeros_like, tf.add, tf.negative)
    by_key = Dataset.range(5).apply(tf.data.experimental.group_by_reducer(lambda x: x % 2, sums))
    assert values(by_key) == [-6, -4]


@pytest.mark.parametrize("calls", [None, 2])
def test_interleaving(calls):
    short = Dataset.range(1, 5).interleave(lambda n: Dataset.range(10 * n, 11 * n), 2, 2, calls)
    assert values(short) == [10, 20, 21, 30, 31, 32, 40, 41, 42, 43]
    streams = [Dataset.range(0, 5000), Dataset.range(-3000, 0)]
    long = Dataset.from_tensor_slices(streams).interleave(lambda d: d, 2, 1, calls)
    pairs = itertools.zip_longest(range(5000), range(-3000, 0))
    assert list(long.as_numpy_iterator()) == [x for pair in pairs for x in pair if x is not None]


def test_states_may_grow():
    def append(state, x):
        return tf.concat([state, [x]], 0)

    empty = tf.zeros([0], tf.int64)
    assert plain(Dataset.range(3).reduce(empty, append)) == [0, 1, 2]
    assert values(Dataset.range(3).scan(empty, lambda s, x: (append(s, x), s))) == [[], [0], [0, 1]]


def test_choosing_elements():
    assert values(Dataset.from_tensor_slices(list("abacb")).unique()) == [b"a", b"b", b"c"]
    assert values(Dataset.counter(3, 2).take_while(lambda x: x < 40)) == list(range(3, 40, 2))
    both, choices = [Dataset.range(1), Dataset.range(5, 8)], Dataset.range(2).repeat()
    assert values(Dataset.choose_from_datasets(both, choices)) == [0, 5]
    assert values(Dataset.choose_from_datasets(both, choices, False)) == [0, 5, 6, 7]


@pytest.mark.parametrize("initial", [None, [0.9, 0.1]])
def test_rejection_resampling_nears_its_target(initial):
    skewed = Dataset.range(3000).map(lambda x: tf.cast(x % 10 == 0, tf.int32))
    labels = [pair[0] for pair in values(skewed.rejection_resample(abs, [0.5, 0.5], initial, 1))]
    assert len(labels) > 400
    assert abs(np.mean(labels) - 0.5) < 0.08


def test_cardinality():
    endless, unknown = Dataset.range(2).repeat(), Dataset.range(4).filter(lambda x: x > 1)
    datasets = [endless.batch(2), endless.take(3), unknown.take(1), Dataset.zip(endless, unknown)]
    assert [int(d.cardinality()) for d in datasets] == [INFINITE, 3, UNKNOWN, UNKNOWN]
    stated = unknown.apply(tf.data.experimental.assert_cardinality(3))
    assert len(stated) == 3
    assert values(stated) == [2, 3, tf.errors.FailedPreconditionError]


def test_a_generators_faults_come_at_their_elements():
    def numbers(last):
        yield from (1.5, [2], last)
        raise KeyError("no more")

    dataset = Dataset.from_generator(numbers, tf.int32, (), args=[3])
    assert values(dataset) == [1, tf.errors.InvalidArgumentError, 3, tf.errors.UnknownError]


@pytest.mark.parametrize("calls", [None, 3])
def test_a_vectorised_map_fails_only_where_an_element_does(calls):
    quotients = Dataset.range(100).map(lambda x: 100 // (x - 50), calls)
    expected = [100 // (x - 50) if x != 50 else tf.errors.InvalidArgumentError for x in range(100)]
    assert values(quotients) == expected
    assert len(values(quotients.ignore_errors())) == 99


def test_a_vectorised_map_gives_each_elements_own_result():
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["1", "3"], [7, 8]), 0)

    def features(x, i):
        text = tf.strings.as_string(i % 4)
        return x[i % 4] * 2, tf.one_hot(i % 3, 3), tf.shape(x), table.lookup(text), 5

    x, i = np.random.default_rng(0).random((40, 4, 3), np.float32), np.arange(40)
    dataset = Dataset.from_tensor_slices((x, i)).map(features)
    assert iter(dataset)._cursor.next_chunk().count == 40
    assert values(dataset) == [tuple(map(plain, features(*map(tf.constant, y)))) for y in zip(x, i)]


@pytest.mark.parametrize("last", [b"", b"no record"])
def test_records_parsed_ahead_are_those_parsed_alone(last):
    def record(length):
        example = tf.train.Example()
        example.features.feature["ids"].int64_list.value.extend(range(1, length))
        example.features.feature["words"].bytes_list.value.extend([b"w"] * (length % 3))
        example.features.feature["size"].float_list.value.append(length)
        return example.SerializeToString()

    def parse(serialized):
        features = {
            "ids": tf.io.VarLenFeature(tf.int64),
            "words": tf.io.RaggedFeature(tf.string),
            "size": tf.io.FixedLenFeature([], tf.float32, -1),
        }
        return tf.io.parse_single_example(serialized, features)

    records = [*map(record, range(20)), last]
    alone = Dataset.from_generator(lambda: records, tf.string, ()).map(parse)
    assert values(Dataset.from_tensor_slices(records).map(parse)) == values(alone)
    assert values(alone)[4] == {"ids": [1, 2, 3], "words": [b"w"], "size": 4}


def test_effects_happen_only_when_an_element_is_asked_for():
    calls, scale = tf.Variable(0), tf.Variable(1, dtype=tf.int64)
    iterator = iter(Dataset.range(100).map(lambda x: (calls.assign_add(1), x * scale)[1]).batch(2))
    assert plain(next(iterator)) == [0, 1]
    scale.assign(10)
    assert (plain(next(iterator)), int(calls)) == ([20, 30], 4)


@pytest.mark.parametrize("in_file", [False, True])
def test_a_cache_keeps_only_a_whole_epoch(in_file, tmp_path):
    calls = tf.Variable(0)
    counted = ramps().map(lambda x: (calls.assign_add(1), x)[1])
    dataset = counted.cache(tmp_path / "cache" if in_file else "")
    assert values(dataset.take(1)) == [[0]]
    assert not list(tmp_path.iterdir())
    assert values(dataset.take(4)) == values(dataset) == values(ramps())
    assert int(calls) == 5


def test_a_cache_file_of_other_elements_is_refused(tmp_path):
    values(Dataset.range(3).cache(tmp_path / "cache"))
    assert values(Dataset.from_tensors(1.0).cache(tmp_path / "cache")) == [
        tf.errors.InvalidArgumentError
    ]


def test_saving_and_loading(tmp_path):
    dataset = Dataset.zip({"r": ramps().ragged_batch(2), "p": Pair(ramps(), Dataset.range(2))})
    Dataset.range(5).save(tmp_path, "GZIP", lambda x: x // 3)
    assert values(Dataset.load(tmp_path)) == [0, 3, 1, 4, 2]
    assert values(Dataset.load(tmp_path, reader_func=lambda shards: shards)) == [[0, 1, 2], [3, 4]]
    dataset.save(tmp_path)
    loaded = Dataset.load(tmp_path)
    assert (loaded.element_spec, len(loaded)) == (dataset.element_spec, 2)
    assert values(loaded) == values(dataset)
    [shard] = tmp_path.glob("*.records")
    shard.write_bytes(shard.read_bytes()[:-3])
    assert values(loaded) == [values(dataset)[0], tf.errors.DataLossError]
    (tmp_path / "dataset.json").write_text("{}")
    with pytest.raises(tf.errors.DataLossError, match="damaged"):
        Dataset.load(tmp_path)


def test_listing_files(tmp_path):
    names = [tmp_path / f"{letter}.txt" for letter in "abcd"]
    for name in names:
        name.touch()
    assert values(Dataset.list_files(tmp_path / "*.txt", False)) == list(map(bytes, names))
    assert sorted(values(Dataset.list_files(tmp_path / "*.txt"))) == list(map(bytes, names))
    with pytest.raises(tf.errors.InvalidArgumentError, match="No files matched"):
        Dataset.list_files(tmp_path / "*.csv")


def test_older_spellings():
    older, numbers = tf.data.experimental, Dataset.range(3)
    assert values(numbers.apply(older.map_and_batch(tf.square, 2))) == [[0, 1], [4]]
    assert values(numbers.apply(older.parallel_interleave(Dataset.range, 2))) == [0, 0, 1]
    assert values(numbers.apply(older.enumerate_dataset(5))) == [(5, 0), (6, 1), (7, 2)]
    assert values(older.from_list([[1], [2, 3]])) == [[1], [2, 3]]
    padded = Dataset.from_tensors({"x": 5}).apply(older.pad_to_cardinality(2))
    assert values(padded) == [{"x": 5, "valid": True}, {"x": 0, "valid": False}]


def test_options_merge_along_a_pipeline():
    first, second = tf.data.Options(), tf.data.Options()
    first.deterministic, first.threading.private_threadpool_size = False, 1
    second.threading.private_threadpool_size = 2
    options = Dataset.range(2).with_options(first).map(abs).with_options(second).options()
    assert (options.deterministic, options.threading.private_threadpool_size) == (False, 2)
    with pytest.raises(ValueError, match="cannot be changed"):
        options.deterministic = True
    with pytest.raises(AttributeError, match="determinstic"):
        first.determinstic = True


@pytest.mark.parametrize(
    ("error", "message", "attempt"),
    [
        (ValueError, "same first dimension", lambda d: Dataset.from_tensor_slices(([1], [1, 2]))),
        (ValueError, "scalar", lambda d: d.unbatch()),
        (ValueError, "bool scalar", lambda d: d.filter(lambda x: x)),
        (TypeError, "must return a tf.data.Dataset", lambda d: d.flat_map(abs)),
        (TypeError, "one structure and dtype", lambda d: d.concatenate(Dataset.from_tensors(1.0))),
        (TypeError, "like the initial one", lambda d: d.reduce(0, lambda _, x: x)),
        (TypeError, "infinite", lambda d: len(d.repeat())),
        (tf.errors.InvalidArgumentError, "batch_size", lambda d: d.batch(0)),
        (tf.errors.InvalidArgumentError, "index", lambda d: d.shard(2, 2)),
        (tf.errors.InvalidArgumentError, "more than one", lambda d: d.get_single_element()),
        (tf.errors.InvalidArgumentError, "different shapes", lambda d: list(ramps().batch(2))),
    ],
)
def test_refusals(error, message, attempt):
    with pytest.raises(error, match=message):
        attempt(Dataset.range(3))
