"""What the experiment scripts share. Importing the package does not import TensorFlow."""
