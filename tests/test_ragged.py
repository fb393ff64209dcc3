"""Ragged tensors against nested Python lists, eagerly and traced with an unknown number of rows."""

import itertools

import numpy as np
import pytest

import tapeflow as tf

Ragged, constant, Invalid = tf.RaggedTensor, tf.ragged.constant, tf.errors.InvalidArgumentError
ROWS = [[1, 2, 3], [], [4, -5], [6]]
DEEP = [[[1, 2], [3]], [], [[4], [], [5, 6, 7]]]


def plain(value):
    if isinstance(value, list):
        return list(map(plain, value))
    return value.to_list() if isinstance(value, Ragged) else value.numpy().tolist()


def both_ways(function, rows):
    x = constant(rows)
    spec = tf.RaggedTensorSpec([None] * x.shape.rank, x.dtype)
    eager, traced = function(x), tf.function(function, input_signature=[spec], autograph=False)(x)
    assert plain(eager) == plain(traced)
    return plain(eager)


def test_factories_agree():
    values = [1, 2, 3, 4, -5, 6]
    made = [
        Ragged.from_row_splits(values, [0, 3, 3, 5, 6]),
        Ragged.from_row_lengths(values, [3, 0, 2, 1]),
        Ragged.from_row_starts(values, [0, 3, 3, 5]),
        Ragged.from_row_limits(values, [3, 3, 5, 6]),
        Ragged.from_value_rowids(values, [0, 0, 0, 2, 2, 3]),
        Ragged.from_tensor(constant(ROWS).to_tensor(9), padding=9),
        Ragged.from_tensor(constant(ROWS).to_tensor(), lengths=[7, -1, 2, 1]),
        Ragged.from_sparse(constant(ROWS).to_sparse()),
    ]
    assert plain(made) == [ROWS] * len(made)
    assert Ragged.from_uniform_row_length(made[0], 2).shape == [2, 2, None]
    assert repr(made[0]) == "<tf.RaggedTensor [[1, 2, 3], [], [4, -5], [6]]>"
    assert [row.tolist() for row in made[0].numpy()] == ROWS


@pytest.mark.parametrize("splits", [[1, 3], [0, 2], [0, 4], [0, 2, 1, 3]])
def test_bad_splits_are_refused(splits):
    def make(splits):
        return Ragged.from_row_splits([1, 2, 3], splits)

    unchecked = Ragged.from_row_splits([1, 2, 3], splits, validate=False)
    for attempt in (make, tf.function(make), lambda _: unchecked.to_tensor()):
        with pytest.raises(Invalid, match=r"row[_ ]splits"):
            attempt(tf.constant(splits))


def test_slices_are_those_of_lists():
    x, ends = constant(ROWS), (None, -5, -1, 0, 2)
    for key in itertools.starmap(slice, itertools.product(ends, ends, (None, 2, -1, -2))):
        assert x[key].to_list() == ROWS[key]
        assert x[:, key].to_list() == [row[key] for row in ROWS]


