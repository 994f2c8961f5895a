"""Find a data set's four IDX files in a directory, check that they are consistent, and identify them."""

import hashlib
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tf1_mnist.datasets import idx
from tf1_mnist.errors import UserError

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel holds the data inside the package; a checkout holds it beside the package.
BUNDLED = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent / "data"

FILES = {
    ("train", "images"): "train-images-idx3-ubyte",
    ("train", "labels"): "train-labels-idx1-ubyte",
    ("t10k", "images"): "t10k-images-idx3-ubyte",
    ("t10k", "labels"): "t10k-labels-idx1-ubyte",
}
# " (1)" is how a browser names a second download.
FILE_NAME = re.compile(
    r"(emnist-[a-z]+-)?(?P<split>train|t10k|test)[-_.](?P<kind>images|labels)"
    r"[-_.]idx[13][-_.]ubyte( ?\(\d+\))?(\.gz)?"
)
# Images or labels in a format that we do not read, or a directory of images for each digit.
OTHER_FORMAT = re.compile(
    r"(idx\d[-_.](ubyte|int)[^/]*"
    r"|(mnist|train|test|digit|image|label)[^/]*\.(np[yz]|csv|pkl|pickle|parquet|h5|mat|pt|zip|tar|tgz)(\.gz)?"
    r"|(^|/)\d/[^/]+\.(png|jpe?g|bmp))$"
)
MAX_DEPTH = 4
# SHA-256 of the four files' own SHA-256 sums, in hexadecimal and in the order above.
MNIST_SHA256 = "c65580678af93f1ea48c2c0d01d543ec89307c6b8a0eb7ca542d7c18c5f4c681"


class Contents(NamedTuple):
    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray
    name: str  # "MNIST" or "other"
    sha256: str


def load_directory(directory: Path) -> Contents:
    files = [_read_identical_files(paths, kind) for (_, kind), paths in _find_idx_files(directory).items()]
    for images, labels in (files[:2], files[2:]):
        if len(images.values) != len(labels.values):
            raise UserError(
                f"{images.path} contains {len(images.values):,} images but {labels.path} contains "
                f"{len(labels.values):,} labels; use files from one data set"
            )
    # EMNIST's images are stored transposed.
    values = [
        file.values.transpose(0, 2, 1).copy()
        if file.values.ndim == 3 and _is_emnist(file.path)
        else file.values
        for file in files
    ]
    sha256 = hashlib.sha256("".join(file.sha256 for file in files).encode()).hexdigest()
    return Contents(
        values[0], values[1], values[2], values[3], "MNIST" if sha256 == MNIST_SHA256 else "other", sha256
    )


@cache
def load_bundled() -> Contents:
    """Cached, which is safe because the arrays are read-only."""
    return load_directory(BUNDLED)


def find_bundled_file(url: str) -> Path | None:
    """The bundled copy, if `url` names one of MNIST's four files."""
    directory, _, name = url.partition("?")[0].rpartition("/")
    is_mnist = directory.rstrip("/").lower().endswith("/mnist") and "fashion" not in directory.lower()
    return BUNDLED / name if is_mnist and name in [f"{file}.gz" for file in FILES.values()] else None


def has_data(directory: Path) -> bool:
    """Whether anything in it looks like MNIST, in any format."""
    return any(
        FILE_NAME.fullmatch(path.name.lower()) or _is_other_format(path, directory)
        for path in _walk_files(directory)
    )


def _walk_files(directory: Path) -> Iterator[Path]:
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        is_deepest = len(Path(parent).relative_to(directory).parts) == MAX_DEPTH
        # An installed package, this one too, may hold data that is not the user's.
        subdirectories[:] = [] if is_deepest or "pyvenv.cfg" in names else sorted(subdirectories)
        yield from (Path(parent, name) for name in sorted(names))


def _is_emnist(path: Path) -> bool:
    return path.name.lower().startswith("emnist")


def _is_other_format(path: Path, directory: Path) -> bool:
    is_idx = FILE_NAME.fullmatch(path.name.lower()) or path.name.startswith("._")  # macOS adds those
    return not is_idx and bool(OTHER_FORMAT.search(path.relative_to(directory).as_posix().lower()))


def _find_idx_files(directory: Path) -> dict[tuple[str, str], list[Path]]:
    if not directory.is_dir():
        is_other = directory.exists() and _is_other_format(directory, directory.parent)
        raise UserError(
            _describe_other_format(directory)
            if is_other
            else f"{directory} is not a directory; name the directory that contains the four IDX files"
        )
    found: dict[tuple[str, str], list[Path]] = {key: [] for key in FILES}
    for path in _walk_files(directory):
        if match := FILE_NAME.fullmatch(path.name.lower()):
            found[match["split"].replace("test", "t10k"), match["kind"]].append(path)
    if missing := [FILES[key] for key, paths in found.items() if not paths]:
        if other := next(
            (path for path in _walk_files(directory) if _is_other_format(path, directory)), None
        ):
            raise UserError(_describe_other_format(other))
        raise UserError(
            f"{directory} is missing {', '.join(missing)}; put all four files there, plain or .gz"
        )
    return found


def _describe_other_format(path: Path) -> str:
    is_archive = path.name.lower().endswith((".zip", ".tar", ".tgz", ".tar.gz"))
    hint = "unpack it first" if is_archive else idx.CONVERT_HINT
    return f"{path} is not one of MNIST's four IDX files; {hint}"


def _read_identical_files(paths: list[Path], kind: str) -> idx.IdxFile:
    first = idx.read_file(paths[0], kind)
    for other in paths[1:]:
        if idx.read_file(other, kind).sha256 != first.sha256:
            raise UserError(f"{first.path} and {other} differ; remove one, or name a subdirectory")
    return first
