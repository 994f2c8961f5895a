"""Notebook detection and image display."""

import os
import sys
from pathlib import Path


def is_running() -> bool:
    """Whether this process is a kernel of Jupyter, Colab or the like."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def display_image(path: Path) -> None:
    if is_running():
        from IPython.display import Image, display

        display(Image(path.read_bytes()))


def unset_inherited_backend() -> None:
    """A `!command` inherits its notebook's backend, and matplotlib fails to import if that is missing."""
    if "inline" in os.environ.get("MPLBACKEND", "") and not is_running():
        del os.environ["MPLBACKEND"]
