"""Data augmentation: small random affine transforms of training images."""

import numpy as np

from tf1_mnist.import_tf import tf

CENTER = 13.5


class Distortion:
    """A random affine transform for each image. It adds its ops to the default graph."""

    def __init__(self, seed: int, *, turn: float, zoom: float, shear: float, shift: float) -> None:
        """The limits: `turn` is in degrees, `zoom` a fraction of each axis, and `shift` in pixels."""
        self._seed, self._limits = seed, np.array([np.radians(turn), zoom, zoom, shear, shift, shift])
        with tf.name_scope("distortion"):
            self._images, self._transforms = (
                tf.placeholder(tf.float32, [None, 784]),
                tf.placeholder(tf.float32),
            )
            self._distorted = tf.raw_ops.ImageProjectiveTransformV3(
                images=tf.reshape(self._images, [-1, 28, 28, 1]),
                transforms=self._transforms,
                output_shape=[28, 28],
                fill_value=0.0,
                interpolation="BILINEAR",
            )

    def __call__(self, sess: tf.Session, images: np.ndarray, step: int) -> np.ndarray:
        """The transforms depend only on the seed and the step, so a resumed run repeats them."""
        samples = np.random.default_rng([self._seed, step]).uniform(-1, 1, (len(images), 6)) * self._limits
        angle, zoom_x, zoom_y, shear, shift_x, shift_y = samples.T
        cos, sin = np.cos(angle), np.sin(angle)
        # The op takes, for each pixel (x, y) of the result, its source: (ax + by + c, dx + ey + f).
        a, b = cos / (1 + zoom_x), (shear * cos - sin) / (1 + zoom_y)
        d, e = sin / (1 + zoom_x), (shear * sin + cos) / (1 + zoom_y)
        c, f = CENTER * (1 - a - b) + shift_x, CENTER * (1 - d - e) + shift_y
        transforms = np.column_stack([a, b, c, d, e, f, np.zeros((len(images), 2))])
        return sess.run(self._distorted, {self._images: images, self._transforms: transforms}).reshape(
            -1, 784
        )
