"""The fused LSTM and GRU cells of TensorFlow 1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tapeflow._core.dtypes import TypeSet, float16, float32, int32
from tapeflow._core.op import composed_op
from tapeflow._core.tensor import Tensor
from tapeflow._library.spellings import with_gradient_of
from tapeflow._library.tensor_arrays import repeated
from tapeflow._ops import arithmetic, casting, joining, lists, sizes
from tapeflow._ops.transcendental import sigmoid, tanh

_LSTM = (
    "x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T)"
    " -> i: T, cs: T, f: T, o: T, ci: T, co: T, h: T"
)
_TYPES = TypeSet(float16, float32)


def _step(
    inputs: Sequence[Tensor], order: str, forget_bias: float, clip: float, peeps: bool
) -> list[Tensor]:
    """`order` says which columns of the weights belong to which gate."""
    x, before, h, w, wci, wcf, wco, b = inputs
    gates = dict(zip(order, joining.split(joining.concat([x, h], 1) @ w + b, 4, 1)))

    def gate(name: str, state: Tensor, peephole: Tensor, bias: float = 0) -> Tensor:
        return sigmoid(gates[name] + bias + (state * peephole if peeps else 0))

    i, f, ci = gate("i", before, wci), gate("f", before, wcf, forget_bias), tanh(gates["c"])
    cs = ci * i + before * f
    if clip > 0:  # which TensorFlow's gradient does not see
        cs = with_gradient_of(cs, arithmetic.maximum(arithmetic.minimum(cs, clip), -clip))
    o, co = gate("o", cs, wco), tanh(cs)
    return [i, cs, f, o, ci, co, co * o]


def _sequence(inputs: Sequence[Tensor], *settings: Any) -> list[Tensor]:
    """Returns each step's results, with zeros for the steps beyond `seq_len_max`."""
    count, x, cs, h, *weights = inputs

    def step(time: Tensor, state: Any) -> Any:
        cs, h, kept = state
        found = _step([x[time], cs, h, *weights], *settings)
        found[1].set_shape(cs.shape)
        found[6].set_shape(h.shape)
        return found[1], found[6], [lists.set_item(a, time, y) for a, y in zip(kept, found)]

    blank = lists.reserve(sizes.dims(x)[0], x.dtype)
    kept = repeated(casting.cast(count, int32), step, (cs, h, [blank] * 7))[2]
    return [lists.stack_op(items, sizes.shape(h), element_dtype=x.dtype) for items in kept]


@composed_op(f"LSTMBlockCell({_LSTM}", T=_TYPES)
def _lstm_cell(
    *inputs: Tensor, forget_bias: float = 1.0, cell_clip: float = 3.0, use_peephole: bool = False
) -> list[Tensor]:
    return _step(inputs, "icfo", forget_bias, cell_clip, use_peephole)


@composed_op(f"BlockLSTM(seq_len_max: int64, {_LSTM}", T=_TYPES)
def _lstm(
    *inputs: Tensor, forget_bias: float = 1.0, cell_clip: float = 3.0, use_peephole: bool = False
) -> list[Tensor]:
    return _sequence(inputs, "icfo", forget_bias, cell_clip, use_peephole)


@composed_op(f"BlockLSTMV2(seq_len_max: int64, {_LSTM}", T=_TYPES)
def _lstm_v2(*inputs: Tensor, cell_clip: float = 0.0, use_peephole: bool = False) -> list[Tensor]:
    return _sequence(inputs, "ifco", 0, cell_clip, use_peephole)


@composed_op(
    "GRUBlockCell(x: T, h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T) -> r: T, u: T, c: T, h: T",
    T=TypeSet(float32),
)
def _gru_cell(x: Tensor, h: Tensor, w_ru: Tensor, w_c: Tensor, b_ru: Tensor, b_c: Tensor) -> Any:
    r, u = joining.split(sigmoid(joining.concat([x, h], 1) @ w_ru + b_ru), 2, 1)
    c = tanh(joining.concat([x, h * r], 1) @ w_c + b_c)
    return [r, u, c, u * (h - c) + c]
