"""The private names of TensorFlow that other libraries import, as thin views of real features."""
