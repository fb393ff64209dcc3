"""The ops with which a graph saves and restores tensors."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import ANY
from tapeflow._core.op import op
from tapeflow._core.schema import DTypes
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._formats import gfile
from tapeflow._formats.checkpoints import slices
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
    for tensor in tensors:
        if tensor.dtype in (dtypes.variant, dtypes.resource):
            raise errors.invalid(f"SaveV2: a {tensor.dtype.name} has no stored form.")
    return []


@op(
    "RestoreV2(prefix: string, tensor_names: string, shape_and_slices: string) -> tensors: *dtypes",
    stateful=True,
    check_eagerly=True,
    differentiable=False,
)
def restore_op(
    prefix: Array, tensor_names: Array, shape_and_slices: Array, *, dtypes: DTypes
) -> list[Array]:
    with contextlib.closing(BundleReader(prefix.item())) as reader:
        for name, dtype in zip(tensor_names, dtypes):
            if reader.dtype(name) is not dtype:
                raise errors.invalid(
                    f"RestoreV2: {name!r} in {reader.prefix} was saved as "
                    f"{reader.dtype(name).name}, not {dtype.name}."
                )
        return list(map(reader.read, tensor_names, map(slices.parse, shape_and_slices)))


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
