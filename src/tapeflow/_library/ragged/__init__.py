"""Ragged tensors: the class and its spec, `tf.ragged`, and their versions of ordinary functions."""

from tapeflow._library.ragged.spec import RaggedTensorSpec
from tapeflow._library.ragged.tensor import RaggedTensor

__all__ = ["RaggedTensor", "RaggedTensorSpec"]
