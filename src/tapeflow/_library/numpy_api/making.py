"""New arrays: copies, fills, ranges, grids and triangles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import FLOATS, INEXACT, INTEGERS, DType
from tapeflow._core.static import get_static_value
from tapeflow._core.tensor import Tensor
from tapeflow._library.numpy_api import elementwise, layout, selection
from tapeflow._library.numpy_api.promotion import (
    asarray,
    chosen,
    common_dtype,
    dims_of,
    rank_of,
    refuse,
)
from tapeflow._ops import arithmetic, creation, diagonals, masking, reshaping, rounding, sizes
from tapeflow._ops.casting import cast


def array(val: Any, dtype: Any = None, copy: bool = True, ndmin: int = 0) -> Tensor:
    tensor = asarray(val, dtype)
    return layout.with_rank(reshaping.identity(tensor) if copy else tensor, ndmin)


def copy(a: Any) -> Tensor:
    return array(a)


def ascontiguousarray(a: Any, dtype: Any = None) -> Tensor:
    return array(a, dtype, ndmin=1)


def _or_float(dtype: Any) -> DType:
    return dtypes.float64 if dtype is None else chosen(dtype)


def zeros(shape: Any, dtype: Any = float) -> Tensor:
    return creation.zeros(layout.listed(shape), _or_float(dtype))


def ones(shape: Any, dtype: Any = float) -> Tensor:
    return creation.ones(layout.listed(shape), _or_float(dtype))


def zeros_like(a: Any, dtype: Any = None) -> Tensor:
    return creation.zeros_like(asarray(a), None if dtype is None else chosen(dtype))


def ones_like(a: Any, dtype: Any = None) -> Tensor:
    return creation.ones_like(asarray(a), None if dtype is None else chosen(dtype))


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return layout.broadcast_to(asarray(fill_value, dtype), shape)


def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
) -> Tensor:
    """`order` and `subok` are hints."""
    a = asarray(a)
    shape = sizes.dims(a) if shape is None else shape
    return full(shape, fill_value, a.dtype if dtype is None else dtype)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Tensor:
    if stop is None:
        start, stop = 0, start
    if get_static_value(step) == 0:
        raise ValueError("arange: `step` must not be zero.")
    common = common_dtype(start, stop, step)
    wide = dtypes.float64 if common in FLOATS else dtypes.int64
    start, stop, step = (asarray(x, wide) for x in (start, stop, step))
    # tf.range refuses to step away from its limit, where NumPy gives nothing.
    stop = masking.where((stop > start) == (step > 0), stop, start)
    return asarray(creation.range(start, stop, step), common if dtype is None else dtype)


def _inexact_dtype(*values: Any) -> DType:
    dtype = common_dtype(*values)
    return dtype if dtype in INEXACT else dtypes.float64


def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = float,
    axis: int = 0,
) -> Any:
    count = get_static_value(num)
    if count is not None and count < 0:
        raise ValueError(f"linspace: `num` must not be negative, but is {count}.")
    dtype = _inexact_dtype(start, stop) if dtype is float or dtype is None else chosen(dtype)
    working = dtype if dtype in INEXACT else dtypes.float64
    start, stop = layout.broadcast_arrays(asarray(start, working), asarray(stop, working))
    gaps = asarray(num, dtypes.int32) - int(endpoint)
    divisor = cast(arithmetic.maximum(gaps, 1), working)
    places = arange(asarray(num, dtypes.int32))[(...,) + (None,) * rank_of("linspace", start)]
    step = (stop - start) / divisor
    points = masking.where(
        (places == gaps) & (gaps > 0), stop, start + cast(places, working) * step
    )
    points = rounding.floor(points) if dtype in INTEGERS else points
    points = cast(layout.moveaxis(points, 0, axis), dtype)
    if not retstep:
        return points
    return points, masking.where(gaps > 0, step, as_tensor(math.nan, working))


def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    working = _inexact_dtype(start, stop, *([] if dtype is None else [chosen(dtype)]))
    exponents = linspace(start, stop, num, endpoint, dtype=working, axis=axis)
    return asarray(asarray(base, working) ** exponents, dtype)


def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Tensor:
    working = common_dtype(start, stop, asarray(0.0), 0.0 if dtype is None else chosen(dtype))
    start, stop = asarray(start, working), asarray(stop, working)
    direction = arithmetic.sign(start)
    ends = [elementwise.log10(x / direction) for x in (start, stop)]
    points = direction * logspace(ends[0], ends[1], num, endpoint, dtype=working)
    return asarray(layout.moveaxis(points, 0, axis), dtype)


def meshgrid(*xi: Any, **kwargs: Any) -> list[Tensor]:
    """Takes `indexing` and `sparse`. `copy` is a hint."""
    indexing, is_sparse = kwargs.pop("indexing", "xy"), kwargs.pop("sparse", False)
    kwargs.pop("copy", None)
    refuse("meshgrid", **kwargs)
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: `indexing` must be 'xy' or 'ij', not {indexing!r}.")
    grids = _open_grid(xi)
    if indexing == "xy" and len(grids) > 1:
        grids = [layout.swapaxes(grid, 0, 1) for grid in grids]
    return grids if is_sparse else layout.broadcast_arrays(*grids)


def _open_grid(vectors: Sequence[Any]) -> list[Tensor]:
    axes = range(len(vectors))
    return [layout.reshape(vectors[i], [-1 if j == i else 1 for j in axes]) for i in axes]


def ix_(*args: Any) -> list[Tensor]:
    """Returns indices that pick every combination of these vectors' indices."""
    vectors = [asarray(a) for a in args]
    if any(a.ndim != 1 or not (a.dtype.is_bool or a.dtype in INTEGERS) for a in vectors):
        raise ValueError("ix_ needs vectors of integers or of booleans.")
    return _open_grid([masking.where(a) if a.dtype.is_bool else a for a in vectors])


