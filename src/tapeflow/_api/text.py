"""Exports: strings, hashes, and operations on sequences and sets."""

from tapeflow._api.export import Export

EXPORTS = [
    Export(
        "_ops.strings",
        into=("strings",),
        names="join length lower strip substr unsorted_segment_join upper",
    ),
    Export("_ops.numerals", into=("", "strings"), names="as_string"),
    Export("_ops.numerals", into=("strings",), names="to_number"),
    Export(
        "_ops.hashing",
        into=("strings",),
        names="to_hash_bucket to_hash_bucket_fast to_hash_bucket_strong",
    ),
    Export("_ops.hashing", into=("",), names="fingerprint"),
    Export("_ops.regexes", into=("strings",), names="regex_full_match regex_replace"),
    Export("_ops.printing", into=("strings",), names="format"),
    Export("_ops.unicode", into=("strings",), names="unicode_transcode"),
    Export("_ops.scripts", into=("strings",), names="unicode_script"),
    Export(
        "_library.text",
        into=("strings",),
        names="""
            bytes_split ngrams reduce_join split unicode_decode unicode_decode_with_offsets
            unicode_encode unicode_split unicode_split_with_offsets
        """,
    ),
    Export(
        "_library.compatibility",
        into=("compat",),
        names="""
            as_bytes as_str=as_text as_str_any as_text bytes_or_text_types complex_types
            integral_types path_to_str real_types
        """,
    ),
    Export("_library.sparse_sequences", into=("",), names="edit_distance"),
    Export("_library.sparse_sequences", into=("sets",), names="difference intersection size union"),
    Export(
        "_library.sparse_sequences",
        into=("nn",),
        names="ctc_beam_search_decoder ctc_greedy_decoder",
    ),
    Export(
        "_library.sparse_sequences",
        into=("compat.v1.nn",),
        names="ctc_beam_search_decoder=ctc_beam_search_decoder_v1 ctc_greedy_decoder",
    ),
    Export("_ops.ctc", into=("compat.v1.nn",), names="ctc_loss=ctc_loss_v1"),
    Export(
        "_library.feature_crosses",
        into=("sparse",),
        names="cross=sparse_cross cross_hashed=sparse_cross_hashed",
    ),
    Export(
        "_library.feature_crosses",
        into=("ragged",),
        names="cross=ragged_cross cross_hashed=ragged_cross_hashed",
    ),
]
