"""`tf.RaggedTensorSpec`, and how values of a spec make a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes
from tapeflow._core.composite import TypeSpec
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import DType, as_dtype
from tapeflow._core.shapes import TensorShape, as_shape
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Tensor
from tapeflow._library.ragged.partition import Partition
from tapeflow._library.ragged.tensor import RaggedTensor, nested
from tapeflow._ops import joining, ragged_variants


class RaggedTensorSpec(TypeSpec):
    """The static part of a ragged tensor. With a `ragged_rank` of 0, its values are dense."""

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> None:
        self._shape, self._dtype = as_shape(shape), as_dtype(dtype)
        self._row_splits_dtype, rank = as_dtype(row_splits_dtype), self._shape.rank
        if ragged_rank is None:
            if rank is None:
                raise ValueError("RaggedTensorSpec needs `ragged_rank` or a shape of known rank.")
            ragged_rank = rank - 1
        if not isinstance(ragged_rank, int):
            raise TypeError(f"`ragged_rank` must be an int, not {ragged_rank!r}.")
        if rank is not None and ragged_rank >= rank:
            raise ValueError(f"`ragged_rank`, {ragged_rank}, must be less than the rank, {rank}.")
        self._ragged_rank = ragged_rank

    @classmethod
    def from_value(cls, value: RaggedTensor) -> RaggedTensorSpec:
        return value._type_spec

    @property
    def shape(self) -> TensorShape:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def ragged_rank(self) -> int:
        return self._ragged_rank

    @property
    def row_splits_dtype(self) -> DType:
        return self._row_splits_dtype

    @property
    def flat_values_spec(self) -> None:
        """None, which says that the flat values are an ordinary tensor."""

    @property
    def value_type(self) -> type:
        return RaggedTensor if self._ragged_rank > 0 else Tensor

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        if self._ragged_rank <= 0 and isinstance(spec_or_value, (Tensor, TensorSpec)):
            return TensorSpec(self._shape, self._dtype).is_compatible_with(spec_or_value)
        return super().is_compatible_with(spec_or_value)

    def _serialize(self) -> tuple[Any, ...]:
        return self._shape, self._dtype, self._ragged_rank, self._row_splits_dtype

    @property
    def _component_specs(self) -> list[TensorSpec]:
        depth, count = self._ragged_rank, self._shape[0] if self._shape.rank else None
        if depth <= 0:
            return [TensorSpec(self._shape, self._dtype)]
        values = TensorSpec(TensorShape([None]).concatenate(self._shape[depth + 1 :]), self._dtype)
        lengths = [None if count is None else count + 1, *[None] * (depth - 1)]
        return [values, *(TensorSpec([size], self._row_splits_dtype) for size in lengths)]

    def _to_components(self, value: Any) -> list[Tensor]:
        if isinstance(value, RaggedTensor):
            return [value.flat_values, *value.nested_row_splits]
        return [value]

    def _from_components(self, components: Any) -> Any:
        values, *nested_splits = components
        partitions = []
        for axis, splits in enumerate(nested_splits, 1):
            size = self._shape[axis]
            width = None if size is None else as_tensor(size, self._row_splits_dtype)
            partitions.append(Partition(splits, width))
        return nested(values, partitions)

    def _batch(self, batch_size: int | None) -> RaggedTensorSpec:
        """Returns the spec of a batch of these values."""
        shape = TensorShape([batch_size]).concatenate(self._shape)
        return RaggedTensorSpec(shape, self._dtype, self._ragged_rank + 1, self._row_splits_dtype)

    def _unbatch(self) -> RaggedTensorSpec:
        """Returns the spec of one row."""
        depth = self._ragged_rank - 1
        return RaggedTensorSpec(self._shape[1:], self._dtype, depth, self._row_splits_dtype)

    def _stack(self, elements: Sequence[Any]) -> Any:
        """Returns the batch of some eager values of this spec. There must be at least one."""
        if self._ragged_rank < 0:
            return joining.stack(elements)
        parts = list(map(self._to_components, elements))
        arrays = [[np.asarray(tensor) for tensor in part] for part in parts]
        splits = [as_tensor(x, self._row_splits_dtype) for x in ragged_variants.stacked(arrays)]
        values = [part[0] for part in parts]
        return self._batch(None)._from_components([joining.concat(values, 0), *splits])

    def _unstack(self, value: Any) -> list[Any]:
        """Returns the rows of an eager value of this spec."""
        return list(value)
