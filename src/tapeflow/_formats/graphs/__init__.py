"""TensorFlow 1's way of working: a `tf.Graph` of named operations, which a session runs.

A graph is a store of NodeDefs (`store`), and a target that exports each op into that store
(`graph`). A session has the importer trace one function for each set of feeds and fetches.
"""
