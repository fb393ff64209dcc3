"""`tf.make_tensor_proto` and `tf.make_ndarray`."""

from __future__ import annotations

import math
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import constant
from tapeflow._core.shapes import as_shape
from tapeflow._core.state import executing_on, on_host
from tapeflow._core.tensor import Array
from tapeflow._protos import messages, tensors
from tapeflow._protos.messages import Message

# TensorFlow lists these elements one by one, however many there are.
_LISTED = dtypes.COMPLEX | dtypes.bool | dtypes.string | dtypes.uint16


def make_tensor_proto(
    values: Any,
    dtype: Any = None,
    shape: Any = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Message:
    """Returns a TensorProto of `values`, whose last one repeats if `shape` has room for more.

    `verify_shape` requires that very shape. `allow_broadcast` lets only a lone value repeat.
    """
    if allow_broadcast and verify_shape:
        raise ValueError(
            "make_tensor_proto: pass only one of `allow_broadcast` and `verify_shape`."
        )
    if isinstance(values, messages.tensor.TensorProto):
        return values
    with executing_on(None):
        tensor = on_host(constant(values, dtype))
    own = tensor._dims
    dims: Any = own if shape is None else tuple(as_shape(shape).as_list())
    given, room = math.prod(own), math.prod(dims)
    if (verify_shape and own != dims) or (allow_broadcast and given not in (1, room)):
        raise TypeError(f"make_tensor_proto: `values` has shape {own}, not {dims}.")
    if given > room:
        raise ValueError(f"make_tensor_proto: {given} values are too many for the shape {dims}.")
    proto = tensors.write_tensor(tensor, raw=given == room > 1 and tensor.dtype not in _LISTED)
    proto.tensor_shape.CopyFrom(tensors.write_shape(dims))
    return proto


def make_ndarray(tensor: Message) -> Array:
    """Returns the elements of a TensorProto."""
    return tensors.read_tensor(tensor)._array
