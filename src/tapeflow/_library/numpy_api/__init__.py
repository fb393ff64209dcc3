"""`tf.experimental.numpy`: NumPy's functions, composed from ops."""
