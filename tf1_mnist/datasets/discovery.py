"""Find a data set's files in a directory."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from tf1_mnist.datasets import formats
from tf1_mnist.datasets.contents import Contents, combine_parts
from tf1_mnist.errors import UserError

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel holds the data inside the package; a checkout holds it beside the package.
BUNDLED = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent / "data"

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
# " (1)" is how a browser names a second download.
FILE_NAME = re.compile(
    r"(emnist-[a-z]+-)?(train|t10k|test)[-_.](images|labels)"
    r"[-_.]idx[13][-_.]ubyte( ?\(\d+\))?(\.gz)?"
)
# Images or labels in any format, or a directory of images for each digit.
ANY_DATA_NAME = re.compile(
    r"(idx\d[-_.](ubyte|int)[^/]*"
    r"|(mnist|train|test|digit|image|label)[^/]*\.(np[yz]|csv|pkl|pickle|parquet|h5|mat|pt|zip|tar|tgz)(\.gz)?"
    r"|(^|/)\d/[^/]+\.(png|jpe?g|bmp))$"
)
MAX_DEPTH = 4
# Without these parts, the files of one data set have the same name.
ROLE_IN_NAME = re.compile(r"train|t10k|test|images|imgs|labels|idx\d|\.gz$")


def load_directory(source: Path) -> Contents:
    """`source` is a directory, or one file of a data set."""
    if source.is_file():
        key = ROLE_IN_NAME.sub("", source.name.lower())
        paths = [
            path for path in sorted(source.parent.iterdir()) if ROLE_IN_NAME.sub("", path.name.lower()) == key
        ]
    elif not (paths := list(_walk_files(source))) and not source.is_dir():
        raise UserError(f"{source} does not exist; name the directory that contains the data")

    def select_files(pattern: str | re.Pattern) -> list[Path]:
        return [path for path in paths if re.fullmatch(pattern, path.name.lower())]

    idx_files = select_files(FILE_NAME)
    names = " ".join(re.sub(r"[_.]", "-", path.name.lower()).replace("test", "t10k") for path in idx_files)
    if not (missing := [name for name in FILES if name not in names]):
        return _read_files(idx_files, formats.read_idx)
    for suffix, read in (("npz", formats.read_npz), (r"csv(\.gz)?", formats.read_csv)):
        if files := select_files(rf".*(train|test).*\.{suffix}") or select_files(rf".*\.{suffix}"):
            return _read_files(files, read)
    if (
        source.is_dir()
        and not idx_files
        and (images := select_files(r".*\.(png|jpe?g|bmp|gif|tiff?|pgm|webp)"))
    ):
        return combine_parts(formats.read_image_directories(source, images))
    if not idx_files and (other := [path for path in paths if ANY_DATA_NAME.search(path.name.lower())]):
        is_archive = other[0].name.lower().endswith((".zip", ".tar", ".tgz", ".tar.gz"))
        hint = "unpack it first" if is_archive else "save its arrays as .npz, as docs/data.md shows"
        raise UserError(f"{other[0]} is not in a supported format; {hint}")
    raise UserError(f"{source} is missing {', '.join(missing)}; put all four there, or see docs/data.md")


def _read_files(paths: list[Path], read: Callable[[Path], Iterator[formats.Part]]) -> Contents:
    def read_parts() -> Iterator[formats.Part]:
        for path in paths:
            try:
                yield from read(path)
            except UserError:
                raise
            except Exception as error:  # each of NumPy's readers has its own errors for a corrupt file
                cause = str(error).splitlines()[0].split(";")[0][:200] if str(error) else "it is corrupt"
                raise UserError(f"{path} cannot be read ({cause}); correct it, or save it again") from None

    return combine_parts(read_parts())


@cache
def load_bundled() -> Contents:
    """Cached, which is safe because no caller writes to the arrays."""
    return load_directory(BUNDLED)


def find_bundled_file(url: str) -> Path | None:
    """The bundled copy, if `url` names one of MNIST's four files."""
    directory, _, name = url.partition("?")[0].rpartition("/")
    is_mnist = directory.rstrip("/").lower().endswith("/mnist") and "fashion" not in directory.lower()
    return BUNDLED / name if is_mnist and name in [f"{file}.gz" for file in FILES] else None


def has_data(directory: Path) -> bool:
    """Whether anything in it looks like MNIST, in any format."""
    names = (path.relative_to(directory).as_posix().lower() for path in _walk_files(directory))
    return any(map(ANY_DATA_NAME.search, names))


def _walk_files(directory: Path) -> Iterator[Path]:
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        is_deepest = len(Path(parent).relative_to(directory).parts) == MAX_DEPTH
        # An installed package, this one too, may hold data that is not the user's.
        subdirectories[:] = (
            [] if is_deepest or "pyvenv.cfg" in names else sorted(filter(_is_visible, subdirectories))
        )
        yield from (Path(parent, name) for name in sorted(filter(_is_visible, names)))


def _is_visible(name: str) -> bool:
    return not name.startswith(("._", "__MACOSX", ".ipynb_checkpoints"))
