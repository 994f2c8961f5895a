"""Read the arrays of a data set from .npz files, CSV files or directories of images."""

import fileinput
import itertools
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from PIL import Image

from tf1_mnist.datasets import idx
from tf1_mnist.errors import UserError

TEST_NAME = re.compile("test|t10k", re.IGNORECASE)
ID_COLUMN = re.compile(r"(image)?id,", re.IGNORECASE)
CSV_ROW = struct.Struct("785f")
FROM_SEMICOLONS = str.maketrans(",;\t", ".,,")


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
    split, header, buffer = get_split(path.name), "", bytearray()
    with fileinput.hook_compressed(path, "r", encoding="utf-8-sig", errors="replace") as file:
        for line_number, line in enumerate(itertools.islice(file, idx.MAX_COUNT + 100), 1):
            # A spreadsheet that writes decimal commas separates with semicolons.
            cells = line.translate(FROM_SEMICOLONS) if ";" in line or "\t" in line else line
            cells = cells.replace('"', "").strip(", \r\n")
            if not buffer and (not re.match(r"\d[\d.e+]*,", cells) or "782,783" in cells[-12:]):
                header = cells or header
            elif split == "test" and not buffer and (cells.count(",") == 783 or ID_COLUMN.match(header)):
                return
            elif cells:
                try:  # as a JSON list, floats parse three times as fast as with `np.loadtxt`
                    buffer += CSV_ROW.pack(*msgspec.json.decode(f"[{cells}]"))
                except (msgspec.DecodeError, struct.error):
                    problem = (
                        "a cell that is not a number"
                        if cells.count(",") == 784
                        else f"{cells.count(',') + 1} columns"
                    )
                    raise UserError(
                        f"{path} has {problem} in line {line_number}; give a label, then 784 pixels"
                    ) from None
    rows = np.frombuffer(buffer, np.float32).reshape(-1, 785)
    if split == "train" and not rows[:, 0].any():
        raise UserError(f"{path} has no labels above 0 in its first column; put the label before the pixels")
    yield from (Part(path, split, "images", rows[:, 1:]), Part(path, split, "labels", rows[:, 0]))


def read_image_directories(root: Path, paths: list[Path]) -> Iterator[Part]:
    """A directory's name is its label if all are numbers, and otherwise its index among the sorted names."""
    directories = {path.parent for path in paths} - {root}
    splits = {
        item: get_split(str(item.parent.relative_to(root)))
        for item in directories
        if not TEST_NAME.search(item.name)
    }
    names = sorted({item.name for item in splits})
    if len(names) < 2 or len(paths) > 2 * idx.MAX_COUNT:
        raise UserError(f"{root} needs a directory of images for each class, with {idx.MAX_COUNT:,} at most")
    labels = {
        name: int(name) if all(map(str.isdecimal, names)) else index for index, name in enumerate(names)
    }
    # File names often number the images, which gives their original order.
    paths.sort(key=lambda path: [part.zfill(12) for part in re.split(r"(\d+)", path.name)])
    for split in dict.fromkeys(splits.values()):
        files = [path for path in paths if splits.get(path.parent) == split]
        yield Part(root, split, "images", np.array(list(map(_read_image, files))))
        yield Part(root, split, "labels", np.array([labels[path.parent.name] for path in files]))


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
