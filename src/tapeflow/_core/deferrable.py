"""Which eager ops may be put off.

Such an op has a lowering and no effects. Once it has run, it cannot fail on other inputs of the
same shapes and dtypes and with the same *parameters*, and its results have the same shapes again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tapeflow._core.dtypes import FLOATS, INDICES, TypeSet, bool, float32, float64

NEVER = 1 << 62


class Terms(NamedTuple):
    """An op joins a batch if an input is pending, or has at least `large` elements."""

    large: int = 1 << 14  # below this, NumPy does light work in the time it takes to put it off
    parameters: int = 0  # a mask of the dtypes whose small inputs are known by their values
    results: int = TypeSet(float32, float64, bool).mask
    is_safe: Callable[..., Any] | None = None  # says, of the inputs, that no index is out of range


def _labels_fit(features: Any, labels: Any) -> Any:
    indices = labels._array
    return indices.size and indices.min() >= 0 and indices.max() < features._dims[-1]


_ARITHMETIC = """
    Abs Add AddN AddV2 BiasAdd Cast Ceil DivNoNan Equal Floor Greater GreaterEqual IsFinite IsInf
    IsNan LeakyRelu LeakyReluGrad Less LessEqual LogicalAnd LogicalNot LogicalOr Maximum Minimum Mul
    MulNoNan Neg NotEqual RealDiv Reciprocal ReciprocalGrad Relu Relu6 Relu6Grad ReluGrad Rint Round
    Rsqrt RsqrtGrad SelectV2 SigmoidGrad Sign Softsign Sqrt SqrtGrad Square SquaredDifference Sub
    TanhGrad EluGrad SeluGrad OnesLike ZerosLike L2Loss
"""
# In float64 these compile to a call of the C library for each element, which NumPy outruns.
_TRANSCENDENTAL = """
    Cos Elu Erf Erfc Exp Expm1 Log Log1p LogSoftmax Selu Sigmoid Sin Softmax Softplus Tanh
    Xdivy Xlog1py Xlogy
"""
_STRUCTURED = """
    All Any ConcatV2 EuclideanNorm Max Mean Min Pack Pad PadV2 Prod StridedSliceGrad Sum Tile
"""
_HEAVY = """
    AvgPool AvgPool3D AvgPool3DGrad AvgPoolGrad BatchMatMulV2 Conv2D Conv2DBackpropFilter
    Conv2DBackpropInput Conv3D Conv3DBackpropFilterV2 Conv3DBackpropInputV2 DepthwiseConv2dNative
    DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput Einsum MatMul MaxPool
    MaxPool3D MaxPool3DGrad MaxPoolGrad
"""
# NumPy does these for nothing.
_VIEWS = """
    BroadcastTo EnsureShape ExpandDims Identity Reshape ReverseV2 Slice Split SplitV Squeeze
    StopGradient StridedSlice Transpose Unpack
"""

_TABLE: Sequence[tuple[str, Terms]] = (
    (_ARITHMETIC, Terms()),
    (_TRANSCENDENTAL, Terms(results=float32._bit)),
    (_STRUCTURED, Terms(parameters=INDICES.mask)),
    (_HEAVY, Terms(large=1 << 11, parameters=INDICES.mask)),
    (_VIEWS, Terms(large=NEVER, parameters=INDICES.mask)),
    ("Pow", Terms(parameters=FLOATS.mask)),  # an exponent such as 2 needs no call of `pow`
    ("SparseSoftmaxCrossEntropyWithLogits", Terms(results=float32._bit, is_safe=_labels_fit)),
)
DEFERRABLE = {name: terms for names, terms in _TABLE for name in names.split()}
