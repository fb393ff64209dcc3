"""tf.saved_model.load, for the models of TensorFlow 2 and TensorFlow 1."""
