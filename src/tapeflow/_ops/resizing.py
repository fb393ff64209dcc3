"""Ops that resize a batch of images, [batch, height, width, channels]."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapeflow._core import errors
from tapeflow._core.dtypes import (
    FLOATS,
    REALS,
    DType,
    TypeSet,
    float32,
    float64,
    int8,
    int32,
    uint8,
    uint32,
    uint64,
)
from tapeflow._core.op import NoLoweringError, Op, op
from tapeflow._core.static import fixed_ints, fixed_shape, fixed_value, known_sizes
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import arithmetic, casting, creation, einsum, resampling, sizes
from tapeflow._ops.resampling import Taps

PIXELS = REALS - TypeSet(uint32, uint64)

# glibc hands freed memory back to the system beyond twice the largest block freed so far. Freeing
# this one, untouched, spares each resize the page faults that would otherwise triple its time.
np.empty(2**24, np.uint8)


def checked_dims(op_name: str, name: str, tensor: Tensor, *wanted: int | None) -> tuple[Any, ...]:
    """Returns an input's sizes, which must fit `wanted`."""
    if tensor._dims is None:
        return wanted
    if not tensor.shape.is_compatible_with(wanted):
        raise errors.invalid(
            f"{op_name}: `{name}` must have shape {list(wanted)}, but has shape {tensor.shape}."
        )
    return tensor._dims


def image_dims(op_name: str, name: str, images: Tensor) -> tuple[Any, ...]:
    """Returns the four sizes of a batch of images, each of which must have pixels."""
    dims = checked_dims(op_name, name, images, None, None, None, None)
    if 0 in dims[1:]:
        raise errors.invalid(f"{op_name}: `{name}` has shape {images.shape}, and so no pixels.")
    return dims


def known_extent(op_name: str, name: str, size: Tensor) -> tuple[int | None, ...]:
    """Returns what is known of an input that holds a height and a width."""
    checked_dims(op_name, name, size, 2)
    extent = known_sizes(op_name, name, size) or (None, None)
    if any(length is not None and length < 1 for length in extent):
        raise errors.invalid(f"{op_name}: `{name}` must be positive, but is {list(extent)}.")
    return extent


