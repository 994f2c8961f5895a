"""Import hooks for the user's own modules. Installed packages still get today's TensorFlow."""

import ast
import builtins
import functools
import importlib.machinery
import importlib.util
import linecache
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from tf1_mnist import input_data
from tf1_mnist.compat import contrib, python2, symbols
from tf1_mnist.import_tf import tf
from tf1_mnist.terminal import notebook

# What the versions of TensorFlow's own input_data.py from 2015 and 2016 define or call, and their numbers.
STOCK_LOADER_NAMES = (
    "maybe_download _read32 extract_images dense_to_one_hot extract_labels read_data_sets DataSet "
    "DataSets fake __init__ images labels num_examples epochs_completed next_batch exists mkdir join "
    "urlretrieve stat print open read dtype newbyteorder frombuffer reshape arange zeros ravel astype "
    "multiply shuffle range xrange int as_dtype ValueError TypeError Exists MakeDirs NamedTemporaryFile "
    "Copy GFile Size Open GzipFile "
)
STOCK_LOADER_NUMBERS = {0, 1, 2, 3, 4, 9, 10, 255, 784, 2049, 2051, 5000, 10000}
_builtin_import = builtins.__import__


class SourceLoader(importlib.machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Never cached, so that converted code does not reach __pycache__."""
        return compile(parse_file(self.path), self.path, "exec", dont_inherit=True)


class InputDataLoader(SourceLoader):
    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = input_data


class ModuleFinder(importlib.machinery.PathFinder):
    @classmethod
    def find_spec(cls, fullname: str, path: Sequence[str] | None = None, target: Any = None) -> Any:
        spec = super().find_spec(fullname, path, target)
        if spec and spec.origin and spec.origin.endswith(".py") and not _is_installed(spec.origin):
            is_loader = fullname.endswith("input_data") and _is_stock_loader(parse_file(spec.origin))
            spec.loader = (InputDataLoader if is_loader else SourceLoader)(fullname, spec.origin)
        elif not spec and fullname == "input_data":  # the first tutorials kept a copy of it beside them
            return importlib.util.spec_from_loader(fullname, InputDataLoader(fullname, input_data.__file__))
        return spec


@functools.cache
def install_hooks() -> None:
    symbols.install_symbols()
    contrib.install_modules()
    builtins.__import__ = _import_module
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), ModuleFinder)
    if notebook.is_running():
        shell, semantics = sys.modules["IPython"].get_ipython(), python2.Python2Semantics()

        def convert_cell(lines: list[str]) -> list[str]:
            source = "".join(lines)
            if source.startswith(" "):  # IPython removes an indent only before it removes prompts
                source = textwrap.dedent(source)
            converted = python2.convert_source(source)
            semantics.is_enabled = converted is not None
            return (converted or source).splitlines(keepends=True)

        shell.input_transformers_post.append(convert_cell)
        shell.ast_transformers.append(semantics)


def parse_file(path: str) -> ast.Module:
    contents = Path(path).read_bytes()
    converted = python2.convert_source(importlib.util.decode_source(contents))
    return (
        python2.Python2Semantics().visit(ast.parse(converted, path))
        if converted
        else ast.parse(contents, path)
    )


def _import_module(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    """In the user's modules, `tensorflow` means `tensorflow.compat.v1`."""
    if (
        level
        or name.partition(".")[0] != "tensorflow"
        or not globals
        or _is_installed(globals.get("__file__"))
    ):
        return _builtin_import(name, globals, locals, fromlist, level)
    source = name + "".join(linecache.getlines(globals.get("__file__") or ""))
    globals[symbols.USES_COMPAT_V1] = (
        globals.get(symbols.USES_COMPAT_V1) or "compat.v1" in source or "v1" in (fromlist or ())
    )
    path = name.replace("tensorflow.compat.v1", "tensorflow").split(".")[1:]
    if path and path[0] in ("python", "core", "compat"):
        module = _builtin_import(name, globals, locals, fromlist, level)
    else:
        module = functools.reduce(getattr, path, tf)
    return module if fromlist else tf


def _is_installed(file: str | None) -> bool:
    path = Path(file or "")
    is_library = path.is_relative_to(Path(ast.__file__).parent) or path.is_relative_to(
        Path(input_data.__file__).parent
    )
    return is_library or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _is_stock_loader(tree: ast.Module) -> bool:
    """Whether it downloads MNIST, with no function, number or subtraction that the original lacks."""
    nodes = list(ast.walk(tree))
    names = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    calls = (ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call))
    names |= {call.rpartition(".")[2] for call in calls if not call.startswith(python2.HELPERS)}
    constants = {node.value for node in nodes if isinstance(node, ast.Constant)}
    return (
        {"t10k-images-idx3-ubyte.gz", "train-images-idx3-ubyte.gz", 5000, 255} <= constants
        and any(str(value).startswith("http") and str(value).endswith("/mnist/") for value in constants)
        and names <= {"list", *STOCK_LOADER_NAMES.split()}
        and {value for value in constants if isinstance(value, int | float)} <= STOCK_LOADER_NUMBERS
        and not any(isinstance(node, ast.Sub) for node in nodes)
    )
