"""Tell the user's own files from installed ones. Does not import TensorFlow."""

import functools
import os
import sys
from pathlib import Path

import numpy as np

STANDARD_LIBRARY = Path(os.__file__).parent
PACKAGE_DIRECTORIES = Path(np.__file__).parent.parent, Path(__file__).parent.parent
tutorial_directories = {os.getcwd()}


@functools.cache
def is_installed(file: str | None, or_standard: bool = True) -> bool:
    path = Path(file or "")
    roots = [*PACKAGE_DIRECTORIES, *[STANDARD_LIBRARY] * or_standard]
    return any(map(path.is_relative_to, roots)) or not {"site-packages", "dist-packages"}.isdisjoint(
        path.parts
    )


def get_library_path() -> list[str]:
    """`sys.path` for installed code, so that a tutorial's tensorboard.py does not shadow TensorBoard."""
    return [entry for entry in sys.path if os.path.abspath(entry) not in tutorial_directories]
