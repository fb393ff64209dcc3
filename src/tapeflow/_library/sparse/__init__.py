"""Sparse tensors: the class and its spec, `tf.sparse`, and their versions of ordinary functions."""

from tapeflow._library.sparse.tensor import SparseTensor, SparseTensorSpec

__all__ = ["SparseTensor", "SparseTensorSpec"]
