"""The ops behind ragged and sparse tensors. Each row builds its composite from dense inputs."""

import numpy as np
from op_table import Row, given, normal

import tapeflow as tf

SPLITS = [0, 2, 2, 5]
INDICES = [[0, 1], [0, 2], [2, 0], [3, 2]]
OTHERS = [[0, 1], [1, 1], [3, 0]]
STORED = np.array([[0, 1, 1], [0, 0, 0], [1, 0, 0], [0, 0, 1]], bool)
to_dense = tf.sparse.to_dense


def ragged(values):
    return tf.RaggedTensor.from_row_splits(values, SPLITS)


def padded(values, width=3):
    result = np.zeros((3, width, *values.shape[1:]), values.dtype)
    result[0, :2], result[2, :3] = values[:2], values[2:][:width]
    return result


def sparse(values, indices=INDICES):
    return tf.SparseTensor(indices, values, [4, 3])


def dense(values, indices=INDICES, default=0):
    result = np.full((4, 3), default, values.dtype)
    result[tuple(np.transpose(indices))] = values
    return result


def through_variants(values):
    packed = tf.raw_ops.RaggedTensorToVariant(
        rt_nested_splits=[tf.constant(SPLITS, tf.int64)],
        rt_dense_values=values,
        batched_input=True,
    )
    return tf.raw_ops.RaggedTensorFromVariant(
        encoded_ragged=packed, input_ragged_rank=0, output_ragged_rank=1, Tvalues=values.dtype
    )


def row_softmax(values):
    weights = np.exp(values)
    return weights / [*[weights[:2].sum()] * 2, *weights[2:]]


def sparse_row(name, function, expected, *more, dtype="float64"):
    """A row on one sparse matrix, whose result is compared in dense form."""

    def run(values, *others):
        results = tf.nest.flatten(function(sparse(values), *others))
        return [to_dense(x) if isinstance(x, tf.SparseTensor) else x for x in results]

    inputs = [normal(4, dtype=dtype), *more]
    return Row(f"sparse_{name}", run, lambda x, *others: expected(dense(x), *others), inputs)


def segment_row(name, power, count):
    def expected(x):
        rows = [(x[0] + x[2]) / 2**power, 0 * x[0], x[2], 0 * x[0]]
        return np.stack(rows[: count or 3])

    function = getattr(tf.sparse, f"segment_{name}")
    return Row(
        f"sparse_segment_{name}_{count}",
        lambda x: function(x, [0, 2, 2], [0, 0, 2], count, sparse_gradient=bool(count)),
        expected,
        [normal(3, 2)],
    )


ROWS = [
    Row("ragged_to_tensor", lambda x: ragged(x).to_tensor(), padded, [normal(5, 2)]),
    Row(
        "ragged_cropped",
        lambda x: ragged(x).to_tensor(shape=[None, 2, 1]),
        lambda x: padded(x, 2)[..., :1],
        [normal(5, 2)],
    ),
    Row("ragged_to_sparse", lambda x: to_dense(ragged(x).to_sparse()), padded, [normal(5, 2)]),
    Row(
        "ragged_gather",
        lambda x: tf.gather(ragged(x), [2, 0, 2]).to_tensor(),
        lambda x: padded(x)[[2, 0, 2]],
        [normal(5)],
    ),
    Row(
        "ragged_range",
        lambda limits: tf.ragged.range(1, limits, 2).to_tensor(),
        lambda limits: np.array([[1, 3], [0, 0], [1, 0]]),
        [given([5, 0, 2], "int32")],
        derivatives=0,
    ),
    Row(
        "ragged_variants",
        through_variants,
        lambda x: [np.array(SPLITS), x],
        [normal(5)],
        derivatives=0,
    ),
    Row(
        "bincounts",
        lambda ids: [
            tf.raw_ops.RaggedBincount(splits=SPLITS, values=ids, size=2, weights=ids[:0]),
            tf.math.bincount(ragged(ids), axis=-1, maxlength=2),
        ],
        lambda ids: [np.array([[0, 2], [0, 0], [1, 1]])] * 2,
        [given([1, 1, 0, 7, 1], "int32")],
        derivatives=0,
    ),
    Row(
        "sparse_default",
        lambda x, default: to_dense(sparse(x), default),
        lambda x, default: dense(x, default=default),
        [normal(4), normal()],
    ),
    sparse_row("transpose", tf.sparse.transpose, np.transpose),
    sparse_row("reshape", lambda x: tf.sparse.reshape(x, [-1, 6]), lambda x: x.reshape(-1, 6)),
    sparse_row("slice", lambda x: tf.sparse.slice(x, [0, 1], [3, 5]), lambda x: x[:3, 1:]),
    sparse_row("split", lambda x: tf.sparse.split(x, 3, 0), lambda x: np.array_split(x, 3)),
    sparse_row("concat", lambda x: tf.sparse.concat(1, [x, x * 2]), lambda x: np.c_[x, x * 2]),
    sparse_row(
        "fill_empty_rows",
        lambda x, default: tf.sparse.fill_empty_rows(x, default),
        lambda x, default: [x + dense(default[None], [[1, 0]]), ~STORED.any(1)],
        normal(),
    ),
    sparse_row(
        "pairs",
        lambda x, y: [
            combine(x, sparse(y, OTHERS))
            for combine in (tf.sparse.add, tf.sparse.maximum, tf.sparse.minimum)
        ],
        lambda x, y: [f(x, dense(y, OTHERS)) for f in (np.add, np.maximum, np.minimum)],
        normal(3),
    ),
    sparse_row("dense_add", tf.sparse.add, np.add, normal(4, 3)),
    sparse_row(
        "broadcasts",
        lambda x, y, z: [x * y, x / z, x * z[0]],
        lambda x, y, z: [x * y, x / z, x * z[0]],
        normal(4, 1, dtype="complex128"),
        given([1 + 1j, 2, -1j]),
        dtype="complex128",
    ),
    sparse_row(
        "plus",
        lambda x, y: tf.raw_ops.SparseDenseCwiseAdd(
            sp_indices=x.indices, sp_values=x.values, sp_shape=x.dense_shape, dense=y
        ),
        lambda x, y: (x + y)[STORED],
        normal(3),
    ),
    sparse_row(
        "matmul",
        lambda x, y, z: [
            tf.sparse.sparse_dense_matmul(x, y),
            tf.sparse.sparse_dense_matmul(x, z, adjoint_a=True, adjoint_b=True),
            tf.sparse.sparse_dense_matmul(z, x),
        ],
        lambda x, y, z: [x @ y, x.conj().T @ z.conj().T, z @ x],
        normal(3, 2, dtype="complex128"),
        normal(2, 4, dtype="complex128"),
        dtype="complex128",
    ),
    sparse_row(
        "sums",
        lambda x: [
            tf.sparse.reduce_sum(x),
            tf.sparse.reduce_sum(x, 0),
            tf.sparse.reduce_sum(x, -1, keepdims=True, output_is_sparse=True),
        ],
        lambda x: [x.sum(), x.sum(0), x.sum(1, keepdims=True)],
    ),
    sparse_row(
        "maxima",
        lambda x: [tf.sparse.reduce_max(x, 0, output_is_sparse=flag) for flag in (False, True)],
        lambda x: [x.max(0, where=STORED, initial=-np.inf)] * 2,
    ),
    Row("sparse_softmax", lambda x: tf.sparse.softmax(sparse(x)).values, row_softmax, [normal(4)]),
    *(
        segment_row(name, power, count)
        for name, power in (("sum", 0), ("mean", 1), ("sqrt_n", 0.5))
        for count in (None, 4)
    ),
]
