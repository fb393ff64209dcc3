"""Batching rules for the ops that decode records."""

from __future__ import annotations

from typing import Any

from tapeflow._function.batches import Batch, Call, NoRuleError, batches, on_first_input

batches("""
    EncodeBase64 DecodeBase64 DecodeCompressed DecodeJSONExample DecodeRaw DecodePaddedRaw
""")(on_first_input)


@batches("ParseExampleV2")
def _parse_example(call: Call, serialized: Batch, names: Batch, *settings: Any) -> Any:
    """Only features of a fixed shape are sure to stack."""
    *keys, defaults = settings
    attrs = call.attrs
    is_fixed = all(shape.is_fully_defined() for shape in attrs["dense_shapes"])
    if serialized.rank or attrs["num_sparse"] or attrs["ragged_value_types"] or not is_fixed:
        raise NoRuleError
    labels = names.tensor if names.shape.num_elements() == 0 else names.stacked
    shared = [each.shared for each in keys]
    return call(serialized.stacked, labels, *shared, [each.shared for each in defaults])
