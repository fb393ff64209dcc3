"""Sparse tensors: what the op table does not show."""

import numpy as np
import pytest

import tapeflow as tf

Invalid = tf.errors.InvalidArgumentError
MATRIX = [[0, 1, 2], [0, 0, 0], [3, 0, 0]]


def dense(x):
    return tf.sparse.to_dense(x).numpy().tolist()


@pytest.mark.parametrize(
    ("indices", "fault"),
    [([[1], [0]], "out of order"), ([[1], [1]], "repeated"), ([[0], [-1]], "out of bounds")],
)
def test_bad_indices_are_refused(indices, fault):
    with pytest.raises(Invalid, match=fault):
        tf.sparse.to_dense(tf.SparseTensor(indices, [1, 2], [2]))


def test_entries_move():
    x = tf.sparse.from_dense(MATRIX)
    assert dense(tf.sparse.retain(x, [False, True, False])) == [[0, 0, 2], [0] * 3, [0] * 3]
    assert dense(tf.sparse.expand_dims(x, 1)) == [[row] for row in MATRIX]
    assert dense(tf.negative(tf.cast(x, tf.float32))) == (-np.array(MATRIX)).tolist()
    assert dense(tf.sparse.map_values(tf.add, x, x)) == dense(x * 2)
    assert tf.sparse.reset_shape(tf.sparse.slice(x, [0, 0], [2, 3])).shape == [1, 3]
    assert tf.where(tf.sparse.to_indicator(x, 4)).numpy().tolist() == [[0, 1], [0, 2], [2, 3]]
    assert dense(tf.sparse.bincount(x, axis=-1)) == [[0, 1, 1, 0], [0] * 4, [0, 0, 0, 1]]
    assert dense(tf.map_fn(lambda row: row * 1, x)) == MATRIX
    assert dense(x._type_spec._unbatch()._stack(x._type_spec._unstack(x))) == MATRIX


def test_a_shape_too_large_to_number_still_sorts():
    far = 2**40
    x = tf.SparseTensor([[far, 0], [1, far], [1, 2]], [1, 2, 3], [far + 1] * 2)
    assert tf.sparse.reorder(x).values.numpy().tolist() == [3, 2, 1]


def test_a_signature_hides_the_dense_shape():
    shapes = []

    @tf.function(input_signature=[tf.SparseTensorSpec([None, None], tf.int32)])
    def densify(x):
        shapes.append(x.shape)
        return tf.sparse.to_dense(x)

    for matrix in (MATRIX, [[5]]):
        assert densify(tf.sparse.from_dense(matrix)).numpy().tolist() == matrix
    assert shapes == [tf.TensorShape([None, None])]


def test_a_loop_changes_the_shape_only_if_told():
    @tf.function
    def doubled(x, shape):
        def step(count, x):
            return count + 1, tf.sparse.concat(0, [x, x])

        return tf.while_loop(lambda count, _: count < 2, step, (0, x), ([], shape))[1]

    x = tf.sparse.from_dense(MATRIX)
    assert dense(doubled(x, tf.TensorShape([None, 3]))) == MATRIX * 4
    with pytest.raises(ValueError, match="shape_invariants"):
        doubled(x, x.shape)


def test_embeddings_of_bags():
    table = tf.Variable([[1.0], [2.0], [4.0]])
    ids, weights = tf.ragged.constant([[0, 2], [], [-1, 1], []]), [1.0, 3.0, 1.0, 2.0]
    with tf.GradientTape() as tape:
        found = tf.nn.safe_embedding_lookup_sparse(table, ids.to_sparse(), ids.with_values(weights))
    assert found.numpy().tolist() == [[3.25], [0], [2], [0]]
    grad = tape.gradient(found, table)
    assert isinstance(grad, tf.IndexedSlices)
    assert tf.convert_to_tensor(grad).numpy().tolist() == [[0.25], [1], [0.75]]
    summed = tf.nn.embedding_lookup_sparse(table, abs(ids), None, "sum")
    assert summed.numpy().tolist() == [[5], [0], [4]]
