"""tf.saved_model.save, and the nests and specs that a SavedModel describes."""
