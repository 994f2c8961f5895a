"""Run identity: the hash of a script and of its local modules, and their copies in the run directory."""

import ast
import hashlib
import linecache
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tf1_mnist.storage import files
from tf1_mnist.storage.records import Progress


class Script(NamedTuple):
    file_name: str
    source: bytes
    modules: dict[str, bytes]  # imported from beside it, by relative path

    @classmethod
    def from_function(cls, main: Callable) -> "Script":
        """Call it as the script is imported, because the file may change while its old code is in use."""
        path = Path(main.__code__.co_filename)
        if os.path.isfile(path) and "__file__" in main.__globals__:
            script, directory = cls(path.name, path.read_bytes(), {}), path.parent
        else:  # IPython keeps a cell's source in linecache
            source = "".join(linecache.getlines(str(path))).encode()
            script, directory = cls("notebook.py", source, {}), Path()
        _collect_local_modules(script.source, directory, directory, script.modules)
        return script

    @property
    def experiment(self) -> str:
        return Path(self.file_name).stem.removesuffix("_mnist")

    @property
    def script_hash(self) -> str:
        sources = [("", self.source), *sorted(self.modules.items())]
        trees = [(name, _normalize_ast(ast.parse(source))) for name, source in sources]
        return hashlib.sha256(ascii(trees).encode()).hexdigest()[:8]


def _normalize_ast(node: object) -> object:
    """A syntax tree as lists, without docstrings. `ast.dump` differs between Python versions."""
    if isinstance(node, list):
        return [_normalize_ast(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.JoinedStr):  # some versions of 3.12 add empty parts to an f-string
        return ["f", *(_normalize_ast(part) for part in node.values if getattr(part, "value", None) != "")]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):  # a later Python's new fields are empty in code that does not use them
        fields = [(name, value) for name, value in sorted(ast.iter_fields(node)) if value not in (None, [])]
        return [type(node).__name__, *((name, _normalize_ast(value)) for name, value in fields)]
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _collect_local_modules(source: bytes, package: Path, root: Path, modules: dict[str, bytes]) -> None:
    """Add the files below `root` that `source` imports, directly or not. `package` is its directory."""
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, parent = getattr(node, "level", 0), getattr(node, "module", None) or ""
        for alias in node.names:
            path = package.joinpath(*[".."] * (level - 1)) if level else root
            for part in filter(None, f"{parent}.{alias.name}".split(".")):
                if (path := path / part) == root / "tf1_mnist":
                    break
                for file in filter(Path.is_file, [path.with_suffix(".py"), path / "__init__.py"]):
                    if (name := Path(os.path.relpath(file, root)).as_posix()) not in modules:
                        modules[name] = file.read_bytes()
                        _collect_local_modules(modules[name], file.parent, root, modules)


def store_script(script: Script, run_dir: Path, saved: Progress | None) -> None:
    """Copy the script and its modules. If other code trained the run before, that copy stays too."""
    for name, source in {script.file_name: script.source, **script.modules}.items():
        copy = run_dir / name
        if saved and copy.exists() and copy.read_bytes() != source:
            earlier_copy = copy.with_suffix(f".until-step-{saved.step}.py")
            if not earlier_copy.exists():
                files.write_atomically(earlier_copy, copy.read_bytes())
        if saved or not copy.exists():  # with `--run-dir .` it is the script itself
            files.write_atomically(copy, source)
