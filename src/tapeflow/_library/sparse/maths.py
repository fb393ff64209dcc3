"""The functions of `tf.sparse` that compute."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapeflow._core import dtypes, nest
from tapeflow._core.conversion import as_tensor, convert_to_tensor
from tapeflow._core.op import Op
from tapeflow._core.static import known_ints
from tapeflow._core.tensor import Tensor
from tapeflow._library.ragged.partition import require
from tapeflow._library.sparse.tensor import SparseTensor, as_sparse, shaped
from tapeflow._ops import (
    band,
    casting,
    creation,
    gathering,
    reductions,
    reshaping,
    sizes,
    sparse_maths,
    sparse_reductions,
)


def scaled(x: SparseTensor, factor: Any) -> SparseTensor:
    return x.with_values(sparse_maths.times_op(*x._parts, convert_to_tensor(factor, x.dtype)))


def divided(x: SparseTensor, divisor: Any) -> SparseTensor:
    divisor = convert_to_tensor(divisor, x.dtype)
    if x.dtype.is_integer:
        dtype = dtypes.float32 if x.dtype.size < 4 else dtypes.float64
        x, divisor = casting.cast(x, dtype), casting.cast(divisor, dtype)
    return x.with_values(sparse_maths.over_op(*x._parts, divisor))


def add(a: Any, b: Any, threshold: Any = 0) -> Any:
    """Returns a + b, which is sparse if both are. Sums below `threshold` are then dropped."""
    if not isinstance(a, SparseTensor):
        a, b = as_sparse("add", b), a
    if not isinstance(b, SparseTensor):
        return sparse_maths.dense_add_op(*a._parts, b)
    threshold = convert_to_tensor(threshold, a.dtype.real_dtype)
    indices, values, _ = sparse_maths.add_op(*a._parts, *b._parts, threshold)
    return shaped(SparseTensor(indices, values, a.dense_shape), a.shape.merge_with(b.shape))


def _extreme(choose: Op, a: Any, b: Any) -> SparseTensor:
    indices, values = choose(*as_sparse(choose.name, a)._parts, *as_sparse(choose.name, b)._parts)
    return shaped(SparseTensor(indices, values, a.dense_shape), a.shape)


def maximum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    """Returns the larger element wherever either tensor has an entry. A missing one is zero."""
    return _extreme(sparse_maths.maximum_op, sp_a, sp_b)


def minimum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    """Returns the smaller element wherever either tensor has an entry. A missing one is zero."""
    return _extreme(sparse_maths.minimum_op, sp_a, sp_b)


def _reduced(reduce: Op, sp_input: Any, axis: Any, keepdims: Any) -> Any:
    x = as_sparse(reduce.name, sp_input)
    axes = creation.range(sizes.size(x.dense_shape)) if axis is None else axis
    axes = casting.cast(as_tensor(axes, dtypes.int32), dtypes.int32)
    found = reduce(*x._parts, axes, keep_dims=bool(keepdims))
    result = found if isinstance(found, Tensor) else SparseTensor(*found)
    known = sparse_reductions.reduced_dims(reduce.name, x.shape._dims, known_ints(axes), keepdims)
    result.set_shape(known)
    return result


def reduce_sum(
    sp_input: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """Returns the sum of the entries along `axis`: one axis, a list, or by default all."""
    reduce = sparse_reductions.sparse_sum_op if output_is_sparse else sparse_reductions.sum_op
    return _reduced(reduce, sp_input, axis, keepdims)


def reduce_max(
    sp_input: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """Returns the largest entry along `axis`, not counting missing ones, and 0 if there is none."""
    reduce = sparse_reductions.sparse_max_op if output_is_sparse else sparse_reductions.max_op
    return _reduced(reduce, sp_input, axis, keepdims)


def softmax(sp_input: Any, name: str | None = None) -> SparseTensor:
    """Returns the softmax of the entries along the last axis, not counting missing ones."""
    x = as_sparse("softmax", sp_input)
    return x.with_values(sparse_reductions.softmax_op(*x._parts))


def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    """Returns the dense product of two matrices, of which either one is sparse."""
    if isinstance(b, SparseTensor) and not isinstance(sp_a, SparseTensor):
        product = sparse_dense_matmul(b, sp_a, not adjoint_b, not adjoint_a)
        return reshaping.transpose(product, conjugate=True)
    a = as_sparse("sparse_dense_matmul", sp_a)
    product = sparse_maths.mat_mul_op(*a._parts, b, adjoint_a=adjoint_a, adjoint_b=adjoint_b)
    product.set_shape([a.shape[int(adjoint_a)], None])
    return product


def sampled_addmm(
    indices: Any,
    values: Any,
    dense_shape: Any,
    mat1: Any,
    mat2: Any,
    beta: Any = 1.0,
    alpha: Any = 1.0,
    output_type: Any = dtypes.float32,
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the parts of `alpha * (mat1 @ mat2) + beta * sparse`, at the sparse entries only.

    `indices` has shape [..., entries, 2], where the batch axes are those of the matrices.
    """
    indices, dense_shape = as_tensor(indices), as_tensor(dense_shape, dtypes.int32)
    values, mat1, mat2 = (convert_to_tensor(x, output_type) for x in (values, mat1, mat2))
    shape = [sizes.shape(mat1, dense_shape.dtype)[-2], sizes.shape(mat2, dense_shape.dtype)[-1]]
    require(dense_shape == shape, "sampled_addmm: `dense_shape` is not that of the product.")
    depth = len(mat1.shape) - 2
    rows = gathering.gather(mat1, indices[..., 0], axis=depth, batch_dims=depth)
    columns = gathering.gather(band.matrix_transpose(mat2), indices[..., 1], None, depth, depth)
    return indices, alpha * reductions.reduce_sum(rows * columns, -1) + beta * values, dense_shape


def map_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> SparseTensor:
    """Calls `op` with the values of its sparse arguments, and gives its result their indices."""
    found = [x for x in nest.flatten((args, kwargs)) if isinstance(x, SparseTensor)]
    if not found:
        raise ValueError("map_values: no argument is a SparseTensor.")
    first, *others = found
    problem = "map_values: the sparse arguments must have the same indices and shape."
    for other in others:
        require(sizes.size(first.values) == sizes.size(other.values), problem)
        require(first.indices == other.indices, problem)
        require(first.dense_shape == other.dense_shape, problem)
    args, kwargs = nest.map_structure(
        lambda x: x.values if isinstance(x, SparseTensor) else x, (args, kwargs)
    )
    return first.with_values(op(*args, **kwargs))


def _segment_function(kind: str, name: str, what: str) -> Callable[..., Tensor]:
    def function(
        data: Any,
        indices: Any,
        segment_ids: Any,
        num_segments: Any = None,
        name: str | None = None,
        sparse_gradient: bool = False,
    ) -> Tensor:
        count = [] if num_segments is None else [num_segments]
        reduce = sparse_reductions.SEGMENT_OPS[kind][len(count)]
        return reduce(data, indices, segment_ids, *count, sparse_gradient=sparse_gradient)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Returns the {what} of the rows at `indices` that share a sorted id."
    return function


segment_sum = _segment_function("Sum", "segment_sum", "sum")
segment_mean = _segment_function("Mean", "segment_mean", "mean")
segment_sqrt_n = _segment_function("SqrtN", "segment_sqrt_n", "sum, over the root of the number,")
