"""Files, and the formats that TensorFlow keeps in them."""
