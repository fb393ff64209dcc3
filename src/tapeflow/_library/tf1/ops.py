"""The functions of TensorFlow 1 that are more than another spelling of a later one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.catalog import find_op
from tapeflow._core.conversion import as_tensor, convert_to_tensor
from tapeflow._core.fast_paths import matched
from tapeflow._core.state import named_graph
from tapeflow._core.tensor import Tensor
from tapeflow._library import dropout as dropouts
from tapeflow._ops import casting, masking, reshaping, sizes
from tapeflow._ops.indexed_slices import IndexedSlices


def _run(op: str, *inputs: Any, **attrs: Any) -> Any:
    return find_op(op)(*inputs, **attrs)  # type: ignore[misc]


def _cast_to(dtype: dtypes.DType, default: str) -> Callable[..., Tensor]:
    def cast(x: Any, name: str = default) -> Tensor:
        return casting.cast(x, dtype)

    return cast


to_float, to_double = _cast_to(dtypes.float32, "ToFloat"), _cast_to(dtypes.float64, "ToDouble")
to_int32, to_int64 = _cast_to(dtypes.int32, "ToInt32"), _cast_to(dtypes.int64, "ToInt64")


def div(x: Any, y: Any, name: str = "div") -> Tensor:
    """Divides as Python 2 did, which rounds integers down."""
    x, y = matched("div", x, y)
    return x // y if x.dtype.is_integer else x / y


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """As `tf.where`, but nothing broadcasts, and a vector of conditions chooses whole rows."""
    if x is None or y is None:
        return masking.where(condition, x, y)
    return _run("Select", condition, x, y)


def dropout(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: Any = None,
    name: str | None = None,
    rate: Any = None,
) -> Tensor:
    if (keep_prob is None) == (rate is None):
        raise ValueError("dropout takes `rate` or `keep_prob`, and not both.")
    return dropouts.dropout(x, 1 - keep_prob if rate is None else rate, noise_shape, seed)


def xw_plus_b(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    return _run("BiasAdd", as_tensor(x) @ weights, biases)


def relu_layer(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    return _run("Relu", xw_plus_b(x, weights, biases))


def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
    exponential_avg_factor: float = 1.0,
) -> tuple[Tensor, ...]:
    """Returns the normalised `x`, with the running mean and variance."""
    if (mean is None or variance is None) and (not is_training or exponential_avg_factor != 1):
        raise ValueError("fused_batch_norm needs `mean` and `variance`, unless it replaces them.")
    moments: Any = ([] if moment is None else moment for moment in (mean, variance))
    attrs = {"data_format": data_format, "exponential_avg_factor": exponential_avg_factor}
    attrs.update(epsilon=epsilon, is_training=is_training)
    return tuple(_run("FusedBatchNormV3", x, scale, offset, *moments, **attrs)[:3])


def sparse_to_dense(
    sparse_indices: Any,
    output_shape: Any,
    sparse_values: Any,
    default_value: Any = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    values = as_tensor(sparse_values)
    inputs = sparse_indices, output_shape, values, convert_to_tensor(default_value, values.dtype)
    return _run("SparseToDense", *inputs, validate_indices=validate_indices)


def string_split(
    source: Any, sep: Any = None, skip_empty: bool = True, delimiter: Any = None, name: Any = None
) -> Any:
    """Splits a vector of strings at any of the characters in `sep`, into a sparse tensor."""
    from tapeflow._library.sparse.tensor import SparseTensor

    sep = next(choice for choice in (sep, delimiter, " ") if choice is not None)
    return SparseTensor(*_run("StringSplit", source, sep, skip_empty=skip_empty))


def split(
    input: Any,
    sep: Any = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    name: Any = None,
) -> Any:
    from tapeflow._library import text

    if result_type not in ("SparseTensor", "RaggedTensor"):
        raise ValueError(
            f"`result_type` must be SparseTensor or RaggedTensor, not {result_type!r}."
        )
    rows: Any = text.split([input] if as_tensor(input).ndim == 0 else input, sep, maxsplit)
    return rows.to_sparse() if result_type == "SparseTensor" else rows


class ResizeMethod:
    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = range(4)


def _resizer(op: str) -> Callable[..., Tensor]:
    def _resize(
        images: Any,
        size: Any,
        align_corners: bool = False,
        name: str | None = None,
        half_pixel_centers: bool = False,
    ) -> Tensor:
        centers = {"half_pixel_centers": True} if half_pixel_centers else {}
        return _run(op, images, size, align_corners=align_corners, **centers)

    return _resize


_RESIZERS = [_resizer(f"Resize{x}") for x in ("Bilinear", "NearestNeighbor", "Bicubic", "Area")]
resize_bilinear, resize_nearest_neighbor, resize_bicubic, resize_area = _RESIZERS
_METHODS = {"bilinear": 0, "nearest": 1, "bicubic": 2, "area": 3}


def resize(
    images: Any,
    size: Any,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resizes an image or a batch, sampling at the pixels' corners rather than their centres."""
    images, size = as_tensor(images), convert_to_tensor(size, dtypes.int32)
    if images.ndim not in (3, 4):
        raise ValueError(f"resize: `images` must have rank 3 or 4, but has shape {images.shape}.")
    if (index := _METHODS.get(method, method)) not in range(len(_RESIZERS)):
        raise ValueError(f"resize: there is no method {method!r}.")
    if preserve_aspect_ratio:
        old = casting.cast(sizes.shape(images)[-3:-1], dtypes.float32)
        scale = _run("Min", casting.cast(size, dtypes.float32) / old, 0)
        size = casting.cast(_run("Round", scale * old), dtypes.int32)
    if size._value is not None and tuple(size._value) == tuple(images.shape[-3:-1]):
        return images
    if images.ndim == 4:
        return _RESIZERS[index](images, size, align_corners)
    return _RESIZERS[index](reshaping.expand_dims(images, 0), size, align_corners)[0]


