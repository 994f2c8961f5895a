"""What a script's `main` returns."""

from pathlib import Path

import numpy as np

from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import tf
from tf1_mnist.storage import checkpoints
from tf1_mnist.storage.records import Result


class FinishedRun(Result, kw_only=True):
    """Has every key of result.json as an attribute, such as `test_accuracy`."""

    folder: Path

    def weights(self) -> dict[str, np.ndarray]:
        """The trained variables, by name."""
        with checkpoints.load_run(self.folder) as (sess, _):
            return sess.run({variable.op.name: variable for variable in tf.trainable_variables()})

    def classify(self, images: np.ndarray) -> np.ndarray:
        """The digit in each 28x28 image, light on black: floats from 0 to 1, or integers from 0 to 255."""
        images = np.asarray(images)
        if not images.size or (images.shape[-1:] != (784,) and images.squeeze().shape[-2:] != (28, 28)):
            raise UserError(f"the images have shape {images.shape}; give [n, 784] or [n, 28, 28]")
        if images.dtype.kind == "f" and images.max() > 2:
            raise UserError(f"the images have floats up to {images.max():g}; divide them by 255")
        pixels = images / (255 if images.dtype.kind in "iu" else 1)
        with checkpoints.load_run(self.folder) as (sess, _):
            return checkpoints.load_signature(self.folder).predict_probabilities(sess, pixels).argmax(axis=1)

    def __repr__(self) -> str:
        name, value = (
            ("loss", self.test_loss) if self.test_accuracy is None else ("accuracy", self.test_accuracy)
        )
        return f"<run of {self.experiment}: test {name} {value and round(value, 4)}, in {self.folder}>"
