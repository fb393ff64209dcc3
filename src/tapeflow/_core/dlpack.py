"""Lends tensors to other array libraries, and borrows theirs, through DLPack.

NumPy makes and consumes the capsules, and so runs each deleter, once. Memory that has crossed is
never written from this side: a variable updates in place only an array that it allocated and
that nothing else refers to, and an export is such a reference.
"""

from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_void_p, py_object
from typing import Any

import numpy as np

from tapeflow._core import deferral, dtypes, errors
from tapeflow._core.cell import aligned_copy
from tapeflow._core.settings import settings
from tapeflow._core.tensor import DLPACK_HOST, Array, EagerTensor, wrap

_VERSION = (1, 0)
_UINT, _BFLOAT = 1, 4  # DLDataTypeCode
_UNUSED, _USED = b"dltensor", b"used_dltensor"  # a capsule only points to its name
_Capsule = type(np.empty(0).__dlpack__())


def to_dlpack(tf_tensor: EagerTensor) -> Any:
    """Returns a capsule that one consumer may take. It shares the tensor's memory: do not write."""
    if not isinstance(tf_tensor, EagerTensor):
        raise errors.invalid(
            f"to_dlpack: `tf_tensor` must be an eager tensor, not {type(tf_tensor).__name__}. "
            "For a variable, pass `variable.read_value()`."
        )
    try:
        return export(tf_tensor)
    except BufferError as error:
        raise errors.invalid(f"to_dlpack: {error}") from None


def export(
    tensor: EagerTensor,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """Does `tensor.__dlpack__`, whose arguments and errors the array API standard sets."""
    if stream is not None:
        raise RuntimeError(f"Host memory has no streams, so `stream` must be None, not {stream!r}.")
    if dl_device is not None and tuple(dl_device) != DLPACK_HOST:
        raise BufferError(f"`dl_device` must be the host, {DLPACK_HOST}, not {dl_device}.")
    array, is_bfloat = tensor._array, tensor.dtype is dtypes.bfloat16
    if array.dtype.hasobject:
        raise BufferError(f"DLPack has no type for a tensor of dtype {tensor.dtype.name}.")
    view = array.view(np.uint16) if is_bfloat else array.view()
    has_flags = max_version is not None and max_version[0] >= _VERSION[0]
    if obstacle := _obstacle_to_sharing(view, has_flags):
        if copy is False:
            raise BufferError(f"`copy` is False, but the tensor {obstacle}.")
        copy = True
    if copy:
        view = aligned_copy(view)
    else:
        _note_sharing()
        view.flags.writeable &= not has_flags
    capsule = view.__dlpack__(max_version=max_version)
    if is_bfloat:
        _header(capsule).code = _BFLOAT
    return capsule


def _note_sharing() -> None:
    """The other library may reuse the memory once the tensor is gone, so ops must not wait."""
    settings.shares_memory = True
    deferral.flush()


def _obstacle_to_sharing(array: Array, has_flags: bool) -> str | None:
    # TensorFlow refuses any other layout, and PyTorch cannot take negative strides.
    if not array.flags.c_contiguous:
        return f"is a view of shape {array.shape} with strides {array.strides}, not contiguous"
    if not (array.flags.writeable or has_flags):
        return "is in read-only memory, which a capsule older than DLPack 1.0 cannot say"
    return None


def from_dlpack(dlcapsule: Any) -> EagerTensor:
    """Returns a tensor on the memory of a capsule, or of an object that has `__dlpack__`.

    The producer must not write to that memory while the tensor, or a view of it, is in use.
    """
    capsule = _capsule_of(dlcapsule)
    header = _header(capsule)
    try:
        if (header.code, header.bits) == (_BFLOAT, 16):
            array = _consume_bfloat(capsule, header)
        else:
            array = np.from_dlpack(_Offer(capsule))
    except (BufferError, RuntimeError) as error:
        raise errors.invalid(
            f"from_dlpack: cannot take a tensor with type code {header.code}, {header.bits} bits "
            f"and {header.lanes} lanes, on the device {tuple(header.device)}. {error}"
        ) from None
    _note_sharing()
    # Kernels take any strides, but compiled code assumes that elements are aligned to their size.
    return wrap(array if array.flags.aligned else array.copy(), dtypes.BY_NUMPY[array.dtype])


def to_address(tensor: EagerTensor) -> int:
    """Returns the address of a DLManagedTensor, whose deleter the caller must see run."""
    capsule = to_dlpack(tensor)
    address = _address_in(capsule, _UNUSED)
    _rename(capsule, _USED)
    return address


def from_address(address: int) -> EagerTensor:
    """Takes a DLManagedTensor. One that is refused stays the caller's."""
    return from_dlpack(_new_capsule(address, _UNUSED, None))


def _capsule_of(source: Any) -> Any:
    if isinstance(source, _Capsule):
        return source
    if not hasattr(source, "__dlpack__"):
        raise TypeError(
            "from_dlpack: `dlcapsule` must be a DLPack capsule or have `__dlpack__`, "
            f"but is of type {type(source).__name__}."
        )
    try:
        return source.__dlpack__(max_version=_VERSION)
    except TypeError:  # a producer older than DLPack 1.0
        return source.__dlpack__()


def _consume_bfloat(capsule: Any, header: _Header) -> Array:
    """NumPy's DLPack has no bfloat16, so the elements cross as uint16."""
    header.code = _UINT
    try:
        bits = np.from_dlpack(_Offer(capsule))
    finally:
        header.code = _BFLOAT  # the header is the producer's
    return bits.view(dtypes.bfloat16._numpy)


class _Offer:
    """Presents a capsule to `np.from_dlpack`, which takes only producers."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, /, **_: Any) -> Any:
        return self._capsule


class _Header(ctypes.Structure):
    """The start of a DLTensor, with which an unversioned capsule's contents begin."""

    _fields_ = (
        ("data", c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
    )


class _Versioned(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", ctypes.c_uint64),
        ("header", _Header),
    )


def _python_api(name: str, *types: Any) -> Any:
    """Returns a prototype of our own, since other libraries set `argtypes` on the shared ones."""
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


_name_of = _python_api("PyCapsule_GetName", c_char_p, py_object)
_rename = _python_api("PyCapsule_SetName", ctypes.c_int, py_object, c_char_p)
_address_in = _python_api("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
_new_capsule = _python_api("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)


def _header(capsule: Any) -> _Header:
    """Returns a view of an unused capsule's header, valid until its deleter runs."""
    name = _name_of(capsule)
    if name == _UNUSED:
        return _Header.from_address(_address_in(capsule, name))
    if name != b"dltensor_versioned":
        raise errors.invalid(
            f"from_dlpack: `dlcapsule` must be named 'dltensor' or 'dltensor_versioned', not "
            f"{name and name.decode(errors='replace')!r}. A capsule can be consumed only once."
        )
    managed = _Versioned.from_address(_address_in(capsule, name))
    if managed.major != _VERSION[0]:
        raise errors.invalid(
            f"from_dlpack: `dlcapsule` is of DLPack {managed.major}.{managed.minor}, "
            f"but only version {_VERSION[0]} is understood."
        )
    return managed.header
