"""The ops behind `tf.image`'s colour changes, older spellings of its others, and warping."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from tapeflow._autodiff.custom import custom_gradient
from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import FLOATS, INDICES, SIGNED, DType, TypeSet, float16, float32, int32
from tapeflow._core.op import composed_op
from tapeflow._core.tensor import Tensor
from tapeflow._library import image_colors
from tapeflow._library.spellings import check_dims
from tapeflow._ops import (
    arithmetic,
    boxes,
    comparisons,
    creation,
    crops,
    gathering,
    joining,
    reshaping,
    rounding,
    sizes,
    solvers,
    suppression,
)
from tapeflow._ops.casting import cast

Method = Literal["bilinear", "nearest"]
Bilinear = Literal["bilinear"]

_FLOATS = FLOATS.defaulting_to(float32)
_NARROW = TypeSet(float16, float32, default=float32)

composed_op("RGBToHSV(images: T) -> output: T", T=_FLOATS)(image_colors.rgb_to_hsv)
composed_op("HSVToRGB(images: T) -> output: T", T=_FLOATS)(image_colors.hsv_to_rgb)
composed_op("AdjustContrastv2(images: T, contrast_factor: float32) -> output: T", T=_NARROW)(
    image_colors.adjust_contrast
)
composed_op("AdjustSaturation(images: T, scale: float32) -> output: T", T=_NARROW)(
    image_colors.adjust_saturation
)
composed_op("AdjustHue(images: T, delta: float32) -> output: T", T=_NARROW)(
    lambda images, delta: image_colors.adjust_hue(images, delta % 1)
)


@composed_op(
    "NonMaxSuppression(boxes: float32, scores: float32, max_output_size: int32)"
    " -> selected_indices: int32"
)
def _suppress(*inputs: Tensor, iou_threshold: float = 0.5) -> Tensor:
    return suppression.v2_op(*inputs, iou_threshold)


@composed_op("DrawBoundingBoxes(images: T, boxes: float32) -> output: T", T=_NARROW)
def _draw(images: Tensor, corners: Tensor) -> Tensor:
    return boxes.draw_op(images, corners, creation.zeros([0, 4]))  # the default colours


@composed_op(
    "SampleDistortedBoundingBox(image_size: T, bounding_boxes: float32)"
    " -> begin: T, size: T, bboxes: float32",
    T=SIGNED | dtypes.uint8,
    stateful=True,
)
def _sample_box(
    image_size: Tensor,
    bounding_boxes: Tensor,
    *,
    seed: int = 0,
    seed2: int = 0,
    min_object_covered: float = 0.1,
    aspect_ratio_range: tuple[float, ...] = (0.75, 1.33),
    area_range: tuple[float, ...] = (0.05, 1.0),
    max_attempts: int = 100,
    use_image_if_no_bounding_boxes: bool = False,
) -> Any:
    return boxes.sample_op(
        image_size,
        bounding_boxes,
        min_object_covered,
        seed=seed,
        seed2=seed2,
        aspect_ratio_range=aspect_ratio_range,
        area_range=area_range,
        max_attempts=max_attempts,
        use_image_if_no_bounding_boxes=use_image_if_no_bounding_boxes,
    )


@composed_op(
    "CropAndResizeGradImage(grads: float32, boxes: float32, box_ind: int32, image_size: int32)"
    " -> output: T",
    T=FLOATS - dtypes.bfloat16,
)
def _crops_to_image(
    grads: Tensor, boxes: Tensor, box_ind: Tensor, image_size: Tensor,
    *, T: DType, method: Method = "bilinear",
) -> Tensor:  # fmt: skip
    rule, size = crops.crop_and_resize_op.gradient_rules["image"].function, sizes.shape(grads)[1:3]
    return rule(grads, joining.unstack(image_size, 4), T, boxes, box_ind, size, method)


@composed_op(
    "CropAndResizeGradBoxes(grads: float32, image: T, boxes: float32, box_ind: int32)"
    " -> output: float32",
    T=FLOATS - dtypes.bfloat16 | SIGNED | dtypes.uint8 | dtypes.uint16,
)
def _crops_to_boxes(grads: Tensor, *inputs: Tensor, method: Bilinear = "bilinear") -> Tensor:
    rule = crops.crop_and_resize_op.gradient_rules["boxes"].function
    return rule(grads, *inputs, sizes.shape(grads)[1:3])


def _clamped(at: Tensor, size: Tensor) -> Tensor:
    return arithmetic.maximum(arithmetic.minimum(at, size - 1), 0)


def _reflected(at: Tensor, size: Tensor) -> Tensor:
    at %= 2 * size
    return _clamped(comparisons.select(at < size, at, 2 * size - at - 1), size)


def _wrapped(at: Tensor, size: Tensor) -> Tensor:
    """TensorFlow counts the turns in steps of size - 1, but goes back in steps of size."""
    turns = rounding.floor(abs(at) / arithmetic.maximum(size - 1, 1))
    turns = comparisons.select(at < 0, turns + 1, -turns * cast(at > size - 1, float32))
    return _clamped(at + size * turns, size)


_FILL_MODES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "CONSTANT": lambda at, size: at,
    "NEAREST": _clamped,
    "REFLECT": _reflected,
    "WRAP": _wrapped,
}


def _warped(
    images: Tensor, matrices: Tensor, shape: Any, fill: Tensor, interpolation: str, fill_mode: str
) -> Tensor:
    """Reads each pixel from where its image's 3 x 3 matrix sends it."""
    count, height, width, channels = sizes.dims(images)
    row, column = (cast(creation.range(shape[axis]), float32) for axis in (0, 1))
    terms = matrices[..., None, None]
    x, y, k = (
        terms[:, i, 0] * column + terms[:, i, 1] * row[:, None] + terms[:, i, 2] for i in range(3)
    )
    visible, limits = comparisons.not_equal(k, 0), (cast(height, float32), cast(width, float32))
    k = comparisons.select(visible, k, 1)
    y, x = (_FILL_MODES[fill_mode](at / k, size) for at, size in zip((y, x), limits))
    table, fill = reshaping.reshape(images, [-1, channels]), cast(fill, images.dtype)

    def pixels(y: Tensor, x: Tensor) -> Tensor:
        inside = visible & (y >= 0) & (y < limits[0]) & (x >= 0) & (x < limits[1])
        y, x = (cast(comparisons.select(inside, at, 0), int32) for at in (y, x))
        numbers = (creation.range(count)[:, None, None] * height + y) * width + x
        return comparisons.select(inside[..., None], gathering.gather(table, numbers), fill)

    if interpolation == "NEAREST":
        return pixels(*(arithmetic.sign(at) * rounding.floor(abs(at) + 0.5) for at in (y, x)))
    top, left = rounding.floor(y), rounding.floor(x)
    down, across = (y - top)[..., None], (x - left)[..., None]
    upper, lower = (
        (1 - across) * cast(pixels(line, left), float32)
        + across * cast(pixels(line, left + 1), float32)
        for line in (top, top + 1)
    )
    return cast((1 - down) * upper + down * lower, images.dtype)