def _offsets(rows: Any, columns: Any, k: Any) -> Tensor:
    """Returns how far each element of a matrix lies above the diagonal `k`."""
    rows, columns, k = (asarray(x, dtypes.int32) for x in (rows, columns, k))
    return creation.range(columns) - creation.range(rows)[:, None] - k


def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Tensor:
    return cast(_offsets(N, N if M is None else M, k) == 0, _or_float(dtype))


def identity(n: Any, dtype: Any = float) -> Tensor:
    return eye(n, dtype=dtype)


def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Tensor:
    return cast(_offsets(N, N if M is None else M, k) <= 0, _or_float(dtype))


def _triangle(function: str, m: Any, k: Any, side: int) -> Tensor:
    m = asarray(m)
    own = dims_of(function, m)
    if len(own) < 2:
        raise ValueError(f"{function} needs matrices, not the shape {m.shape}.")
    return masking.where(_offsets(own[-2], own[-1], k) * side >= 0, m, creation.zeros([], m.dtype))


def tril(m: Any, k: Any = 0) -> Tensor:
    return _triangle("tril", m, k, -1)


def triu(m: Any, k: Any = 0) -> Tensor:
    return _triangle("triu", m, k, 1)


def diag(v: Any, k: int = 0) -> Tensor:
    """Returns the matrix with a vector on its diagonal, or a matrix's diagonal."""
    v = asarray(v)
    if rank_of("diag", v) not in (1, 2):
        raise ValueError(f"diag needs a vector or a matrix, not the shape {v.shape}.")
    return diagonals.diag(v, k=k) if v.ndim == 1 else selection.diagonal(v, k)


def diagflat(v: Any, k: int = 0) -> Tensor:
    return diag(layout.ravel(v), k)


def diag_indices(n: Any, ndim: int = 2) -> tuple[Tensor, ...]:
    return (creation.range(n),) * ndim


def vander(x: Any, N: Any = None, increasing: bool = False) -> Tensor:
    x = asarray(x)
    if x.ndim != 1:
        raise ValueError(f"vander needs a vector, not the shape {x.shape}.")
    powers = cast(creation.range(layout.size(x) if N is None else N), x.dtype)
    return x[:, None] ** (powers if increasing else powers[::-1])
