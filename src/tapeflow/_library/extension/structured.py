"""`tf.experimental.StructuredTensor`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._core.shapes import TensorShape, as_shape
from tapeflow._core.tensor import Tensor
from tapeflow._library.extension.batches import BatchableExtensionType
from tapeflow._library.ragged import RaggedTensor, layout
from tapeflow._library.ragged.creation import constant as ragged_constant
from tapeflow._library.ragged.partition import require
from tapeflow._library.ragged.row_partition import RowPartition
from tapeflow._library.ragged.tensor import nested, positive_axis
from tapeflow._ops import creation

_Path = str | tuple[str, ...]


class StructuredTensor(BatchableExtensionType):
    """An array of records, kept as one tensor for each field. Its shape may be ragged."""

    _fields: Mapping[str, StructuredTensor | RaggedTensor | Tensor]
    # Has our shape and then an axis of size 0. Whatever rearranges the fields rearranges it too.
    _frame: RaggedTensor | Tensor

    @classmethod
    def from_fields(
        cls,
        fields: Mapping[str, Any],
        shape: Any = (),
        nrows: Any = None,
        row_partitions: Any = None,
        validate: bool = False,
    ) -> StructuredTensor:
        """The fields' shapes start with `shape`. That they agree is always checked."""
        shape = as_shape(shape)
        if (rank := shape.rank) is None:
            raise ValueError("A StructuredTensor's shape must have a known rank.")
        values = {name: _as_field(name, value, rank) for name, value in fields.items()}
        frames = [_frame_of(x, rank) for x in values.values()]
        if row_partitions:
            rows = [x._rows for x in row_partitions]
            frames.append(nested(creation.zeros([rows[-1].splits[-1], 0]), rows))
        elif nrows is not None and rank == 1:
            frames.append(creation.zeros([nrows, 0]))
        elif shape.is_fully_defined() and not frames:
            frames.append(_frame_of(creation.zeros([*shape, 0]), rank))
        if not frames:
            raise ValueError(
                f"With no fields, the shape {shape} needs `nrows` or `row_partitions`."
            )
        for frame in frames:
            _require_alike(frame, frames[0], shape)
        return cls(values, frames[0])  # type: ignore[call-arg]

    @classmethod
    def from_fields_and_rank(
        cls, fields: Mapping[str, Any], rank: int, validate: bool = False
    ) -> StructuredTensor:
        return cls.from_fields(fields, [None] * rank)

    @classmethod
    def from_pyval(cls, pyval: Any, typespec: Any = None) -> Any:
        """Converts a dict, or nested lists of dicts with the same keys."""
        if typespec is not None:
            raise NotImplementedError("StructuredTensor.from_pyval cannot take a `typespec`.")
        records: list[Any] = []
        places = _each(records.append, pyval, 0)
        if not any(isinstance(x, Mapping) for x in records):
            return ragged_constant(pyval) if isinstance(pyval, (list, tuple)) else as_tensor(pyval)
        if not all(isinstance(x, Mapping) and x.keys() == records[0].keys() for x in records):
            raise ValueError(f"from_pyval: all records must be dicts of {list(records[0])}.")
        fields = {k: cls.from_pyval(_each(lambda x, k=k: x[k], pyval)) for k in records[0]}
        whole = ragged_constant(places)
        return cls(fields, _frame_of(whole, whole.shape.rank))  # type: ignore[call-arg]

    def to_pyval(self) -> Any:
        """Undoes `from_pyval`. It works only eagerly."""

        def records(frame: Any, fields: dict[str, Any], rank: int) -> Any:
            if rank == 0:
                return fields
            rows = ({name: x[i] for name, x in fields.items()} for i in range(len(frame)))
            return [records(*pair, rank - 1) for pair in zip(frame, rows)]

        fields = {name: _as_python(x) for name, x in self._fields.items()}
        return records(_as_python(self._frame), fields, self.rank)

    @property
    def shape(self) -> TensorShape:
        return self._frame.shape[:-1]

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def row_partitions(self) -> tuple[RowPartition, ...]:
        return tuple(map(RowPartition, _partitions(self._frame, self.rank)))

    def nrows(self) -> Tensor | None:
        return layout.row_count(self._frame, dtypes.int64) if self.rank else None

    def field_names(self) -> tuple[str, ...]:
        return tuple(self._fields)

    def field_value(self, field_name: _Path) -> Any:
        """Returns a field, given its name or the names that lead to it."""
        value: Any = self
        for name in _as_path(field_name):
            if not isinstance(value, StructuredTensor) or name not in value._fields:
                raise KeyError(f"There is no field {field_name!r} among {self.field_names()}.")
            value = value._fields[name]
        return value

    def with_updates(self, updates: Mapping[_Path, Any], validate: bool = False) -> Any:
        """Sets fields. None deletes one, and a function is given its old value."""
        fields = dict(self._fields)
        for path, value in updates.items():
            name, *rest = _as_path(path)
            if name not in fields and (rest or value is None or callable(value)):
                raise ValueError(f"with_updates: there is no field {name!r}.")
            if rest:
                fields[name] = fields[name].with_updates({tuple(rest): value})  # type: ignore[union-attr]
            elif value is None:
                del fields[name]
            else:
                fields[name] = value(fields[name]) if callable(value) else value
        return self.from_fields(fields, self.shape, self.nrows(), self.row_partitions)

    def promote(self, source_path: _Path, new_name: str) -> StructuredTensor:
        """Copies a field to its grandparent, with the values of all its parents joined."""
        path = _as_path(source_path)
        if len(path) < 2:
            raise ValueError(f"promote: the path {path} has no grandparent.")
        source, parent, home = (self.field_value(path[:n]) for n in (None, -1, -2))
        inner = min(source.shape.rank - 1, parent.rank)
        joined = _rearranged(source, lambda x: layout.merged(x, min(home.rank, inner), inner))
        return self.with_updates({(*path[:-2], new_name): joined})

    def merge_dims(self, outer_axis: int, inner_axis: int) -> StructuredTensor:
        outer, inner = (positive_axis(axis, self.rank) for axis in (outer_axis, inner_axis))
        if outer > inner:
            raise ValueError(f"merge_dims: axis {outer} comes after axis {inner}.")
        return _rearranged(self, lambda x: layout.merged(x, outer, inner))

    def partition_outer_dimension(self, row_partition: RowPartition) -> StructuredTensor:
        if self.rank == 0:
            raise ValueError("partition_outer_dimension: a single record has no axis.")
        rows = row_partition.with_dtype(dtypes.int64)
        require(rows.nvals() == self.nrows(), "The partition does not cover the records exactly.")
        return _rearranged(self, lambda x: RaggedTensor(x, rows._rows))

    def __getitem__(self, key: Any) -> Any:
        """Takes indices for our axes, then perhaps a field's name and a key for that field."""
        keys = tuple(key) if isinstance(key, (list, tuple)) else (key,)
        for place, name in enumerate(keys[: self.rank + 1]):
            if isinstance(name, str):
                rest = (*keys[:place], *[slice(None)] * (self.rank - place), *keys[place + 1 :])
                return self.field_value(name)[rest] if rest else self.field_value(name)
        if len(keys) > self.rank or any(x is None or x is ... for x in keys):
            raise ValueError(f"{key!r} is no key for a StructuredTensor of shape {self.shape}.")
        return _rearranged(self, lambda x: x[keys]) if keys else self

    def __repr__(self) -> str:
        fields = ", ".join(f'"{name}": {self._fields[name]!s}' for name in sorted(self._fields))
        return f"<StructuredTensor(fields={{{fields}}}, shape={self.shape})>"


