"""Batching rules for the ops that compute: each runs a whole batch in one op, or in a few."""

from __future__ import annotations

import string
from typing import Any

from tapeflow._core.conversion import as_tensor
from tapeflow._core.tensor import Tensor
from tapeflow._function.batches import (
    Batch,
    Call,
    NoRuleError,
    batches,
    moved,
    on_first_input,
    prefixed,
    shifted,
)
from tapeflow._ops import casting, complex_numbers, joining, products, reductions, reshaping


@batches("BatchMatMulV2 MatrixTriangularSolve BandedTriangularSolve")
def broadcasting(call: Call, *inputs: Batch) -> Any:
    """Also serves every elementwise op."""
    wide = [x for x in inputs if x.is_stacked or x.tensor.ndim != 0]
    if len(wide) == 1:
        return call(*(x.tensor for x in inputs))
    rank = max(x.rank for x in wide)
    return call(*(x.aligned(rank) for x in inputs))


batches("""
    Identity StopGradient ZerosLike OnesLike Bitcast CheckNumerics Softmax LogSoftmax TopKV2
    MatrixBandPart MatrixDiagV3 MatrixDiagPartV3 Cholesky MatrixInverse MatrixDeterminant
    LogMatrixDeterminant MatrixSquareRoot Qr Lu FFT FFT2D FFT3D IFFT IFFT2D IFFT3D
    RFFT RFFT2D RFFT3D IRFFT IRFFT2D IRFFT3D MatrixExponential MatrixLogarithm IsotonicRegression
""")(on_first_input)


@batches("MatrixSolve MatrixSetDiagV3 TridiagonalSolve Cross")
def _pair_on_last_axes(call: Call, a: Batch, b: Batch, *settings: Batch) -> Any:
    return call(a.stacked, b.stacked, *(setting.shared for setting in settings))


@batches("Svd SelfAdjointEigV2 Eig")
def _spectrum(call: Call, matrix: Batch) -> Any:
    values, *vectors = call(matrix.stacked)
    if call.attrs.get("compute_uv") or call.attrs.get("compute_v"):
        return [values, *vectors]
    return [values, *map(call.sharing, vectors)]


@batches("AddN")
def _add_n(call: Call, inputs: list[Batch]) -> Tensor:
    return call([x.stacked for x in inputs])


@batches("""
    Sum Mean Prod Max Min All Any EuclideanNorm ArgMax ArgMin Cumsum Cumprod CumulativeLogsumexp
    ExpandDims ReverseV2
""")
def _along_axes(call: Call, x: Batch, axes: Batch) -> Tensor:
    return call(x.stacked, shifted(axes.shared))


@batches("Assert")
def _assert(call: Call, condition: Batch, data: list[Batch]) -> list[Tensor]:
    return call(reductions.reduce_all(condition.tensor), [x.tensor for x in data])


@batches("L2Loss")
def _l2_loss(call: Call, t: Batch) -> Tensor:
    return reductions.reduce_sum(t.tensor * t.tensor, list(range(1, t.rank + 1))) / 2


@batches("BiasAdd")
def _bias_add(call: Call, value: Batch, bias: Batch) -> Tensor:
    after = value.rank - 2 if call.attrs["data_format"] == "NCHW" else 0
    lead = (call.size, *[1] * (value.rank - after - 1)) if bias.is_stacked else ()
    return value.tensor + reshaping.reshape(bias.tensor, (*lead, *bias.dims, *[1] * after))


@batches("MatMul")
def _mat_mul(call: Call, a: Batch, b: Batch) -> Tensor:
    flip_a, flip_b = call.attrs["transpose_a"], call.attrs["transpose_b"]
    # The batched op conjugates what it transposes.
    x = complex_numbers.conj(a.tensor) if flip_a else a.tensor
    y = complex_numbers.conj(b.tensor) if flip_b else b.tensor
    return products.batch_mat_mul_op(x, y, adj_x=flip_a, adj_y=flip_b)


@batches("Einsum")
def _einsum(call: Call, inputs: list[Batch]) -> Tensor:
    equation = call.attrs["equation"]
    terms, arrow, output = equation.partition("->")
    label = next((letter for letter in string.ascii_letters if letter not in equation), None)
    if label is None or not arrow:
        raise NoRuleError
    labelled = [label * x.is_stacked + term for x, term in zip(inputs, terms.split(","))]
    return call([x.tensor for x in inputs], equation=f"{','.join(labelled)}->{label}{output}")


