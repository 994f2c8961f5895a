"""The training, validation and test splits, and their batches."""

from typing import Any, NamedTuple

import numpy as np

from tf1_mnist.datasets.contents import Contents
from tf1_mnist.errors import UserError

VALIDATION_SIZE = 5000


class DataSet:
    """One split, with the signatures of TensorFlow 1.15's. As there, `next_batch` reorders `images`.

    Tutorials assign to `_images`, `_labels`, `_num_examples`, `_epochs_completed` and `_index_in_epoch`,
    so those names keep their meaning.
    """

    def __init__(
        self,
        images: np.ndarray,
        labels: np.ndarray,
        fake_data: bool = False,
        one_hot: bool = False,  # as in the original, it describes only fake data
        dtype: Any = np.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        check_not_fake(fake_data)
        self._dtype = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))  # a TensorFlow or a NumPy type
        if self._dtype not in (np.float32, np.uint8):
            raise TypeError(f"dtype must be float32 or uint8, not {self._dtype}")
        if len(images) != len(labels):
            raise ValueError(f"there are {len(images)} images but {len(labels)} labels")
        self._pixels = images.reshape(len(images), np.prod(images.shape[1:])) if reshape else images
        self._stored = {
            "labels": labels
        }  # and "images" from their first use: floats take four times the memory
        self._num_examples, self._seed = len(images), seed
        self._order_key = (-1, 0)  # the epoch and the size of the last shuffle
        self._pending_rows: np.ndarray | None = None  # a shuffle, until `images` or `labels` is used
        self._original_rows = np.arange(len(images))  # of each stored row
        self.seek(0)

    def _get_array(self, name: str) -> np.ndarray:
        self._apply_shuffle()
        if name not in self._stored:
            self._stored[name] = self._convert_pixels(self._pixels)
        return self._stored[name]

    def _set_array(self, name: str, values: np.ndarray) -> None:
        self._apply_shuffle()
        self._stored[name] = values

    def _apply_shuffle(self) -> None:
        if (rows := self._pending_rows) is not None:
            self._stored = {name: np.take(values, rows, axis=0) for name, values in self._stored.items()}
            self._pixels = self._pixels if "images" in self._stored else self._pixels[rows]
            self._original_rows, self._pending_rows = self._original_rows[rows], None

    def _convert_pixels(self, pixels: np.ndarray) -> np.ndarray:
        if self._dtype == np.uint8:
            return pixels.copy()
        buffer = np.empty(pixels.size + 16, np.float32)
        start = -buffer.ctypes.data % 64 // 4  # TensorFlow copies any array that is not aligned to 64 bytes
        images = buffer[start : start + pixels.size].reshape(pixels.shape)
        images[...] = pixels
        images *= np.float32(1 / 255)
        return images

    images = _images = property(
        lambda self: self._get_array("images"), lambda self, x: self._set_array("images", x)
    )
    labels = _labels = property(
        lambda self: self._get_array("labels"), lambda self, x: self._set_array("labels", x)
    )
    num_examples = property(
        lambda self: self._num_examples, lambda self, n: setattr(self, "_num_examples", n)
    )

    @property
    def epochs_completed(self) -> int:
        """As in the original, an epoch counts once a batch has reached past its end."""
        return self._epochs_completed

    @property
    def examples_seen(self) -> int:
        return self._epochs_completed * self._num_examples + self._index_in_epoch

    def seek(self, examples_seen: int) -> None:
        """Continue as if `next_batch` had already returned this many examples."""
        self._epochs_completed = (examples_seen - 1) // self._num_examples if examples_seen else 0
        self._index_in_epoch = examples_seen - self._epochs_completed * self._num_examples

    def next_batch(
        self, batch_size: int, fake_data: bool = False, shuffle: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next images and labels. A batch that crosses an epoch's end continues in the next epoch."""
        check_not_fake(fake_data)
        if batch_size < 1 or self._num_examples == 0:
            raise ValueError(f"cannot take a batch of {batch_size} from {self._num_examples} examples")
        images, labels = self._take_from_epoch(batch_size, shuffle)
        while len(images) < batch_size:
            more_images, more_labels = self._take_from_epoch(batch_size - len(images), shuffle)
            images, labels = np.concatenate([images, more_images]), np.concatenate([labels, more_labels])
        return images, labels

    def take(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The images and labels at `indices`. Unlike `images[indices]`, it converts only those to floats."""
        rows = indices if self._pending_rows is None else self._pending_rows[indices]
        labels = np.asarray(self._stored["labels"]).take(rows, axis=0)
        if "images" in self._stored:  # the caller may have changed them
            return np.asarray(self._stored["images"]).take(rows, axis=0), labels
        return self._convert_pixels(self._pixels.take(rows, axis=0)), labels

    def _take_from_epoch(self, max_count: int, shuffle: bool) -> tuple[np.ndarray, np.ndarray]:
        if self._index_in_epoch >= self._num_examples:
            self._epochs_completed, self._index_in_epoch = self._epochs_completed + 1, 0
        epoch, start, count = self._epochs_completed, self._index_in_epoch, self._num_examples
        if shuffle and (start == 0 or self._order_key != (epoch, count)):
            if self._seed is None:  # as in the original, `np.random.seed` then decides the order
                self._seed = np.random.randint(2**31)
            if len(self._original_rows) != count:
                self._apply_shuffle()
                self._original_rows = np.arange(count)
            # The order depends on the seed and the epoch alone, so that `seek` works.
            rng = np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=[epoch]))
            self._pending_rows = np.argsort(self._original_rows)[rng.permutation(count)]
        self._order_key, self._index_in_epoch = (epoch, count), min(start + max_count, count)
        return self.take(np.arange(start, self._index_in_epoch))


class Datasets(NamedTuple):
    train: DataSet
    validation: DataSet
    test: DataSet


def check_not_fake(fake_data: bool) -> None:
    if fake_data:
        raise UserError("fake_data is not supported; omit it to get the real images")


def dense_to_one_hot(labels_dense: np.ndarray, num_classes: int) -> np.ndarray:
    return np.eye(num_classes)[np.ravel(labels_dense)]


def split_contents(
    contents: Contents, validation_size: int, seed: int | None, one_hot: bool = True, **options: Any
) -> Datasets:
    """Validation is the first `validation_size` training images. `options` are for `DataSet`."""
    class_count = max(10, 1 + int(max(contents.train_labels.max(), contents.test_labels.max())))

    def create_split(images: np.ndarray, labels: np.ndarray) -> DataSet:
        # Not uint8, in which NumPy 2 would keep `255 * label`.
        labels = np.eye(class_count, dtype=np.float32)[labels] if one_hot else labels.astype(np.int64)
        return DataSet(images[..., None], labels, seed=seed, **options)

    return Datasets(
        train=create_split(contents.train_images[validation_size:], contents.train_labels[validation_size:]),
        validation=create_split(
            contents.train_images[:validation_size], contents.train_labels[:validation_size]
        ),
        test=create_split(contents.test_images, contents.test_labels),
    )
