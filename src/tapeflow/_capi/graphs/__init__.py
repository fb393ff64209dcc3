"""The C functions for graphs and sessions.

A `TF_Graph` is a `tf.Graph`, a `TF_Operation` one of its operations, and a `TF_Output` a tensor.
"""