def _as_path(path: _Path) -> tuple[str, ...]:
    return (path,) if isinstance(path, str) else tuple(path)


def _each(function: Callable[..., Any], value: Any, default: Any = None) -> Any:
    """Applies a function to the items of nested lists. `default` replaces a result of None."""
    if isinstance(value, (list, tuple)):
        return [_each(function, item, default) for item in value]
    return default if (result := function(value)) is None else result


def _as_python(x: Any) -> Any:
    if isinstance(x, StructuredTensor):
        return x.to_pyval()
    return x.to_list() if isinstance(x, RaggedTensor) else x.__array__().tolist()


def _rearranged(x: Any, function: Callable[[Any], Any]) -> Any:
    if not isinstance(x, StructuredTensor):
        return function(x)
    fields = {name: _rearranged(value, function) for name, value in x._fields.items()}
    return StructuredTensor(fields, function(x._frame))  # type: ignore[call-arg]


def _as_field(name: str, value: Any, rank: int) -> Any:
    if not isinstance(value, (StructuredTensor, RaggedTensor, Tensor)):
        try:
            value = as_tensor(value)
        except ValueError:
            value = ragged_constant(value)
    if value.shape.rank is not None and value.shape.rank < rank:
        raise ValueError(f"The field {name!r} has shape {value.shape}, of a rank below {rank}.")
    return _rearranged(value, lambda x: layout.partitioned(x, rank - 1, dtypes.int64))


def _partitions(x: Any, rank: int) -> Any:
    return layout.partitioned(x, rank - 1, dtypes.int64)._partitions[: rank - 1] if rank > 1 else ()


def _frame_of(field: Any, rank: int) -> Any:
    x = field._frame if isinstance(field, StructuredTensor) else field
    if rank < 2:
        return creation.zeros([layout.row_count(x, dtypes.int64), 0] if rank else [0])
    rows = _partitions(x, rank)
    return nested(creation.zeros([rows[-1].splits[-1], 0]), rows)


def _require_alike(frame: Any, first: Any, shape: TensorShape) -> None:
    problem = "The fields of a StructuredTensor must agree with its shape and with each other"
    if not all(frame.shape[:-1].is_compatible_with(x) for x in (shape, first.shape[:-1])):
        raise ValueError(f"{problem}, not {frame.shape[:-1]}, {first.shape[:-1]} and {shape}.")
    require(layout.row_count(frame, dtypes.int64) == layout.row_count(first, dtypes.int64), problem)
    for ours, theirs in zip(_partitions(frame, len(shape)), _partitions(first, len(shape))):
        ours.require_same(theirs, problem)
