"""Check a data set's arrays, convert them to MNIST's types, and identify them."""

import hashlib
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tf1_mnist.datasets import idx
from tf1_mnist.datasets.formats import Part
from tf1_mnist.errors import UserError

MAX_CLASS_COUNT = 100
MAX_HELD_OUT_COUNT = 10_000
HELD_OUT_NOTE = "note: the data has no test labels, so the test set is held out from its training images"
# SHA-256 of the four IDX files' own SHA-256 sums, in hexadecimal and in the order of `Contents`.
MNIST_SHA256 = "c65580678af93f1ea48c2c0d01d543ec89307c6b8a0eb7ca542d7c18c5f4c681"


class Contents(NamedTuple):
    train_images: np.ndarray  # uint8 [count, 28, 28]
    train_labels: np.ndarray  # uint8 [count]
    test_images: np.ndarray
    test_labels: np.ndarray
    sha256: str  # the same in every format
    is_test_held_out: bool = False

    @property
    def name(self) -> str:
        return "MNIST" if self.sha256 == MNIST_SHA256 else "other"


def combine_parts(parts: Iterable[Part]) -> Contents:
    found: dict[tuple[str, str], Part] = {}
    for part in parts:
        convert = _convert_images if part.kind == "images" else _convert_labels
        part = part._replace(values=convert(part))
        first = found.setdefault((part.split, part.kind), part)
        if first is not part and not np.array_equal(first.values, part.values):
            raise UserError(f"{first.path} and {part.path} differ; give the file that you need as --data-dir")
    if not found:
        raise UserError("the data has no training images with labels; add them")
    path, arrays = next(iter(found.values())).path, []
    for split in ("train", "test") if ("test", "labels") in found else ("train",):
        if not (images := found.get((split, "images"))) or not (labels := found.get((split, "labels"))):
            raise UserError(f"the data at {path} lacks the {split} images or their labels; add them")
        if len(images.values) != len(labels.values):
            raise UserError(
                f"{images.path} contains {len(images.values):,} images but {labels.path} contains "
                f"{len(labels.values):,} labels; use files from one data set"
            )
        arrays += [images.values, labels.values]
    if is_test_held_out := len(arrays) == 2:
        count = min(MAX_HELD_OUT_COUNT, math.ceil(len(arrays[1]) / 7))  # MNIST's fraction
        rows = np.split(order_by_stratum(arrays[1]), [count])
        arrays = [values[np.sort(indices)] for indices in rows[::-1] for values in arrays]
    sha256 = hashlib.sha256("".join(map(idx.hash_as_file, arrays)).encode()).hexdigest()
    if path.name.lower().startswith("emnist"):  # its images are stored transposed
        arrays[::2] = [images.transpose(0, 2, 1).copy() for images in arrays[::2]]
    return Contents(arrays[0], arrays[1], arrays[2], arrays[3], sha256, is_test_held_out)


def order_by_stratum(labels: np.ndarray) -> np.ndarray:
    """Indices of which every prefix has each class in proportion."""
    fractions = np.zeros(len(labels))
    for label in np.unique(labels):
        fractions[labels == label] = np.linspace(0, 1, np.count_nonzero(labels == label), endpoint=False)
    return np.lexsort((labels, fractions))


def stratify_validation(contents: Contents, validation_size: int) -> Contents:
    """Reorder the training images if the first ones have under half of a class's share, as when sorted."""
    images, labels = contents[:2]
    totals = np.bincount(labels)
    counts = np.bincount(labels[:validation_size], minlength=len(totals))
    if (2 * counts * len(labels) >= totals * validation_size).all():
        return contents
    order = order_by_stratum(labels)
    return contents._replace(train_images=images[order], train_labels=labels[order])


def _convert_images(part: Part) -> np.ndarray:
    values = part.values
    if not 0 < len(values) <= idx.MAX_COUNT or values[0].squeeze().shape not in ((784,), (28, 28)):
        raise UserError(f"{part.path} has shape {values.shape}; use 1 to {idx.MAX_COUNT:,} images of 28x28")
    low, high = values.min(), values.max()
    if not 0 <= low < high <= 255:
        raise UserError(f"{part.path} has pixels from {low} to {high}; use 0 to 255, or 0 to 1")
    if values.dtype != np.uint8 or high <= 1:
        scaled = values * np.float32(255) if high < 1.001 else values
        values = np.rint(scaled, out=np.empty(values.shape, np.uint8), casting="unsafe")
    return values.reshape(-1, 28, 28)


def _convert_labels(part: Part) -> np.ndarray:
    labels = (
        part.values.argmax(axis=-1).ravel() if part.values[:1].size > 1 else part.values.ravel()
    )  # one-hot
    if len(invalid := labels[~np.isin(labels, range(MAX_CLASS_COUNT))]):
        raise UserError(f"{part.path} contains the label {invalid[0]}; use labels 0 to {MAX_CLASS_COUNT - 1}")
    return labels.astype(np.uint8)