@batches("""
    AvgPool AvgPool3D MaxPool MaxPool3D LRN SpaceToDepth DepthToSpace Multinomial
    ResizeBilinear ResizeNearestNeighbor ResizeNearestNeighborGrad ResizeBicubic ResizeArea
    ScaleAndTranslate ExtractImagePatches
""")
def _on_examples(call: Call, x: Batch, *settings: Batch) -> Any:
    """For ops whose first axis is a batch already, into which ours folds."""
    shared = [setting.shared for setting in settings]
    return _unfolded(call, x, call(x.folded(0), *shared))


@batches("""
    MaxPoolGrad MaxPoolGradGrad MaxPool3DGrad MaxPool3DGradGrad LowerBound UpperBound
    SparseSoftmaxCrossEntropyWithLogits
""")
def _all_on_examples(call: Call, *inputs: Batch) -> Any:
    return _unfolded(call, inputs[0], call(*(x.folded(0) for x in inputs)))


@batches("ResizeBilinearGrad ResizeBicubicGrad ScaleAndTranslateGrad")
def _pair_on_examples(call: Call, a: Batch, b: Batch, *settings: Batch) -> Any:
    shared = [setting.shared for setting in settings]
    return _unfolded(call, a, call(a.folded(0), b.folded(0), *shared))


def _unfolded(call: Call, like: Batch, results: Any) -> Any:
    return call.each(lambda y: call.unfolded(y, 0, like.dims[0]), results)


@batches("MaxPoolWithArgmax")
def _max_pool_with_argmax(call: Call, x: Batch) -> Any:
    if call.attrs["include_batch_in_index"]:
        raise NoRuleError
    return _on_examples(call, x)


@batches("InTopKV2")
def _in_top_k(call: Call, predictions: Batch, targets: Batch, k: Batch) -> Tensor:
    return _unfolded(call, targets, call(predictions.folded(0), targets.folded(0), k.shared))


@batches("AvgPoolGrad AvgPool3DGrad")
def _avg_pool_gradient(call: Call, shape: Batch, grad: Batch) -> Tensor:
    return _unfolded(call, grad, call(_folded_shape(shape, grad.rank, 0), grad.folded(0)))


def _folded_shape(shape: Batch, rank: int, axis: int) -> Tensor:
    """Returns the shape that elements of `shape` have once they are folded along `axis`."""
    dims = joining.unstack(shape.shared, rank)
    dims[axis] *= casting.cast(as_tensor(shape.size), shape.tensor.dtype)
    return joining.stack(dims)


def _group_axes(call: Call) -> tuple[int, int]:
    """Returns the axes of images and of filters along which a convolution's groups lie.

    Elements with filters of their own become groups of one convolution.
    """
    if isinstance(call.size, int) and call.size == 0:
        raise NoRuleError
    layout = call.attrs["data_format"]
    return layout.index("C"), len(layout) - (2 if call.op.name.startswith("Depthwise") else 1)


@batches("Conv2D Conv3D DepthwiseConv2dNative")
def _convolution(call: Call, image: Batch, filters: Batch) -> Tensor:
    if not filters.is_stacked:
        return _on_examples(call, image, filters)
    channels, groups = _group_axes(call)
    return call.unfolded(call(image.folded(channels), filters.folded(groups)), channels, -1)


@batches("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput")
def _convolution_input_gradient(call: Call, shape: Batch, filters: Batch, grad: Batch) -> Tensor:
    if not filters.is_stacked:
        whole = _folded_shape(shape, grad.rank, 0)
        return _unfolded(call, grad, call(whole, filters.shared, grad.folded(0)))
    channels, groups = _group_axes(call)
    whole = _folded_shape(shape, grad.rank, channels)
    return call.unfolded(call(whole, filters.folded(groups), grad.folded(channels)), channels, -1)


@batches("Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter")
def _convolution_filter_gradient(call: Call, image: Batch, shape: Batch, grad: Batch) -> Tensor:
    channels, groups = _group_axes(call)
    whole = _folded_shape(shape, grad.rank, groups)
    return call.unfolded(call(image.folded(channels), whole, grad.folded(channels)), groups, -1)


@batches("SpaceToBatchND BatchToSpaceND")
def _on_first_axes(call: Call, x: Batch, *settings: Batch) -> Tensor:
    shared = [setting.shared for setting in settings]
    return moved(call(moved(x.stacked, 0, x.rank), *shared), x.rank, 0)


@batches("""
    RandomUniform RandomStandardNormal TruncatedNormal RandomUniformInt RandomGamma RandomPoissonV2
""")
def _draw(call: Call, shape: Batch, *settings: Batch) -> Tensor:
    return call(prefixed(call.size, shape.shared), *(setting.shared for setting in settings))
