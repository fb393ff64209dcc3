"""Checkpoints in TensorFlow's format: named tensors, one of which is a graph of objects."""
