"""From an image file to 28x28 digits."""
