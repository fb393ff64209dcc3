"""Generated loads and stores, of scalars and of vectors at any stride."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tapeflow._compiler.llvm_text import INDEX, POINTER, Code, Value, type_name, type_suffix
from tapeflow._core import dtypes
from tapeflow._core.dtypes import DType

Index = Any  # a Python int, or a Value computed by the generated code


class Address(NamedTuple):
    """A pointer to elements of one dtype. Booleans take a byte each."""

    pointer: Value
    dtype: DType

    @property
    def _code(self) -> Code:
        return self.pointer.code

    @property
    def _stored(self) -> DType:
        return dtypes.uint8 if self.dtype.is_bool else self.dtype

    @property
    def _alignment(self) -> int:
        return self.dtype.size or 8

    def plus(self, index: Index) -> Address:
        """Moves on by some elements. A vector of indices gives a vector of pointers."""
        if type(index) is int and index == 0:
            return self
        index = self._code.value(index, INDEX)
        text = f"getelementptr {type_name(self._stored)}, {self.pointer}, {index}"
        return Address(self._code.emit(text, POINTER, index.lanes), self.dtype)

    def _lanes_apart(self, lanes: int, stride: int) -> Address:
        return self.plus(self._code.vector([lane * stride for lane in range(lanes)], INDEX))

    def load(self, lanes: int = 1, stride: int = 1) -> Value:
        """Returns a scalar if the stride is 0."""
        code, stored = self._code, self._stored
        if self.pointer.lanes > 1:
            value = self._masked("gather", self.pointer.lanes, self.pointer.lanes)
        elif lanes == 1 or stride in (0, 1):
            lanes = lanes if stride else 1
            text = f"load {type_name(stored, lanes)}, {self.pointer}, align {self._alignment}"
            value = code.emit(text, stored, lanes)
        elif stride == -1:
            return self.plus(1 - lanes).load(lanes).shuffle(range(lanes)[::-1])
        else:
            return self._lanes_apart(lanes, stride).load()
        return value.compare("!=", 0) if self.dtype.is_bool else value

    def load_first(self, count: int, lanes: int) -> Value:
        """Returns a vector of `count` elements and then zeros, and touches no memory beyond."""
        return self.load(lanes) if count >= lanes else self._masked("load", count, lanes)

    def _masked(self, kind: str, count: int, lanes: int) -> Value:
        code, stored = self._code, self._stored
        mask = code.vector([lane < count for lane in range(lanes)], dtypes.bool)
        alignment = code.constant(self._alignment, dtypes.int32)
        operands = [self.pointer, alignment, mask, code.constant(0, stored, lanes)]
        return code.call(self._intrinsic(kind, lanes), operands, stored, lanes)

    def _intrinsic(self, kind: str, lanes: int) -> str:
        pointer = type_suffix(POINTER, self.pointer.lanes)
        return f"llvm.masked.{kind}.{type_suffix(self._stored, lanes)}.{pointer}"

    def store(self, value: Value, stride: int = 1) -> None:
        code, lanes = self._code, value.lanes
        if self.dtype.is_bool:
            value = value.convert("zext", dtypes.uint8)
        if lanes == 1 or stride == 1:
            code.do(f"store {value}, {self.pointer}, align {self._alignment}")
            return
        places = self._lanes_apart(lanes, stride)
        alignment = code.constant(self._alignment, dtypes.int32)
        operands = [value, places.pointer, alignment, code.constant(True, dtypes.bool, lanes)]
        code.call(places._intrinsic("scatter", lanes), operands, None)

    def prefetch(self) -> None:
        """Starts to bring this line into the second-level cache. No address can make it fault."""
        options = [self._code.constant(number, dtypes.int32) for number in (0, 2, 1)]
        self._code.call("llvm.prefetch.p0", [self.pointer, *options], None)


def coordinates(index: Index, sizes: Sequence[int]) -> list[Index]:
    """Splits a row-major index into one for each axis."""
    found: list[Index] = []
    for axis, size in reversed(list(enumerate(sizes))):
        outer = index // size if math.prod(sizes[:axis]) > 1 else 0
        found.append(index - outer * size if size > 1 else 0)
        index = outer
    return found[::-1]


def dot(indices: Sequence[Index], strides: Sequence[int]) -> Index:
    return sum(index * stride for index, stride in zip(indices, strides) if stride)


def smaller(x: Index, y: Index) -> Index:
    if isinstance(x, Value):
        return x.at_most(y)
    return y.at_most(x) if isinstance(y, Value) else min(x, y)
