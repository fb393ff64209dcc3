"""Writes LLVM IR as text, which is many times quicker than building it from llvmlite's objects.

Only numbers and names made here go into the text: nothing that a user or a model file named does.
"""

from __future__ import annotations

import contextlib
import functools
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes
from tapeflow._core.dtypes import DType

INDEX = dtypes.int64
POINTER = dtypes.resource  # stands for LLVM's `ptr`

_PREDICATES = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


@functools.cache
def type_name(dtype: DType, lanes: int = 1) -> str:
    if dtype.is_integer:
        name = f"i{8 * dtype.size}"
    else:
        name = {"float32": "float", "float64": "double", "bool": "i1"}.get(dtype.name, "ptr")
    return name if lanes == 1 else f"<{lanes} x {name}>"


def type_suffix(dtype: DType, lanes: int) -> str:
    """Returns a type as an intrinsic's name spells it."""
    name = f"f{8 * dtype.size}" if dtype.is_floating else type_name(dtype).replace("ptr", "p0")
    return name if lanes == 1 else f"v{lanes}{name}"


class Value:
    """A scalar, or a vector of `lanes`. Operators write instructions, and spread scalars."""

    __slots__ = ("code", "dtype", "lanes", "number", "text")

    def __init__(self, code: Code, text: str, dtype: DType, lanes: int = 1, number: Any = None):
        self.code, self.text, self.dtype, self.lanes = code, text, dtype, lanes
        self.number = number  # what every lane holds, if it is a constant

    def __str__(self) -> str:
        return f"{type_name(self.dtype, self.lanes)} {self.text}"

    def spread(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        if self.number is not None:
            return self.code.constant(self.number, self.dtype, lanes)
        vector = type_name(self.dtype, lanes)
        first = self.code.emit(f"insertelement {vector} poison, {self}, i32 0", self.dtype, lanes)
        mask = f"<{lanes} x i32> zeroinitializer"
        return self.code.emit(f"shufflevector {first}, {vector} poison, {mask}", self.dtype, lanes)

    def matched(self, *others: Any) -> list[Value]:
        """Returns this and the others, which may be Python numbers, with as many lanes each."""
        values = [self, *(self.code.value(other, self.dtype) for other in others)]
        lanes = max(value.lanes for value in values)
        return [value.spread(lanes) for value in values]

    def binary(self, instruction: str, other: Any, dtype: DType | None = None) -> Value:
        x, y = self.matched(other)
        return self.code.emit(f"{instruction} {x}, {y.text}", dtype or x.dtype, x.lanes)

    def _by_kind(self, floating: str, signed: str, unsigned: str = "") -> str:
        if self.dtype.is_floating:
            return floating
        return unsigned if unsigned and self.dtype._kind in "ub" else signed

    def __add__(self, other: Any) -> Value:
        if type(other) is int and other == 0 and self.dtype.is_integer:
            return self
        return self.binary(self._by_kind("fadd", "add"), other)

    def __mul__(self, other: Any) -> Value:
        if type(other) is int and other == 1:
            return self
        return self.binary(self._by_kind("fmul", "mul"), other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Value:
        if type(other) is int and other == 0:
            return self
        return self.binary(self._by_kind("fsub", "sub"), other)

    def __rsub__(self, other: Any) -> Value:
        return self.code.value(other, self.dtype) - self

    def __truediv__(self, other: Any) -> Value:
        return self.binary(self._by_kind("fdiv", "sdiv", "udiv"), other)

    def __rtruediv__(self, other: Any) -> Value:
        return self.code.value(other, self.dtype) / self

    def __mod__(self, other: Any) -> Value:
        return self.binary(self._by_kind("frem", "srem", "urem"), other)

    def __floordiv__(self, other: int) -> Value:
        """Divides an index, which is never negative."""
        return self if other == 1 else self.binary("udiv", other)

    def __neg__(self) -> Value:
        return self.unary("fneg") if self.dtype.is_floating else 0 - self

    def __and__(self, other: Any) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Any) -> Value:
        return self.binary("or", other)

    def __xor__(self, other: Any) -> Value:
        return self.binary("xor", other)

    def __invert__(self) -> Value:
        return self ^ (True if self.dtype.is_bool else -1)

    def __lshift__(self, other: Any) -> Value:
        return self.binary("shl", other)

    def __rshift__(self, other: Any) -> Value:
        return self.binary(self._by_kind("", "ashr", "lshr"), other)

    def compare(self, symbol: str, other: Any) -> Value:
        """As Python compares: with a NaN, only != holds."""
        name = _PREDICATES[symbol]
        if self.dtype.is_floating:
            return self.binary(f"fcmp {'une' if name == 'ne' else 'o' + name}", other, dtypes.bool)
        sign = "" if name in ("eq", "ne") else self._by_kind("", "s", "u")
        return self.binary(f"icmp {sign}{name}", other, dtypes.bool)

    def __lt__(self, other: Any) -> Value:
        return self.compare("<", other)

    def __gt__(self, other: Any) -> Value:
        return self.compare(">", other)

    def select(self, chosen: Any, otherwise: Any) -> Value:
        dtype = (chosen if isinstance(chosen, Value) else otherwise).dtype
        test, x, y = self.matched(self.code.value(chosen, dtype), self.code.value(otherwise, dtype))
        return self.code.emit(f"select {test}, {x}, {y}", dtype, x.lanes)

    def at_least(self, bound: Any) -> Value:
        """A NaN stays one."""
        value, bound = self.matched(bound)
        return (bound > value).select(bound, value)

    def at_most(self, bound: Any) -> Value:
        value, bound = self.matched(bound)
        return (bound < value).select(bound, value)

    def unary(self, instruction: str) -> Value:
        return self.code.emit(f"{instruction} {self}", self.dtype, self.lanes)

    def convert(self, instruction: str, dtype: DType) -> Value:
        if type_name(dtype) == type_name(self.dtype):
            return Value(self.code, self.text, dtype, self.lanes)
        wanted = type_name(dtype, self.lanes)
        return self.code.emit(f"{instruction} {self} to {wanted}", dtype, self.lanes)

    def bitcast(self, dtype: DType) -> Value:
        return self.convert("bitcast", dtype)

    def intrinsic(self, name: str, *others: Any) -> Value:
        """Calls an LLVM intrinsic whose operands and result all have one type."""
        operands = self.matched(*others)
        dtype, lanes = self.dtype, operands[0].lanes
        return self.code.call(f"llvm.{name}.{type_suffix(dtype, lanes)}", operands, dtype, lanes)

    def fma(self, factor: Any, addend: Any) -> Value:
        return self.intrinsic("fmuladd", factor, addend)

    def shuffle(self, positions: Sequence[int], other: Value | None = None) -> Value:
        """Returns the lanes at `positions` of this vector followed by the other."""
        if self.lanes == 1:
            return self.spread(len(positions))
        if len(positions) == 1:
            return self.code.emit(f"extractelement {self}, i32 {positions[0]}", self.dtype)
        mask = self.code.vector(positions, dtypes.int32)
        text = f"shufflevector {self}, {other or self}, {mask}"
        return self.code.emit(text, self.dtype, len(positions))


class Local:
    """A variable of the generated function. LLVM keeps it in a register."""

    def __init__(self, code: Code, dtype: DType, lanes: int = 1) -> None:
        self.code, self.dtype, self.lanes = code, dtype, lanes
        self._address = code.at_entry(f"alloca {type_name(dtype, lanes)}")

    def get(self) -> Value:
        text = f"load {type_name(self.dtype, self.lanes)}, {self._address}"
        return self.code.emit(text, self.dtype, self.lanes)

    def set(self, value: Any) -> Local:
        self.code.do(
            f"store {self.code.value(value, self.dtype).spread(self.lanes)}, {self._address}"
        )
        return self


class Code:
    """One function's instructions."""

    def __init__(self, name: str, result: str, parameters: Sequence[DType]) -> None:
        self.parameters = [Value(self, f"%p{i}", dtype) for i, dtype in enumerate(parameters)]
        self.name = name
        self.declarations: dict[str, str] = {}
        self._head = f"define {result} @{name}({', '.join(map(str, self.parameters))}) #0 {{"
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._labels = 0

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def emit(self, instruction: str, dtype: DType, lanes: int = 1) -> Value:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name} = {instruction}")
        return Value(self, name, dtype, lanes)

    def at_entry(self, instruction: str) -> Value:
        """Computes a pointer at the start of the function, so that all of its blocks can use it."""
        name = f"%e{len(self._entry)}"
        self._entry.append(f"{name} = {instruction}")
        return Value(self, name, POINTER)

    def value(self, item: Any, dtype: DType) -> Value:
        return item if isinstance(item, Value) else self.constant(item, dtype)

    def constant(self, number: Any, dtype: DType, lanes: int = 1) -> Value:
        text = _spelling(number, dtype)
        if lanes > 1:
            text = f"splat ({type_name(dtype)} {text})"
        return Value(self, text, dtype, lanes, number)

    def vector(self, numbers: Sequence[Any], dtype: DType) -> Value:
        if len(numbers) == 1:
            return self.constant(numbers[0], dtype)
        name = type_name(dtype)
        items = ", ".join(f"{name} {_spelling(number, dtype)}" for number in numbers)
        return Value(self, f"<{items}>", dtype, len(numbers))

    def call(
        self, name: str | Value, operands: Sequence[Value], dtype: DType | None, lanes: int = 1
    ) -> Value:
        """Calls a function by name or through a pointer. `dtype` is None if it returns nothing."""
        result = "void" if dtype is None else type_name(dtype, lanes)
        if isinstance(name, str):
            types = ", ".join(type_name(x.dtype, x.lanes) for x in operands)
            self.declarations[name] = f"declare {result} @{name}({types})"
        callee = f"@{name}" if isinstance(name, str) else name.text
        text = f"call {result} {callee}({', '.join(map(str, operands))})"
        if dtype is None:
            self.do(text)
            return operands[0] if operands else self.constant(0, INDEX)
        return self.emit(text, dtype, lanes)

    def label(self) -> str:
        self._labels += 1
        return f"b{self._labels}"

    def begin(self, label: str) -> None:
        """Starts a block, into which the one before runs."""
        self._lines += [f"br label %{label}", f"{label}:"]

    def jump_if(self, condition: Value, label: str) -> None:
        following = self.label()
        self._lines += [f"br {condition}, label %{label}, label %{following}", f"{following}:"]

    @contextlib.contextmanager
    def when(self, condition: Value | bool) -> Iterator[None]:
        condition, inside, after = self.value(condition, dtypes.bool), self.label(), self.label()
        self._lines += [f"br {condition}, label %{inside}, label %{after}", f"{inside}:"]
        yield
        self.begin(after)

    @contextlib.contextmanager
    def loop(
        self, start: Any, stop: Any, step: int = 1, may_be_empty: bool = True
    ) -> Iterator[Any]:
        """Runs a block for each index in a range. If that is a single int, there is no loop."""
        if type(start) is int and type(stop) is int and start < stop <= start + step:
            yield start
            return
        counter, top = Local(self, INDEX).set(start), self.label()
        with (
            self.when(self.value(start, INDEX) < stop) if may_be_empty else contextlib.nullcontext()
        ):
            self.begin(top)
            index = counter.get()
            yield index
            following = index.binary("add nsw", step)
            counter.set(following)
            self.jump_if(following < stop, top)

    def unrolled(self, start: Any, stop: Any, copies: int) -> Iterator[tuple[Any, int]]:
        """Yields an index and a number for each copy of a loop's body. The range is not empty."""
        if copies > 1:
            rest = stop - (stop - start) % copies
            with self.loop(start, rest, copies) as first:
                for copy in range(copies):
                    yield first + copy, copy
                    # Or LLVM would begin with the loads of all copies, and run out of registers.
                    self.do('call void asm sideeffect "", "~{memory}"()')
            start = rest
        if isinstance(stop - start, Value) or start < stop:
            with self.loop(start, stop, may_be_empty=copies > 1) as index:
                yield index, 0

    def text(self) -> str:
        return "\n".join([self._head, *self._entry, *self._lines, "}"])


def module_text(functions: Sequence[Code], vector_bits: int) -> str:
    defined = {code.name for code in functions}
    declarations = {name: text for code in functions for name, text in code.declarations.items()}
    attributes = f'"prefer-vector-width"="{vector_bits}" "min-legal-vector-width"="{vector_bits}"'
    return "\n".join(
        [
            *(code.text() for code in functions),
            *(text for name, text in declarations.items() if name not in defined),
            f"attributes #0 = {{ nounwind {attributes} }}",
        ]
    )


def _spelling(number: Any, dtype: DType) -> str:
    if dtype.is_floating:
        rounded = float(np.float32(number)) if dtype is dtypes.float32 and number else number
        return "0x" + struct.pack(">d", rounded).hex().upper()
    return str(bool(number)).lower() if dtype.is_bool else str(int(number))
