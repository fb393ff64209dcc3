"""Hashes of strings and tensors. Models store these values, so they equal TensorFlow's."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from tapeflow._core import errors
from tapeflow._core.dtypes import ANY
from tapeflow._core.op import op
from tapeflow._core.overloads import elementwise
from tapeflow._core.schema import Ints
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import strings

Hash = Callable[[bytes], int]

_MASK = 2**64 - 1
_MURMUR = 0xC6A4A7935BD1E995
SEED = 0xDECAFCAFFE


@functools.cache
def farmhash() -> Hash:
    """Returns FarmHash's Fingerprint64."""
    try:
        from farmhash import Fingerprint64
    except ImportError as error:
        raise ImportError("Hashing with FarmHash needs `pip install cityhash`.") from error
    return Fingerprint64


def siphash(op_name: str, key: Ints) -> Hash:
    """Returns SipHash-2-4 under a key of two 64-bit integers."""
    from siphash24 import siphash24

    if len(key) != 2:
        raise errors.invalid(f"{op_name}: the key must be two integers, not {list(key)}.")
    secret = struct.pack("<2Q", *(half & _MASK for half in key))
    return lambda text: siphash24(text, key=secret).intdigest() & _MASK


def murmur(text: bytes) -> int:
    """Austin Appleby's MurmurHash64A."""
    words, rest = divmod(len(text), 8)
    state = SEED ^ (len(text) * _MURMUR & _MASK)
    for word in struct.unpack_from(f"<{words}Q", text):
        word = word * _MURMUR & _MASK
        state = (state ^ (word ^ word >> 47) * _MURMUR) * _MURMUR & _MASK
    if rest:
        state = (state ^ int.from_bytes(text[-rest:], "little")) * _MURMUR & _MASK
    state = (state ^ state >> 47) * _MURMUR & _MASK
    return state ^ state >> 47


def combined(first: Array, second: Array) -> Array:
    """Returns the fingerprints of pairs, from the uint64 fingerprints of their members."""

    def mixed(words: Array) -> Array:
        return words ^ words >> 47

    state = (first ^ _MURMUR ^ mixed(second * _MURMUR) * _MURMUR) * _MURMUR
    return mixed(mixed(state) * _MURMUR)


def _buckets(op_name: str, function: Hash, texts: Array, count: int) -> Array:
    if count < 1:
        raise errors.invalid(f"{op_name}: `num_buckets` must be at least 1, not {count}.")
    return strings.each(function, texts, np.uint64) % np.uint64(count)


@op("StringToHashBucketFast(input: string) -> output: int64", differentiable=False)
def fast_op(input: Array, *, num_buckets: int) -> Array:
    return _buckets(fast_op.name, farmhash(), input, num_buckets)


@op("StringToHashBucketStrong(input: string) -> output: int64", differentiable=False)
def strong_op(input: Array, *, num_buckets: int, key: Ints) -> Array:
    return _buckets(strong_op.name, siphash(strong_op.name, key), input, num_buckets)


@op("StringToHashBucket(string_tensor: string) -> output: int64", differentiable=False)
def legacy_op(string_tensor: Array, *, num_buckets: int) -> Array:
    return _buckets(legacy_op.name, murmur, string_tensor, num_buckets)


for _op in (fast_op, strong_op, legacy_op):
    _op.shape(strings.same_shape)


@op(
    "Fingerprint(data: T, method: string) -> fingerprint: uint8",
    T=ANY,
    differentiable=False,
    check_eagerly=True,
)
def fingerprint_op(data: Array, method: Array) -> Array:
    if method.item() != b"farmhash64":
        raise errors.invalid(f"Fingerprint: the only method is farmhash64, not {method.item()!r}.")
    rows = data.reshape(len(data), math.prod(data.shape[1:]))
    if data.dtype.hasobject:
        rows = strings.each(farmhash(), rows, "<u8")
        if rows.shape[1] == 1:
            return rows.view(np.uint8)
    hashes = np.fromiter(map(farmhash(), map(np.ndarray.tobytes, rows)), "<u8", len(rows))
    return hashes[:, None].view(np.uint8)


@fingerprint_op.shape
def _fingerprint_shape(data: Tensor, method: Tensor) -> Dims:
    strings.require_rank("Fingerprint", 0, method=method)
    if data.ndim == 0:
        raise errors.invalid("Fingerprint: `data` needs a batch axis, but is a scalar.")
    return (data._dims[0] if data._dims else None, 8)


@elementwise("input")
def to_hash_bucket_fast(input: Any, num_buckets: int, name: str | None = None) -> Tensor:
    """Returns each string's FarmHash fingerprint modulo `num_buckets`."""
    return fast_op(input, num_buckets=num_buckets)


@elementwise("input")
def to_hash_bucket_strong(
    input: Any, num_buckets: int, key: Any, name: str | None = None
) -> Tensor:
    """Returns each string's SipHash modulo `num_buckets`. `key` is two secret integers."""
    return strong_op(input, num_buckets=num_buckets, key=key)


@elementwise("input")
def to_hash_bucket(input: Any, num_buckets: int, name: str | None = None) -> Tensor:
    """Returns each string's MurmurHash modulo `num_buckets`. `to_hash_bucket_fast` is faster."""
    return legacy_op(input, num_buckets=num_buckets)


def fingerprint(data: Any, method: Any = "farmhash64", name: str | None = None) -> Tensor:
    """Returns eight bytes for each item along the first axis, which depend only on its contents."""
    return fingerprint_op(data, method)
