"""Parts of a tensor, which a bundle may store apart: a start and a length along each axis."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from tapeflow._core import errors

WHOLE_AXIS = (0, -1)

Extents = tuple[tuple[int, int], ...]


class Slice(NamedTuple):
    whole: tuple[int, ...]  # the shape of the tensor that it is part of
    extents: Extents

    @property
    def ranges(self) -> list[range]:
        return [
            range(size) if length == -1 else range(start, start + length)
            for size, (start, length) in zip(self.whole, self.extents)
        ]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.ranges))

    def fits(self) -> bool:
        return len(self.whole) == len(self.extents) and all(
            start >= 0 and length >= -1 and start + max(length, 0) <= size < 2**63
            for size, (start, length) in zip(self.whole, self.extents)
        )

    def overlap(self, other: Slice) -> list[range]:
        pairs = zip(self.ranges, other.ranges)
        return [range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs]

    def locate(self, region: Sequence[range]) -> tuple[slice, ...]:
        """Returns where a region of the whole tensor lies in this part."""
        pairs = zip(region, self.ranges)
        return tuple(slice(a.start - own.start, a.stop - own.start) for a, own in pairs)

    def fields(self) -> dict[str, Any]:
        """Returns the fields of a TensorSliceProto."""
        return {"extent": [{"start": at, "length": None if n < 0 else n} for at, n in self.extents]}

    def key(self, name: bytes) -> bytes:
        """Returns the key of this part's entry, in an encoding that sorts as the numbers do."""
        escapes = {0x00: b"\x00\xff", 0xFF: b"\xff\x00"}
        escaped = b"".join(escapes.get(byte, bytes([byte])) for byte in name)
        rank = bytes([1, len(self.extents)] if self.extents else [0])
        numbers = map(_ordered, itertools.chain(*self.extents))
        return b"".join([b"\x00", escaped, b"\x00\x01", rank, *numbers])


def _ordered(number: int) -> bytes:
    """A number of n bytes starts with n ones. Only -1 is ever negative here."""
    if number == -1:
        return b"\x7f"
    size = number.bit_length() // 7 + 1
    return (((1 << size) - 1) << 7 * size | number).to_bytes(size, "big")


def whole(shape: Sequence[int]) -> Slice:
    return Slice(tuple(shape), (WHOLE_AXIS,) * len(shape))


def parse(text: bytes) -> Slice | None:
    """Reads a shape and a slice, such as b"4 5 0,2:-". Empty text, for all of a tensor, is None."""
    if not text:
        return None
    try:
        *sizes, extents = text.split()
        axes = [WHOLE_AXIS if axis == b"-" else axis.split(b",") for axis in extents.split(b":")]
        part = Slice(tuple(map(int, sizes)), tuple((int(a), int(b)) for a, b in axes))
        if part.fits():
            return part
    except ValueError:
        pass
    raise errors.invalid(f"{text!r} is not a shape and a slice within it, such as '4 5 0,2:-'.")
