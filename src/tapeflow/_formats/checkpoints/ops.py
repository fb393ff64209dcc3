"""The ops with which a graph saves and restores tensors."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import ANY, DType
from tapeflow._core.op import op
from tapeflow._core.schema import DTypes
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._formats import gfile
from tapeflow._formats.checkpoints import slices
from tapeflow._formats.checkpoints.older_format import OlderReader, open_checkpoint, write_older
from tapeflow._formats.checkpoints.reading import BundleReader
from tapeflow._formats.checkpoints.writing import Item, merge_bundles, write_bundle
from tapeflow._formats.filesystems import DISK, locate


def _check_scalars(op_name: str, **inputs: Tensor) -> None:
    for name, tensor in inputs.items():
        if tensor.shape.num_elements() not in (1, None):
            raise errors.invalid(f"{op_name}: `{name}` must be a scalar, not {tensor.shape}.")


def _check_one_each(op_name: str, count: int, **inputs: Tensor) -> None:
    for name, tensor in inputs.items():
        if not tensor.shape.is_compatible_with([count]):
            raise errors.invalid(
                f"{op_name}: `{name}` needs shape [{count}], a string for each tensor, "
                f"but has shape {tensor.shape}."
            )


def _check_storable(op_name: str, tensors: Sequence[Tensor]) -> list[Dims]:
    for tensor in tensors:
        if tensor.dtype in (dtypes.variant, dtypes.resource):
            raise errors.invalid(f"{op_name}: a {tensor.dtype.name} has no stored form.")
    return []


def _read(reader: BundleReader, name: bytes, shape_and_slice: bytes, dtype: DType) -> Array:
    if (saved := reader.dtype(name)) is not dtype:
        raise errors.invalid(f"{name!r} in {reader.prefix} is {saved.name}, not {dtype.name}.")
    return reader.read(name, slices.parse(shape_and_slice))


@op(
    "SaveV2(prefix: string, tensor_names: string, shape_and_slices: string, tensors: *dtypes)",
    dtypes=ANY,
    stateful=True,
    check_eagerly=True,
)
def save_op(
    prefix: Array, tensor_names: Array, shape_and_slices: Array, tensors: Sequence[Array]
) -> None:
    parts = map(slices.parse, shape_and_slices)
    write_bundle(prefix.item(), list(map(Item, tensor_names, tensors, parts)))


@save_op.shape
def _save_shape(
    prefix: Tensor, tensor_names: Tensor, shape_and_slices: Tensor, tensors: Sequence[Tensor]
) -> list[Dims]:
    _check_scalars("SaveV2", prefix=prefix)
    _check_one_each(
        "SaveV2", len(tensors), tensor_names=tensor_names, shape_and_slices=shape_and_slices
    )
    return _check_storable("SaveV2", tensors)


@op(
    "RestoreV2(prefix: string, tensor_names: string, shape_and_slices: string) -> tensors: *dtypes",
    stateful=True,
    check_eagerly=True,
    differentiable=False,
)
def restore_op(
    prefix: Array, tensor_names: Array, shape_and_slices: Array, *, dtypes: DTypes
) -> list[Array]:
    with contextlib.closing(open_checkpoint(prefix.item())) as reader:
        return [_read(reader, *each) for each in zip(tensor_names, shape_and_slices, dtypes)]


@restore_op.shape
def _restore_shape(
    prefix: Tensor, tensor_names: Tensor, shape_and_slices: Tensor, *, dtypes: DTypes
) -> list[Dims]:
    _check_scalars("RestoreV2", prefix=prefix)
    _check_one_each(
        "RestoreV2", len(dtypes), tensor_names=tensor_names, shape_and_slices=shape_and_slices
    )
    if shape_and_slices._value is None:
        return [None] * len(dtypes)
    return [part and part.shape for part in map(slices.parse, shape_and_slices._value)]


@op(
    "MergeV2Checkpoints(checkpoint_prefixes: string, destination_prefix: string)",
    stateful=True,
    check_eagerly=True,
)
def merge_op(
    checkpoint_prefixes: Array,
    destination_prefix: Array,
    *,
    delete_old_dirs: bool = True,
    allow_missing_files: bool = False,
) -> None:
    named = [os.fsdecode(prefix) for prefix in checkpoint_prefixes]
    sources = [prefix for prefix in named if gfile.exists(f"{prefix}.index")]
    if not sources or (sources != named and not allow_missing_files):
        absent = [prefix for prefix in named if prefix not in sources]
        raise errors.invalid(f"MergeV2Checkpoints: there is nothing to merge at {absent}.")
    merge_bundles(sources, os.fsdecode(destination_prefix.item()))
    for system, folder in map(locate, map(os.path.dirname, sources if delete_old_dirs else ())):
        with contextlib.suppress(OSError):  # it may hold other files
            (os if system is DISK else system).rmdir(folder)


@merge_op.shape
def _merge_shape(checkpoint_prefixes: Tensor, destination_prefix: Tensor, **_: bool) -> list[Dims]:
    _check_scalars("MergeV2Checkpoints", destination_prefix=destination_prefix)
    if checkpoint_prefixes.ndim not in (1, None):
        raise errors.invalid(
            "MergeV2Checkpoints: `checkpoint_prefixes` must be a vector, "
            f"not {checkpoint_prefixes.shape}."
        )
    return []


@op(
    "ShardedFilename(basename: string, shard: int32, num_shards: int32) -> filename: string",
    check_eagerly=True,
)
def sharded_filename_op(basename: Array, shard: Array, num_shards: Array) -> bytes:
    return b"%b-%05d-of-%05d" % (basename.item(), shard.item(), num_shards.item())


@sharded_filename_op.shape
def _sharded_filename_shape(basename: Tensor, shard: Tensor, num_shards: Tensor) -> Dims:
    _check_scalars("ShardedFilename", basename=basename, shard=shard, num_shards=num_shards)
    return ()


@op("ShardedFilespec(basename: string, num_shards: int32) -> filename: string", check_eagerly=True)
def sharded_filespec_op(basename: Array, num_shards: Array) -> bytes:
    return b"%b-?????-of-%05d" % (basename.item(), num_shards.item())


@sharded_filespec_op.shape
def _sharded_filespec_shape(basename: Tensor, num_shards: Tensor) -> Dims:
    _check_scalars("ShardedFilespec", basename=basename, num_shards=num_shards)
    return ()


# The ops of the older format.


@op(
    "Save(filename: string, tensor_names: string, data: *T)",
    T=ANY,
    stateful=True,
    check_eagerly=True,
)
def older_save_op(filename: Array, tensor_names: Array, data: Sequence[Array]) -> None:
    write_older(filename.item(), map(Item, tensor_names, data))


@op(
    "SaveSlices(filename: string, tensor_names: string, shapes_and_slices: string, data: *T)",
    T=ANY,
    stateful=True,
    check_eagerly=True,
)
def save_slices_op(
    filename: Array, tensor_names: Array, shapes_and_slices: Array, data: Sequence[Array]
) -> None:
    write_older(
        filename.item(), map(Item, tensor_names, data, map(slices.parse, shapes_and_slices))
    )


@older_save_op.shape
def _older_save_shape(filename: Tensor, tensor_names: Tensor, data: Sequence[Tensor]) -> list[Dims]:
    _check_scalars("Save", filename=filename)
    _check_one_each("Save", len(data), tensor_names=tensor_names)
    return _check_storable("Save", data)


@save_slices_op.shape
def _save_slices_shape(
    filename: Tensor, tensor_names: Tensor, shapes_and_slices: Tensor, data: Sequence[Tensor]
) -> list[Dims]:
    _check_one_each("SaveSlices", len(data), shapes_and_slices=shapes_and_slices)
    return _older_save_shape(filename, tensor_names, data)


@op(
    "Restore(file_pattern: string, tensor_name: string) -> tensor: dt",
    stateful=True,
    check_eagerly=True,
    differentiable=False,
    hints={"preferred_shard": -1},
)
def older_restore_op(file_pattern: Array, tensor_name: Array, *, dt: DType) -> Array:
    return _read(OlderReader(file_pattern.item()), tensor_name.item(), b"", dt)


@older_restore_op.shape
def _older_restore_shape(file_pattern: Tensor, tensor_name: Tensor, *, dt: DType) -> Dims:
    _check_scalars("Restore", file_pattern=file_pattern, tensor_name=tensor_name)
    return None


@op(
    "RestoreSlice(file_pattern: string, tensor_name: string, shape_and_slice: string) "
    "-> tensor: dt",
    stateful=True,
    check_eagerly=True,
    differentiable=False,
    hints={"preferred_shard": -1},
)
def restore_slice_op(
    file_pattern: Array, tensor_name: Array, shape_and_slice: Array, *, dt: DType
) -> Array:
    return _read(OlderReader(file_pattern.item()), tensor_name.item(), shape_and_slice.item(), dt)


@restore_slice_op.shape
def _restore_slice_shape(
    file_pattern: Tensor, tensor_name: Tensor, shape_and_slice: Tensor, *, dt: DType
) -> Dims:
    _check_scalars(
        "RestoreSlice",
        file_pattern=file_pattern,
        tensor_name=tensor_name,
        shape_and_slice=shape_and_slice,
    )
    part = None if shape_and_slice._value is None else slices.parse(shape_and_slice._value.item())
    return None if part is None else part.shape