def _resized_dims(
    op_name: str,
    images: Tensor,
    size: Tensor,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Dims:
    if align_corners and half_pixel_centers:
        raise errors.invalid(f"{op_name}: give `align_corners` or `half_pixel_centers`, not both.")
    batch, _, _, channels = image_dims(op_name, "images", images)
    return batch, *known_extent(op_name, "size", size), channels


def _original_dims(op_name: str, grads: Tensor, original_image: Tensor) -> Dims:
    batch, _, _, channels = dims = image_dims(op_name, "original_image", original_image)
    checked_dims(op_name, "grads", grads, batch, None, None, channels)
    return dims


def _plan(
    sampler: Callable[..., Taps], shape: Sequence[int], size: Sequence[int], **attrs: Any
) -> list[Taps]:
    """Returns the taps along the height and the width."""
    return [sampler(own, new, **attrs) for own, new in zip(shape[1:3], size)]


def _reversed(plan: list[Taps]) -> list[Taps]:
    return [taps.transposed() for taps in plan]


def _steps(plan: list[Taps]) -> list[tuple[int, Taps]]:
    """Orders the axes so that the width, which is the slower, meets as few rows as it can."""
    steps = list(enumerate(plan, 1))
    return steps if len(plan[0].indices) < plan[0].size else steps[::-1]


def _resample(images: Array, plan: list[Taps]) -> Array:
    for axis, taps in _steps(plan):
        images = taps.apply(images, axis)
    return images


def _lowered(images: Tensor, plan: list[Taps]) -> Tensor:
    for axis, taps in _steps(plan):
        images = taps.lowered(images, axis)
    return images


def _interpolation(name: str, sampler: Callable[..., Taps], gradient_types: TypeSet) -> Op:
    """Defines a resizing op and its gradient op, which are each other's transposes."""

    @op(f"{name}(images: T, size: int32) -> resized_images: float32", T=PIXELS, check_eagerly=True)
    def forward(
        images: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
    ) -> Array:
        grid = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
        plan = _plan(sampler, images.shape, size.tolist(), **grid)
        if sampler is resampling.linear:
            return _blend(images, *plan)
        return _resample(images.astype(np.float32, copy=False), plan)

    @op(
        f"{name}Grad(grads: float32, original_image: T) -> output: T",
        T=gradient_types,
        check_eagerly=True,
    )
    def backward(
        grads: Array,
        original_image: Array,
        *,
        align_corners: bool = False,
        half_pixel_centers: bool = False,
    ) -> Array:
        grid = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
        plan = _plan(sampler, original_image.shape, grads.shape[1:3], **grid)
        return _resample(grads, _reversed(plan))

    forward.shape(lambda images, size, **attrs: _resized_dims(name, images, size, **attrs))
    backward.shape(lambda grads, original, **_: _original_dims(backward.name, grads, original))

    @forward.gradient("images")
    def forward_gradient(grad: Tensor, images: Tensor, attrs: Any) -> Tensor | None:
        if not images.dtype.is_floating:
            return None
        original = images if images.dtype in gradient_types else casting.cast(images, float32)
        return casting.cast(backward(grad, original, **attrs), images.dtype)

    @backward.gradient("grads")
    def backward_gradient(grad: Tensor, grads_shape: sizes.Sizes, attrs: Any) -> Tensor:
        return forward(grad, grads_shape[1:3], **attrs)

    @forward.lowering
    def forward_lowering(images: Tensor, size: Tensor, **attrs: Any) -> Tensor:
        plan = _plan(sampler, fixed_shape(images), fixed_ints(size), **attrs)
        resample = _lowered_blend if sampler is resampling.linear else _lowered
        return resample(casting.cast(images, float32), plan)

    @backward.lowering
    def backward_lowering(grads: Tensor, original_image: Tensor, **attrs: Any) -> Tensor:
        plan = _plan(sampler, fixed_shape(original_image), fixed_shape(grads)[1:3], **attrs)
        return casting.cast(_lowered(grads, _reversed(plan)), original_image.dtype)

    return forward


def _blend(images: Array, rows: Taps, columns: Taps) -> Array:
    """Interpolates along the width and then the height, which rounds as TensorFlow does."""
    batch, height, width, channels = images.shape
    pairs = rows.indices
    if pairs.size < height:
        images, pairs = images.take(pairs.ravel(), 1), np.arange(pairs.size).reshape(-1, 2)
    # NumPy gathers single elements faster than runs of three, so a line's channels are unrolled.
    lines = images.reshape(*images.shape[:2], width * channels)
    elements = (columns.indices.T[..., None] * channels + np.arange(channels)).reshape(2, -1)
    lines = _between(lines, elements, columns.weights[:, 1].repeat(channels), 2)
    lines = _between(lines, pairs.T, rows.weights[:, 1:], 1)
    return lines.reshape(batch, len(pairs), len(columns.indices), channels)


def _between(lines: Array, ends: Array, fractions: Array, axis: int) -> Array:
    """Works out `a + (b - a) * t`, so that flat areas survive a cast back to integers."""
    # The indices are in range, and wrapping is quicker than checking them.
    start, result = (lines.take(end, axis, mode="wrap") for end in ends)
    start, result = start.astype(np.float32, copy=False), result.astype(np.float32, copy=False)
    result -= start
    result *= fractions
    result += start
    return result


def _lowered_blend(images: Tensor, plan: list[Taps]) -> Tensor:
    for axis, taps in ((2, plan[1]), (1, plan[0])):
        start, end = (resampling.picked(images, indices, axis) for indices in taps.indices.T)
        images = start + (end - start) * resampling.along(taps.weights[:, 1], axis)
    return images


bilinear_op = _interpolation("ResizeBilinear", resampling.linear, FLOATS)
bicubic_op = _interpolation("ResizeBicubic", resampling.cubic, TypeSet(float32, float64))


@op(
    "ResizeNearestNeighbor(images: T, size: int32) -> resized_images: T",
    T=PIXELS,
    check_eagerly=True,
)
def nearest_op(
    images: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    grid = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
    for axis, taps in _steps(_plan(resampling.nearest, images.shape, size.tolist(), **grid)):
        images = images.take(taps.indices[:, 0], axis)
    return images


@op(
    "ResizeNearestNeighborGrad(grads: T, size: int32) -> output: T",
    T=TypeSet(FLOATS, uint8, int8, int32),
    check_eagerly=True,
)
def nearest_grad_op(
    grads: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    grid = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
    plan = _plan(resampling.nearest, (0, *size.tolist()), grads.shape[1:3], **grid)
    return _resample(grads, _reversed(plan))


nearest_op.shape(lambda *inputs, **attrs: _resized_dims(nearest_op.name, *inputs, **attrs))
nearest_grad_op.shape(
    lambda *inputs, **attrs: _resized_dims(nearest_grad_op.name, *inputs, **attrs)
)


@nearest_op.gradient("images")
def _nearest_gradient(grad: Tensor, images_shape: sizes.Sizes, attrs: Any) -> Tensor:
    return nearest_grad_op(grad, images_shape[1:3], **attrs)


@nearest_grad_op.gradient("grads")
def _nearest_grad_gradient(grad: Tensor, grads_shape: sizes.Sizes, attrs: Any) -> Tensor:
    return nearest_op(grad, grads_shape[1:3], **attrs)


@nearest_op.lowering
def _nearest_lowering(images: Tensor, size: Tensor, **attrs: Any) -> Tensor:
    plan = _plan(resampling.nearest, fixed_shape(images), fixed_ints(size), **attrs)
    for axis, taps in _steps(plan):
        images = resampling.picked(images, taps.indices[:, 0], axis)
    return images


@nearest_grad_op.lowering
def _nearest_grad_lowering(grads: Tensor, size: Tensor, **attrs: Any) -> Tensor:
    plan = _plan(resampling.nearest, (0, *fixed_ints(size)), fixed_shape(grads)[1:3], **attrs)
    return _lowered(grads, _reversed(plan))


@op("ResizeArea(images: T, size: int32) -> resized_images: float32", T=PIXELS, check_eagerly=True)
def area_op(images: Array, size: Array, *, align_corners: bool = False) -> Array:
    plan = _plan(resampling.area, images.shape, size.tolist(), align_corners=align_corners)
    return _resample(images.astype(np.float32, copy=False), plan)


area_op.shape(lambda images, size, **attrs: _resized_dims("ResizeArea", images, size, **attrs))


@area_op.gradient("images")
def _area_gradient(
    grad: Tensor, images_shape: sizes.Sizes, images_dtype: DType, size: Tensor, align_corners: bool
) -> Tensor | None:
    if not images_dtype.is_floating:
        return None
    for axis, formula in ((1, "bywc,yh->bhwc"), (2, "bhxc,xw->bhwc")):
        shares = _area_shares(images_shape[axis], size[axis - 1], align_corners)
        grad = einsum.einsum(formula, grad, shares)
    return casting.cast(grad, images_dtype)


def _area_shares(size: sizes.Size, count: Tensor, align_corners: bool) -> Tensor:
    """Returns the [count, size] matrix of how much each pixel adds to each result."""
    ends = casting.cast(count > 1, int32) * int(align_corners)
    step = casting.cast(size - ends, float32) / casting.cast(count - ends, float32)
    edges = casting.cast(creation.range(count + 1), float32)[:, None] * step
    pixels = casting.cast(creation.range(size), float32)
    covered = arithmetic.maximum(edges - pixels, 0)
    # The last pixel stands in for whatever lies beyond it.
    covered -= arithmetic.maximum(covered - 1, 0) * casting.cast(pixels < pixels[-1], float32)
    return (covered[1:] - covered[:-1]) / step


@area_op.lowering
def _area_lowering(images: Tensor, size: Tensor, **attrs: Any) -> Tensor:
    plan = _plan(resampling.area, fixed_shape(images), fixed_ints(size), **attrs)
    return _lowered(casting.cast(images, float32), plan)


def _filter_plan(
    shape: Sequence[int],
    size: Sequence[int],
    scale: Array,
    translation: Array,
    kernel_type: str,
    antialias: bool,
) -> list[Taps]:
    name = kernel_type.lower()
    if name not in resampling.FILTERS or not (scale > 0).all():
        raise errors.invalid(
            f"ScaleAndTranslate: `scale` must be positive and `kernel_type` one of "
            f"{list(resampling.FILTERS)}, but they are {scale} and {kernel_type!r}."
        )
    axes = zip(shape[1:3], size, scale.tolist(), translation.tolist())
    return [resampling.filtered(*axis, name, antialias) for axis in axes]


@op(
    """ScaleAndTranslate(images: T, size: int32, scale: float32, translation: float32)
    -> resized_images: float32""",
    T=PIXELS,
    check_eagerly=True,
)
def scale_op(
    images: Array,
    size: Array,
    scale: Array,
    translation: Array,
    *,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> Array:
    plan = _filter_plan(images.shape, size.tolist(), scale, translation, kernel_type, antialias)
    return _resample(images.astype(np.float32, copy=False), plan)


@op(
    """ScaleAndTranslateGrad(grads: T, original_image: T, scale: float32, translation: float32)
    -> output: T""",
    T=TypeSet(float32),
    check_eagerly=True,
)
def scale_grad_op(
    grads: Array,
    original_image: Array,
    scale: Array,
    translation: Array,
    *,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> Array:
    shapes = original_image.shape, grads.shape[1:3]
    plan = _filter_plan(*shapes, scale, translation, kernel_type, antialias)
    return _resample(grads, _reversed(plan))


def _check_motion(op_name: str, scale: Tensor, translation: Tensor) -> None:
    checked_dims(op_name, "scale", scale, 2)
    checked_dims(op_name, "translation", translation, 2)


@scale_op.shape
def _scale_shape(images: Tensor, size: Tensor, *motion: Tensor, **_: Any) -> Dims:
    _check_motion(scale_op.name, *motion)
    return _resized_dims(scale_op.name, images, size)


@scale_grad_op.shape
def _scale_grad_shape(grads: Tensor, original_image: Tensor, *motion: Tensor, **_: Any) -> Dims:
    _check_motion(scale_grad_op.name, *motion)
    return _original_dims(scale_grad_op.name, grads, original_image)


@scale_op.gradient("images")
def _scale_gradient(
    grad: Tensor, images: Tensor, scale: Tensor, translation: Tensor, attrs: Any
) -> Tensor | None:
    if not images.dtype.is_floating:
        return None
    found = scale_grad_op(grad, casting.cast(images, float32), scale, translation, **attrs)
    return casting.cast(found, images.dtype)


@scale_grad_op.gradient("grads")
def _scale_grad_gradient(
    grad: Tensor, grads_shape: sizes.Sizes, scale: Tensor, translation: Tensor, attrs: Any
) -> Tensor:
    return scale_op(grad, grads_shape[1:3], scale, translation, **attrs)


def _fixed_plan(images: Tensor, size: Sequence[int], motion: Any, attrs: Any) -> list[Taps]:
    scale, translation = map(fixed_value, motion)
    try:
        return _filter_plan(fixed_shape(images), size, scale, translation, **attrs)
    except errors.InvalidArgumentError:
        raise NoLoweringError from None


@scale_op.lowering
def _scale_lowering(images: Tensor, size: Tensor, *motion: Tensor, **attrs: Any) -> Tensor:
    plan = _fixed_plan(images, fixed_ints(size), motion, attrs)
    return _lowered(casting.cast(images, float32), plan)


@scale_grad_op.lowering
def _scale_grad_lowering(grads: Tensor, original: Tensor, *motion: Tensor, **attrs: Any) -> Tensor:
    plan = _fixed_plan(original, fixed_shape(grads)[1:3], motion, attrs)
    return _lowered(grads, _reversed(plan))
