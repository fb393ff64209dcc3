"""Checkpoints in TensorFlow's format: a bundle of named tensors, one of which is an object graph."""
