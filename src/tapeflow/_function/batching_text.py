"""Batching rules for the ops that treat each string, or each key of a table, on its own."""

from __future__ import annotations

from typing import Any

from tapeflow._function.batches import Batch, Call, NoRuleError, batches, on_first_input

batches("""
    AsString StringToNumber StringLength StringLower StringUpper StringStrip StringToHashBucket
    StringToHashBucketFast StringToHashBucketStrong RegexReplace RegexFullMatch StaticRegexReplace
    StaticRegexFullMatch
""")(on_first_input)


@batches("DecodeCSV")
def _decode_csv(call: Call, records: Batch, defaults: list[Batch]) -> Any:
    return call(records.stacked, [default.shared for default in defaults])


@batches("LookupTableFindV2")
def _find(call: Call, table: Batch, keys: Batch, default: Batch) -> Any:
    if default.rank or keys.shape != call.traced_outputs[0].shape:
        raise NoRuleError
    return call(table.shared, keys.stacked, default.shared)
