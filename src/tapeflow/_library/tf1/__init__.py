"""What TensorFlow 1 computes in another way than its successor."""