_WARPABLE = FLOATS | INDICES | dtypes.uint8
_WARP = "images: dtype, transforms: float32, output_shape: int32"


@composed_op(
    f"ImageProjectiveTransformV3({_WARP}, fill_value: float32) -> transformed_images: dtype",
    dtype=_WARPABLE,
)
def _project(
    images: Tensor, transforms: Tensor, output_shape: Tensor, fill_value: Tensor,
    *, interpolation: str, fill_mode: str = "CONSTANT",
) -> Tensor:  # fmt: skip
    if interpolation not in ("NEAREST", "BILINEAR") or fill_mode not in _FILL_MODES:
        raise errors.invalid(
            f"`interpolation` must be NEAREST or BILINEAR and `fill_mode` one of "
            f"{list(_FILL_MODES)}, not {interpolation!r} and {fill_mode!r}."
        )
    check_dims((None, 8), transforms=transforms)
    check_dims((2,), output_shape=output_shape)
    check_dims((), fill_value=fill_value)
    images = reshaping.ensure_shape(images, [None] * 4)
    ones = creation.ones_like(transforms[:, :1])
    matrices = reshaping.reshape(joining.concat([transforms, ones], 1), [-1, 3, 3])
    matrices, fill_value = map(reshaping.stop_gradient, (matrices, fill_value))

    # TensorFlow's gradient is the opposite warp, which is not quite the transpose.
    @custom_gradient
    def warp(images: Tensor) -> Any:
        def backward(grad: Tensor) -> Tensor:
            back, size = solvers.inv(matrices), sizes.dims(images)[1:3]
            return _warped(grad, back, size, creation.zeros(()), interpolation, fill_mode)

        forward = _warped(images, matrices, output_shape, fill_value, interpolation, fill_mode)
        return forward, backward

    return warp(images)


@composed_op(f"ImageProjectiveTransformV2({_WARP}) -> transformed_images: dtype", dtype=_WARPABLE)
def _project_on_zeros(*inputs: Tensor, interpolation: str, fill_mode: str = "CONSTANT") -> Tensor:
    return _project(*inputs, 0.0, interpolation=interpolation, fill_mode=fill_mode)
