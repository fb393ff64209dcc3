"""Runs TensorFlow's graphs by executing each node's op from our registry. Start at `program`."""
