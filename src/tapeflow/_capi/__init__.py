"""TensorFlow's C API. `declarations` explains how a function of it is written."""
