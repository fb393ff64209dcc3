"""Exports: ragged and sparse tensors."""

from tapeflow._api.export import Export

EXPORTS = [
    Export("_library.ragged", into=("",), names="RaggedTensor RaggedTensorSpec"),
    Export("_library.sparse", into=("",), names="SparseTensor SparseTensorSpec"),
    Export("_library.sparse", into=("sparse",), names="SparseTensor"),
]
