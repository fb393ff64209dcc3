"""Composite tensors that users define by annotating a class."""
