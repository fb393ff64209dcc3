"""Exports: strings, hashes, and operations on sequences and sets."""

from tapeflow._api.export import Export

EXPORTS = [
    Export(
        "_ops.strings",
        into=("strings",),
        names="join length lower reduce_join strip substr unsorted_segment_join upper",
    ),
    Export("_ops.numerals", into=("", "strings"), names="as_string"),
    Export("_ops.numerals", into=("strings",), names="to_number"),
    Export(
        "_ops.hashing",
        into=("strings",),
        names="to_hash_bucket to_hash_bucket_fast to_hash_bucket_strong",
    ),
    Export("_ops.hashing", into=("",), names="fingerprint"),
]