def _updater(method: str) -> Callable[..., Any]:
    def update(ref: Any, value: Any, use_locking: Any = None, name: str | None = None) -> Any:
        return getattr(_variable(ref), method)(value)

    return update


def _scatterer(method: str) -> Callable[..., Any]:
    def scatter(
        ref: Any, indices: Any, updates: Any, use_locking: Any = None, name: Any = None
    ) -> Any:
        slices = IndexedSlices(convert_to_tensor(updates, ref.dtype), as_tensor(indices))
        return getattr(_variable(ref), method)(slices)

    return scatter


def assign(
    ref: Any, value: Any, validate_shape: Any = None, use_locking: Any = None, name: Any = None
) -> Any:
    """Assigns to a variable, whose own shape decides what fits."""
    return _variable(ref).assign(value)


assign_add, assign_sub = map(_updater, ("assign_add", "assign_sub"))
scatter_update, scatter_add, scatter_sub = (
    _scatterer(f"scatter_{x}") for x in ("update", "add", "sub")
)


def _variable(ref: Any) -> Any:
    """Takes a variable, or the tensor that stands for it in an imported graph."""
    if not isinstance(ref, Tensor):
        return ref
    graph = named_graph()
    for variable in graph.get_collection("variables") if graph else ():
        if variable.handle is ref:
            return variable
    raise TypeError(f"Only a variable can be assigned, and {ref!r} is not one.")


def py_func(func: Any, inp: Any, Tout: Any, stateful: bool = True, name: str | None = None) -> Any:
    from tapeflow._function.callbacks import numpy_function

    return numpy_function(func, inp, Tout, stateful)


def Print(
    input_: Any, data: Any, message: Any = None, *, summarize: Any = None, name: Any = None
) -> Tensor:
    """Returns `input_`, having printed the message and `data`."""
    from tapeflow._ops import printing

    printing.print(message or "", *data, summarize=summarize or 3, sep="")
    return reshaping.identity(input_)
