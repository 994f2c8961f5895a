"""Read the arrays of a data set from .npz files, CSV files or directories of images."""

import fileinput
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from tf1_mnist.datasets import idx
from tf1_mnist.errors import UserError

TEST_NAME = re.compile("test|t10k", re.IGNORECASE)
DATA_ROW = re.compile(r"""\s*"?[-+]?\d[\d.e+]*"?\s*[,;\t]""")


class Part(NamedTuple):
    path: Path
    split: str  # "train" or "test"
    kind: str  # "images" or "labels"
    values: np.ndarray


def get_split(name: str) -> str:
    return "test" if TEST_NAME.search(name) and "train" not in name.lower() else "train"


def read_idx(path: Path) -> Iterator[Part]:
    kind = "images" if "images" in path.name.lower() else "labels"
    yield Part(path, get_split(path.name), kind, idx.read_file(path, kind))


def read_npz(path: Path) -> Iterator[Part]:
    """Keras's file names its arrays. Each of KMNIST's files has one unnamed array."""
    with np.load(path) as archive:
        for key in archive:
            name = key if re.search("train|test|val", key, re.IGNORECASE) else path.name
            if "val" not in name.lower():
                values = archive[key]
                yield Part(path, get_split(name), "images" if values[:1].size > 100 else "labels", values)


def read_csv(path: Path) -> Iterator[Part]:
    """The label comes first. Kaggle's test files have no label, or an id in its place."""
    with fileinput.hook_compressed(path, "r", encoding="utf-8-sig", errors="replace") as file:
        header, first_row = "", file.readline()
        while first_row and (not DATA_ROW.match(first_row) or re.search(r"\b782\W+783\b", first_row)):
            header, first_row = first_row, file.readline()
        if not first_row:
            raise ValueError("it has no row of numbers")
        # A spreadsheet that writes decimal commas separates with semicolons.
        delimiter = next((char for char in ";\t" if char in first_row), ",")
        lines = (line for line in itertools.chain([first_row], file) if line.strip(',;" \t\r\n'))
        lines = lines if delimiter == "," else (line.replace(",", ".") for line in lines)
        options: dict = {"delimiter": delimiter, "quotechar": '"', "comments": None, "ndmin": 2}
        rows = np.loadtxt(lines, np.float32, max_rows=idx.MAX_COUNT + 1, **options)
    split = get_split(path.name)
    if split == "test" and (rows.shape[1] == 784 or re.match(r"\W*(image)?id\b", header, re.IGNORECASE)):
        return
    if rows.shape[1] != 785:
        raise UserError(f"{path} has {rows.shape[1]} columns; give each row a label, then 784 pixels")
    if split == "train" and not rows[:, 0].any():
        raise UserError(f"{path} has only 0 in its first column; put the label before the pixels")
    yield from (Part(path, split, "images", rows[:, 1:]), Part(path, split, "labels", rows[:, 0]))


def read_image_directories(root: Path, paths: list[Path]) -> Iterator[Part]:
    """A directory's name is its label if all are numbers, and otherwise its index among the sorted names."""
    paths = [path for path in paths if path.parent != root and not TEST_NAME.search(path.parent.name)]
    names = sorted({path.parent.name for path in paths})
    if len(names) < 2 or len(paths) > 2 * idx.MAX_COUNT:
        raise UserError(f"{root} needs a directory of images for each class, with {idx.MAX_COUNT:,} at most")
    are_numbers = all(map(str.isdecimal, names))
    # File names often number the images, which gives their original order.
    paths.sort(key=lambda path: [part.zfill(12) for part in re.split(r"(\d+)", path.name)])
    for split in ("train", "test"):
        if files := [path for path in paths if get_split(str(path.parent.parent.relative_to(root))) == split]:
            labels = [
                int(file.parent.name) if are_numbers else names.index(file.parent.name) for file in files
            ]
            yield Part(root, split, "images", np.array(list(map(_read_image, files))))
            yield Part(root, split, "labels", np.array(labels))


def _read_image(path: Path) -> np.ndarray:
    try:
        with Image.open(path) as image:
            if image.size != (28, 28) or image.mode.startswith(("I", "F")):
                raise UserError(
                    f"{path} is {image.width}x{image.height}, mode {image.mode}; use 28x28, 8 bits"
                )
            return np.asarray(image.convert("L"))
    except (OSError, Image.DecompressionBombError) as error:
        raise UserError(f"{path} cannot be read ({error}); remove it, or save it again") from None
