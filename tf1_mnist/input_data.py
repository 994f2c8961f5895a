"""Stands in for the removed `tensorflow.examples.tutorials.mnist.input_data`, with its signatures."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np

from tf1_mnist.datasets import dataset, discovery, idx
from tf1_mnist.datasets.contents import HELD_OUT_NOTE
from tf1_mnist.datasets.dataset import DataSet, Datasets, dense_to_one_hot  # noqa: F401
from tf1_mnist.errors import UserError
from tf1_mnist.terminal import console

SOURCE_URL = DEFAULT_SOURCE_URL = "https://storage.googleapis.com/cvdf-datasets/mnist/"  # never fetched


def read_data_sets(
    train_dir: str | os.PathLike[str],
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = np.float32,
    reshape: bool = True,
    validation_size: int = dataset.VALIDATION_SIZE,
    seed: int | None = None,
    source_url: str | None = None,
) -> Datasets:
    """Return `(train, validation, test)` from the data in `train_dir`.

    A directory with no data in it is first given the bundled MNIST files. Nothing is ever downloaded.
    """
    dataset.check_not_fake(fake_data)
    directory = Path(train_dir).expanduser()
    if not directory.is_file() and not discovery.has_data(directory):
        if source_url and not source_url.rstrip("/").endswith("/mnist"):
            raise UserError(
                f"nothing is downloaded from source_url; put the four files from {source_url} in {directory}"
            )
        _copy_bundled_digits(directory)
    contents = discovery.load_directory(directory)
    if contents.is_test_held_out:
        print(HELD_OUT_NOTE)
    if not 0 <= validation_size <= len(contents.train_images):
        raise UserError(f"validation_size must be 0 to {len(contents.train_images)}, not {validation_size}")
    _apply_graph_seed(seed)
    return dataset.split_contents(contents, validation_size, seed, one_hot, dtype=dtype, reshape=reshape)


def load_mnist(train_dir: str = "MNIST-data") -> Datasets:
    return read_data_sets(train_dir)


def maybe_download(filename: str, work_directory: str, source_url: str | None = None) -> str:
    """The file's path in `work_directory`. One of MNIST's that is missing is copied from the bundled data."""
    path, url = os.path.join(work_directory, filename), source_url or SOURCE_URL + filename
    if not os.path.exists(path):
        if not (bundled := discovery.find_bundled_file(url)):
            raise UserError(f"nothing is downloaded; save {url} as {path}")
        Path(work_directory).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(bundled, path)
    return path


def extract_images(f: Any) -> np.ndarray:
    """[count, 28, 28, 1] uint8. `f` is an open file or a path."""
    return idx.read_file(f, "images").copy()[..., None]


def extract_labels(f: Any, one_hot: bool = False, num_classes: int = 10) -> np.ndarray:
    labels = idx.read_file(f, "labels").astype(np.int64)
    return dense_to_one_hot(labels, num_classes) if one_hot else labels


def _apply_graph_seed(seed: int | None) -> None:
    """As in TensorFlow 1.15, `tf.set_random_seed` also seeds NumPy's global generator, and so the batches."""
    tf = sys.modules.get("tensorflow.compat.v1")
    if tf and seed is None and tf.get_default_graph().seed is not None:
        np.random.seed(tf.get_default_graph().seed % 2**31)


def _copy_bundled_digits(directory: Path) -> None:
    for name in discovery.FILES:
        maybe_download(f"{name}.gz", str(directory))
    console.SafeStream(sys.stdout).write(
        f"Copied the bundled MNIST digits into {directory}, which had no data.\n"
    )
