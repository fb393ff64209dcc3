"""Exports: `tf.experimental.numpy` and `tf.test.TestCase`."""

from tapeflow._api.export import Export

_NUMPY, _HOME = "experimental.numpy", "_library.numpy_api"

_NAMES = {
    "algebra": """
        cross dot einsum inner kron matmul outer tensordot vdot
    """,
    "constants": """
        bool_ complex128 complex64 complex_=complex128 e float16 float32 float64 float_=float64
        iinfo inexact inf int16 int32 int64 int8 int_=int64 issubdtype newaxis object_ pi string_
        uint16 uint32 uint64 uint8 unicode_
    """,
    "elementwise": """
        abs=absolute absolute add angle arccos arccosh arcsin arcsinh arctan arctan2 arctanh around
        bitwise_and bitwise_not bitwise_or bitwise_xor cbrt ceil clip conj=conjugate conjugate cos
        cosh deg2rad divide=true_divide divmod equal exp exp2 expm1 fabs fix
        float_power=power floor floor_divide gcd greater greater_equal heaviside hypot imag isclose
        iscomplex iscomplexobj isfinite isinf isnan isneginf isposinf isreal isrealobj lcm less
        less_equal log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or
        logical_xor maximum minimum mod multiply negative nextafter not_equal polyval positive power
        rad2deg real reciprocal remainder=mod round=around sign signbit sin sinc sinh sqrt square
        subtract tan tanh true_divide
    """,
    "layout": """
        append atleast_1d atleast_2d atleast_3d broadcast_arrays broadcast_to concatenate dsplit
        dstack expand_dims flatten flip fliplr flipud hsplit hstack isscalar moveaxis ndim pad ravel
        repeat reshape roll rot90 shape size split squeeze stack swapaxes tile transpose vsplit
        vstack
    """,
    "making": """
        arange array ascontiguousarray copy diag diag_indices diagflat empty=zeros
        empty_like=zeros_like eye full full_like geomspace identity ix_ linspace logspace meshgrid
        ones ones_like tri tril triu vander zeros zeros_like
    """,
    "selection": """
        argsort compress diagonal nonzero select sort take take_along_axis where
    """,
    "summaries": """
        all allclose amax amin any argmax argmin array_equal average count_nonzero cumprod cumsum
        diff max mean min nanmean nanprod nansum prod ptp std sum trace var
    """,
    "promotion": "asanyarray=asarray asarray finfo promote_types result_type",
    "behavior": "experimental_enable_numpy_behavior=enable_numpy_behavior",
}

EXPORTS = [
    Export("_compat.testing", into=("test", "python.platform.test"), names="TestCase main"),
    *(Export(f"{_HOME}.{file}", into=(_NUMPY,), names=names) for file, names in _NAMES.items()),
    Export("_core.tensor", into=(_NUMPY,), names="ndarray=Tensor"),
    Export(
        f"{_HOME}.sampling",
        into=(f"{_NUMPY}.random",),
        names="poisson rand randint randn random seed standard_normal uniform",
    ),
    Export(
        f"{_HOME}.behavior",
        into=("python.ops.numpy_ops.np_config",),
        names="enable_numpy_behavior",
    ),
]
