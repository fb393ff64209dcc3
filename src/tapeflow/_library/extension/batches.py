"""Extension types that datasets and `tf.map_fn` can stack and slice."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tapeflow._core import errors, nest
from tapeflow._core.composite import TypeSpec
from tapeflow._core.shapes import TensorShape
from tapeflow._core.specs import TensorSpec, type_spec_from_value
from tapeflow._library.extension.values import ExtensionType, leaves_of, map_fields
from tapeflow._ops import joining


class ExtensionTypeBatchEncoder:
    """Turns a value into tensors whose stack stands for a stack of values.

    This one gives the fields as they are. A type sets `__batch_encoder__` to use another.
    """

    def batch(self, spec: Any, batch_size: int | None) -> Any:
        size = TensorShape([batch_size])
        return _reshaped(spec, size.concatenate, lambda part: part._batch(batch_size))

    def unbatch(self, spec: Any) -> Any:
        return _reshaped(spec, lambda shape: shape[1:], lambda part: part._unbatch())

    def encode(self, spec: Any, value: Any, minimum_rank: int = 0) -> Any:
        pairs = zip(leaves_of(spec), leaves_of(value))
        return tuple(part for like, part in pairs if isinstance(like, TypeSpec))

    def decode(self, spec: Any, encoded_value: Any) -> Any:
        return spec._filled(encoded_value)

    def encoding_specs(self, spec: Any) -> Any:
        return tuple(part for part in leaves_of(spec) if isinstance(part, TypeSpec))


def _reshaped(spec: Any, of_shape: Callable[..., Any], of_composite: Callable[..., Any]) -> Any:
    def change(leaf: Any) -> Any:
        if isinstance(leaf, TensorSpec):
            return TensorSpec(of_shape(leaf.shape), leaf.dtype)
        if isinstance(leaf, TypeSpec):
            if not hasattr(leaf, "_batch"):
                raise TypeError(f"{spec} holds a {leaf}, which has no batched form.")
            return of_composite(leaf)
        return of_shape(leaf) if isinstance(leaf, TensorShape) else leaf

    return spec._of(map_fields(change, spec))


class BatchableExtensionType(ExtensionType):
    """An extension type of which a batch is a value of the same type."""

    __batch_encoder__ = ExtensionTypeBatchEncoder()

    class Spec:
        @property
        def _encoder(self: Any) -> Any:
            return self.value_type.__batch_encoder__

        def _batch(self, batch_size: int | None) -> Any:
            return self._encoder.batch(self, batch_size)

        def _unbatch(self) -> Any:
            return self._encoder.unbatch(self)

        def _stack(self, elements: Sequence[Any]) -> Any:
            def stack(spec: Any, *parts: Any) -> Any:
                return joining.stack(parts) if isinstance(spec, TensorSpec) else spec._stack(parts)

            specs = self._encoder.encoding_specs(self)
            rows = [nest.flatten(self._encoder.encode(self, x)) for x in elements]
            stacks = nest.pack_sequence_as(specs, list(map(stack, nest.flatten(specs), *rows)))
            return self._encoder.decode(self._batch(len(elements)), stacks)

        def _unstack(self, value: Any) -> list[Any]:
            def unstack(part: Any) -> list[Any]:
                spec: Any = type_spec_from_value(part)
                return list(part) if isinstance(spec, TensorSpec) else spec._unstack(part)

            encoded, row = self._encoder.encode(self, value, minimum_rank=1), self._unbatch()
            columns = list(map(unstack, nest.flatten(encoded)))
            if len(lengths := set(map(len, columns))) > 1:
                raise errors.invalid(f"The fields of {self} differ in length: {sorted(lengths)}.")
            rows = (nest.pack_sequence_as(encoded, parts) for parts in zip(*columns))
            return [self._encoder.decode(row, parts) for parts in rows]


def _encoded(leaf: Any, minimum_rank: int = 0) -> Any:
    """Replaces an extension value or spec by its encoding, at every depth."""
    if isinstance(leaf, BatchableExtensionType):
        parts = leaf.__batch_encoder__.encode(leaf._type_spec, leaf, minimum_rank)
    elif isinstance(leaf, BatchableExtensionType.Spec):
        parts = leaf._encoder.encoding_specs(leaf)
    elif isinstance(leaf, (ExtensionType, ExtensionType.Spec)):
        raise TypeError(f"map_fn: {leaf!r} is not of a BatchableExtensionType.")
    else:
        return leaf
    return nest.map_structure(lambda part: _encoded(part, minimum_rank), parts)


def _decoded(specs: Any, leaves: Any) -> Any:
    """Undoes `_encoded` for a nest of specs, given an iterator over the encodings' leaves."""

    def decode(spec: Any) -> Any:
        if not isinstance(spec, BatchableExtensionType.Spec):
            return next(leaves)
        return spec._encoder.decode(spec, _decoded(spec._encoder.encoding_specs(spec), leaves))

    return nest.map_structure(decode, specs)


def map_encoded(map_fn: Callable[..., Any], fn: Any, elems: Any, signature: Any) -> Any:
    """Has `map_fn` work on the encodings of the extension values among its rows and results."""

    def row_spec(leaf: Any) -> Any:
        spec: Any = type_spec_from_value(leaf)
        return spec.dtype if isinstance(spec, TensorSpec) else spec._unbatch()

    def flat(structure: Any, minimum_rank: int = 0) -> list[Any]:
        return nest.flatten([_encoded(leaf, minimum_rank) for leaf in nest.flatten(structure)])

    def on_encodings(row: list[Any]) -> list[Any]:
        result = fn(_decoded(rows, iter(row)))
        nest.assert_same_structure(signature, result)
        return flat(result)

    def batched(spec: Any) -> Any:
        return spec._batch(count) if isinstance(spec, BatchableExtensionType.Spec) else spec

    columns = flat(elems, 1)
    rows = nest.map_structure(row_spec, elems)
    signature = rows if signature is None else signature
    results = map_fn(on_encodings, columns, fn_output_signature=flat(signature))
    count = results[0].shape[0] if results else None
    return _decoded(nest.map_structure(batched, signature), iter(results))
