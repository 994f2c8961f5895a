"""Run a TensorFlow 1 MNIST tutorial unchanged: in it, `import tensorflow` gives TensorFlow 1's names."""

import argparse
import ctypes
import os
import sys
import traceback
from types import ModuleType

from tf1_mnist.compat import libraries
from tf1_mnist.errors import UserError
from tf1_mnist.terminal import console, notebook

M_TOP_PAD, M_MMAP_THRESHOLD = -2, -3  # from glibc's malloc.h


def enable(conv: str = "fast") -> None:
    """For the rest of this process. With `conv="direct"`, sessions run the original layers."""
    if conv not in ("fast", "direct"):
        raise UserError(f'conv must be "fast" or "direct", not {conv!r}')
    if sys.platform == "linux":  # oneDNN's allocator never frees what evaluating 10,000 images allocated
        os.environ.setdefault("TF_ONEDNN_USE_SYSTEM_ALLOCATOR", "true")
        # glibc, though, would unmap a training step's buffers, and map them again for the next.
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        ctypes.CDLL(None).mallopt(M_TOP_PAD, 64 * 2**20)
    user_path, sys.path = sys.path, libraries.get_library_path()
    try:
        from tf1_mnist.compat import importer, symbols
    finally:
        sys.path = user_path
    importer.install_hooks()
    symbols.Session.optimize_by_default = conv == "fast"
    if notebook.is_running():
        del sys.argv[1:]  # the kernel's own options, which a script's flags would reject


@console.wrap_command
def _parse_and_enable(argv: list[str]) -> list[str]:
    """Returns the script's own `sys.argv`."""
    parser = console.Parser(prog="python -m tf1_mnist.as_tf1", description=__doc__)
    parser.add_argument(
        "--conv", choices=["fast", "direct"], default="fast", help="direct runs the original layers"
    )
    parser.add_argument("script", metavar="SCRIPT", help="a Python 2 or 3 file")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, default=[], help="for the script")
    args = parser.parse_args(argv)
    if not os.path.isfile(args.script) or args.script.endswith(".ipynb"):
        raise UserError(f"{args.script} is not a Python file; in a notebook, call as_tf1.enable() first")
    enable(args.conv)
    return argv[argv.index(args.script) :]


def main(argv: console.Arguments = None) -> None:
    sys.argv = _parse_and_enable(argv)
    from tf1_mnist.compat import importer

    script = os.path.abspath(sys.argv[0])
    sys.path[0] = os.path.dirname(os.path.realpath(script))
    libraries.tutorial_directories.add(sys.path[0])
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = script
    try:
        exec(importer.SourceLoader("__main__", script).get_code("__main__"), vars(module))
    except UserError as error:
        console.print_error(error)
        raise SystemExit(1) from None
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != script:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        raise SystemExit(1) from None


if __name__ == "__main__":
    main()
