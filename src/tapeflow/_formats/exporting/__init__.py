"""Our ops and graphs as TensorFlow's NodeDefs, FunctionDefs and GraphDefs.

`functions.Writer` writes nodes, `functions.Library` keeps the functions that they name, and
`op_defs.op_def` describes an op.
"""
