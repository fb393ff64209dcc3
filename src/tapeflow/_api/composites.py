"""Exports: ragged and sparse tensors."""

from tapeflow._api.export import Export

EXPORTS = [
    Export("_library.ragged", into=("",), names="RaggedTensor RaggedTensorSpec"),
    Export("_library.ragged.creation", into=("ragged",), names="constant range"),
    Export("_library.ragged.broadcasting", into=("ragged",), names="map_flat_values"),
    Export("_library.ragged.joins", into=("ragged",), names="stack"),
    Export(
        "_library.ragged.partition",
        into=("ragged",),
        names="row_splits_to_segment_ids segment_ids_to_row_splits",
    ),
    Export(
        "_library.ragged.selection", into=("ragged",), names="boolean_mask stack_dynamic_partitions"
    ),
    Export("_library.sparse", into=("",), names="SparseTensor SparseTensorSpec"),
    Export("_library.sparse", into=("sparse",), names="SparseTensor"),
    Export(
        "_library.sparse.layout",
        into=("sparse",),
        names="""
            concat expand_dims eye fill_empty_rows from_dense mask reorder reset_shape reshape
            retain slice split to_dense to_indicator transpose
        """,
    ),
    Export(
        "_library.sparse.maths",
        into=("sparse",),
        names="""
            add map_values maximum minimum reduce_max reduce_sum segment_mean segment_sqrt_n
            segment_sum softmax sparse_dense_matmul
        """,
    ),
    Export("_library.bags", into=("sparse",), names="bincount=sparse_bincount"),
    Export(
        "_library.bags", into=("nn",), names="embedding_lookup_sparse safe_embedding_lookup_sparse"
    ),
]
