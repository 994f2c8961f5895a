"""Import hooks for the user's own modules. Installed packages still get today's TensorFlow."""

import ast
import builtins
import functools
import importlib.machinery
import importlib.util
import os
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from types import CodeType
from typing import Any

from tf1_mnist import input_data
from tf1_mnist.compat import contrib, conversion, downloads, libraries, semantics, symbols
from tf1_mnist.import_tf import tf
from tf1_mnist.terminal import notebook

_builtin_import = builtins.__import__
# What to replace in a module of Keras, which is too slow to import beforehand.
KERAS_PATCHES = {
    "keras.src.datasets.mnist": ("get_file", downloads.create_keras_archive),
    "tf_keras.src.datasets.mnist": ("get_file", downloads.create_keras_archive),
    "keras.src.trainers.trainer": ("CompileLoss", contrib.require_tf_keras),  # `Model.compile` calls it
}


class SourceLoader(importlib.machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Never cached, so that converted code does not reach __pycache__."""
        converter = conversion.Converter(os.path.basename(self.path))
        source = importlib.util.decode_source(Path(self.path).read_bytes())
        tree = ast.parse(converter.convert_source(source), self.path)
        return compile(ast.fix_missing_locations(converter.visit(tree)), self.path, "exec", dont_inherit=True)


class PatchingLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: Any) -> None:
        super().exec_module(module)
        setattr(module, *KERAS_PATCHES[self.name])


class ModuleFinder(importlib.machinery.PathFinder):
    @classmethod
    def find_spec(cls, fullname: str, path: Sequence[str] | None = None, target: Any = None) -> Any:
        frame: Any = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(
            ("importlib", "_frozen", __name__)
        ):
            frame = frame.f_back
        if path is None and libraries.is_installed(frame.f_globals.get("__file__"), or_standard=False):
            path = libraries.get_library_path()
        spec = super().find_spec(fullname, path, target)
        if spec and spec.origin and fullname in KERAS_PATCHES:
            spec.loader = PatchingLoader(fullname, spec.origin)
        elif spec and spec.origin and spec.origin.endswith(".py") and not libraries.is_installed(spec.origin):
            spec.loader = SourceLoader(fullname, spec.origin)
        elif not spec and fullname == "input_data":  # the first tutorials kept a copy of it beside them
            return importlib.util.spec_from_file_location(fullname, input_data.__file__)
        return spec


@functools.cache
def install_hooks() -> None:
    symbols.install_symbols()
    contrib.install_modules()
    downloads.install_url_hook()
    for name in KERAS_PATCHES.keys() & sys.modules.keys():
        setattr(sys.modules[name], *KERAS_PATCHES[name])
    vars(builtins).update({"__import__": _import_module, conversion.HELPERS: semantics})
    sys.meta_path[sys.meta_path.index(importlib.machinery.PathFinder)] = ModuleFinder
    if notebook.is_running():
        shell, converter = sys.modules["IPython"].get_ipython(), conversion.Converter("this cell")

        def convert_cell(lines: list[str]) -> list[str]:
            source = textwrap.dedent("".join(lines)) if lines[:1] and lines[0][0] == " " else "".join(lines)
            return converter.convert_source(source, shell.user_ns).splitlines(keepends=True)

        shell.input_transformers_post.append(convert_cell)  # IPython removes an indent only before prompts
        shell.ast_transformers.append(converter)
        shell.register_magic_function(lambda line: None, magic_name="tensorflow_version")


def _import_module(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    """In the user's modules, `tensorflow` means `tensorflow.compat.v1`, and `keras` its `keras`."""
    root, *path = name.replace("tensorflow.compat.v1", "tensorflow").split(".")
    if (
        level
        or root not in ("tensorflow", "keras")
        or not globals
        or libraries.is_installed(globals.get("__file__"))
    ):
        return _builtin_import(name, globals, locals, fromlist, level)
    if name.startswith("tensorflow.compat") or "compat" in (fromlist or ()):
        globals[symbols.USES_COMPAT] = True
    package = tf.keras if root == "keras" else tf
    try:
        if root == "tensorflow" and path[:1] in (["python"], ["core"], ["compat"]):
            module = _builtin_import(name, globals, locals, fromlist, level)
        else:
            module = functools.reduce(getattr, path, package)
    except (AttributeError, ModuleNotFoundError) as error:
        if isinstance(error, contrib.RemovedNameError):
            raise
        raise contrib.RemovedNameError(f"{name} is not available; {contrib.DEFAULT_HINT}") from None
    return module if fromlist else package