COLUMN = [[1], [2], [3], [4]]
CASES = {
    "index": (lambda x: [x[-2], x[0, 1], x[1:, :1]], ROWS, [[4, -5], 2, [[], [4], [6]]]),
    "column": (lambda x: tf.constant(COLUMN) * x, ROWS, [[1, 2, 3], [], [12, -15], [24]]),
    "one_row": (lambda x: x[2:3] + COLUMN[:2], ROWS, [[5, -4], [6, -3]]),
    "where": (lambda x: tf.where(x > 2, tf.square(x), 0), ROWS, [[0, 0, 9], [], [16, 0], [36]]),
    "sum_0": (lambda x: tf.reduce_sum(x, 0), DEEP, [[5, 2], [3], [5, 6, 7]]),
    "sum_1": (lambda x: tf.reduce_sum(x, 1), DEEP, [[4, 2], [], [9, 6, 7]]),
    "mean": (lambda x: tf.reduce_mean(x[::2], 1), ROWS, [2, -0.5]),
    "any": (lambda x: tf.reduce_any(x > 4, 1), ROWS, [False, False, False, True]),
    "cumsum": (lambda x: tf.cumsum(x, 1), ROWS, [[1, 3, 6], [], [4, -1], [6]]),
    "concat": (lambda x: tf.concat([x, COLUMN], 1), ROWS, [a + b for a, b in zip(ROWS, COLUMN)]),
    "stack": (lambda x: tf.stack([x, x], 1), ROWS, [[row, row] for row in ROWS]),
    "tile": (lambda x: tf.tile(x, [2, 2]), ROWS, [row * 2 for row in ROWS] * 2),
    "gather": (lambda x: tf.gather(x, [[2], [0]]), DEEP, [[DEEP[2]], [DEEP[0]]]),
    "batch": (lambda x: tf.gather(x, x * 0, batch_dims=1), ROWS, [[1, 1, 1], [], [4, 4], [6]]),
    "gather_nd": (lambda x: tf.gather_nd(x, [[2, 2], [0, 1]]), DEEP, [[5, 6, 7], [3]]),
    "mask": (lambda x: tf.ragged.boolean_mask(x, x > 2), ROWS, [[3], [], [4], [6]]),
    "flat_mask": (lambda x: tf.boolean_mask(x, x > 2), ROWS, [3, 4, 6]),
    "merge": (lambda x: x.merge_dims(1, 2), DEEP, [[1, 2, 3], [], [4, 5, 6, 7]]),
    "bounds": (lambda x: [x.bounding_shape(), tf.size(x), tf.shape(x)[0]], DEEP, [[3] * 3, 7, 3]),
    "fill": (lambda x: tf.fill(tf.shape(x), 7), ROWS, [[7] * len(row) for row in ROWS]),
    "map": (lambda x: tf.map_fn(lambda row: row[::-1], x), DEEP, [row[::-1] for row in DEEP]),
    "map_nothing": (lambda x: tf.map_fn(lambda row: row, x[:0]), ROWS, []),
}


@pytest.mark.parametrize(("function", "rows", "expected"), CASES.values(), ids=CASES)
def test_ordinary_functions(function, rows, expected):
    assert both_ways(function, rows) == expected


def test_mistakes_are_named():
    x = constant(ROWS)
    with pytest.raises(Invalid, match="do not broadcast"):
        x + x[::-1]
    assert (x == x[::-1]) is False
    with pytest.raises(Invalid, match="outside its row"):
        tf.gather_nd(x, [[1, 0]])
    with pytest.raises(ValueError, match="inner ragged dimension"):
        x[:, 0]
    with pytest.raises(ValueError, match="to_tensor"):
        tf.transpose(x)
    with pytest.raises(ValueError, match="equally deep"):
        constant([[1], 2])


def test_a_tape_watches_a_ragged_tensor():
    x = constant([[1.0, 2.0], [], [3.0]])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.function(lambda x: tf.reduce_sum(x * x, 1))(x)
    assert tape.gradient(y, x).to_list() == [[2, 4], [], [6]]
    np.testing.assert_allclose(tf.reduce_sum(tf.nn.softmax(x * 100), 1), [1, 0, 1])


def test_one_trace_serves_any_number_of_values():
    free = tf.function(lambda x: x + 1)
    fixed = tf.function(lambda x: x + 1, input_signature=[tf.RaggedTensorSpec([None] * 2, "int32")])
    for rows in ([[1], [2]], [[1, 2, 3], []]):
        free(constant(rows))
        fixed(constant(rows))
    assert fixed.get_concrete_function()(constant([[1]])).to_list() == [[2]]
    assert free.experimental_get_tracing_count() == fixed.experimental_get_tracing_count() == 1


def test_loops_carry_and_run_over_ragged_tensors():
    @tf.function
    def grow(x):
        taller = x
        for row in x:
            tf.autograph.experimental.set_loop_options(shape_invariants=[(taller, [None, None])])
            x, taller = tf.concat([x, x[:, :1]], 1), tf.concat([taller, row[None]], 0)
        return [x, taller]

    assert plain(grow(constant([[1], []]))) == [[[1, 1, 1], []], [[1], [], [1], []]]


def test_batches_of_a_spec():
    x = constant(DEEP)
    rows = x._type_spec._unstack(x)
    assert x._type_spec._unbatch()._stack(rows).to_list() == DEEP
