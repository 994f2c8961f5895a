"""Data files, their discovery, and batches. Only `augment` imports TensorFlow."""
