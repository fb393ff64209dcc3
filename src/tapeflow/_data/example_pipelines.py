"""Ready-made pipelines that read, parse and write records."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Array, Tensor
from tapeflow._data import handles
from tapeflow._data.building import require_dataset
from tapeflow._data.chunks import AUTOTUNE, Plan, Run
from tapeflow._data.dataset import DatasetV2
from tapeflow._data.file_sources import TFRecordDataset
from tapeflow._data.structure import as_value, paths_tensor
from tapeflow._formats import records
from tapeflow._library.example_parsing import Features, parse_example
from tapeflow._library.sparse.tensor import SparseTensor


def _require_strings(dataset: Any, who: str, dims: Sequence[int | None]) -> None:
    spec = require_dataset(dataset, f"{who}: the input").element_spec
    if not (
        isinstance(spec, TensorSpec) and spec.is_compatible_with(TensorSpec(dims, dtypes.string))
    ):
        raise TypeError(f"{who} needs a dataset of strings of shape {list(dims)}, not of {spec}.")


def parse_example_dataset(
    features: Features, num_parallel_calls: Any = 1, deterministic: bool | None = None
) -> Callable[[DatasetV2], DatasetV2]:
    """Returns, for `Dataset.apply`, what parses each batch of serialized Examples."""
    if features is None:
        raise ValueError("parse_example_dataset: `features` must not be None.")

    def parse(batch: Tensor) -> dict[str, Any]:
        parsed = parse_example(batch, features)
        for value in parsed.values():
            if isinstance(value, SparseTensor):
                value.set_shape(batch.shape.with_rank(1).concatenate(value.shape[1:]))
        return parsed

    def apply(dataset: DatasetV2) -> DatasetV2:
        _require_strings(dataset, "parse_example_dataset", [None])
        return dataset.map(parse, num_parallel_calls, deterministic)

    return apply


def make_batched_features_dataset(
    file_pattern: Any,
    batch_size: int,
    features: Features,
    reader: Callable[..., DatasetV2] | None = None,
    label_key: str | None = None,
    reader_args: Sequence[Any] | None = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    reader_num_threads: int | None = None,
    parser_num_threads: int | None = None,
    sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> DatasetV2:
    """Returns batches of parsed Examples, as pairs of features and label if there is a `label_key`.

    Without `num_epochs` they repeat for ever.
    """
    if label_key and label_key not in features:
        raise ValueError(f"`label_key` is {label_key!r}, which is not among {list(features)}.")
    read, readers = reader or TFRecordDataset, reader_num_threads or 1
    dataset = DatasetV2.list_files(file_pattern, shuffle=shuffle, seed=shuffle_seed).interleave(
        lambda path: read(path, *(reader_args or ())),
        cycle_length=readers,
        num_parallel_calls=None if readers == 1 else readers,
        deterministic=not sloppy_ordering,
    )
    if isinstance(dataset.element_spec, tuple):  # a key with each record
        dataset = dataset.map(lambda key, record: record)
    if shuffle:
        dataset = dataset.shuffle(shuffle_buffer_size, shuffle_seed)
    if num_epochs != 1:
        dataset = dataset.repeat(num_epochs)
    dataset = dataset.batch(batch_size, drop_remainder=drop_final_batch or num_epochs is None)
    dataset = dataset.apply(parse_example_dataset(features, parser_num_threads or 2))
    if label_key:
        dataset = dataset.map(lambda parsed: (parsed, parsed.pop(label_key)))
    return dataset.prefetch(AUTOTUNE if prefetch_buffer_size is None else prefetch_buffer_size)


class TFRecordWriter:
    """Writes a whole dataset of strings to a TFRecord file, also from inside a tf.function."""

    def __init__(self, filename: Any, compression_type: Any = None) -> None:
        self._filename = paths_tensor("filename", filename)
        self._compression = as_value("" if compression_type is None else compression_type)

    def write(self, dataset: DatasetV2) -> None:
        _require_strings(dataset, "TFRecordWriter.write", [])
        handles.call(_write_records, [], dataset, self._filename, self._compression)


def _write_records(plan: Plan, filename: Array, compression: Array) -> list[Array]:
    with records.TFRecordWriter(filename.item(), compression.item().decode()) as writer:
        for chunk in plan.chunks(Run()):
            if chunk.error:
                raise chunk.error
            for (record,) in chunk.rows:
                writer.write(record.item())
    return []
