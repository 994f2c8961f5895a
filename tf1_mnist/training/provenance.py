"""Run identity: the hash of a script's code, the hash of its training graph, and what --resume accepts."""

import ast
import hashlib
import linecache
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite.analysis import GRADIENT_SCOPE
from tf1_mnist.runtime import gpu
from tf1_mnist.storage import files
from tf1_mnist.storage.records import Progress

# This release's scripts, then those of 0.2.0. A test prints the new hash when a script has changed.
SHIPPED_HASHES = {
    "softmax": ("ae86616e", "911e6cbe"),
    "mlp": ("cfec76e4", "a946ee94"),
    "cnn": ("03a26aab", "4b7b2457"),
    "cnn_wide": ("2bda8ddf", "72033231"),
    "cnn_tuned": ("6bfbfffb", "8397f4d9"),
}


@dataclass
class Script:
    file_name: str
    source: bytes
    defaults: Any = None  # as they are when it runs, since a notebook can change them after the import
    modules: dict[str, bytes] = field(default_factory=dict)  # imported from beside it, by relative path

    @classmethod
    def from_function(cls, main: Callable) -> "Script":
        """Call it as the script is imported, because the file may change while its old code is in use."""
        path = Path(main.__code__.co_filename)
        if os.path.isfile(path) and "__file__" in main.__globals__:
            script, directory = cls(path.name, path.read_bytes()), path.parent
        else:  # IPython keeps a cell's source in linecache
            script, directory = cls("notebook.py", "".join(linecache.getlines(str(path))).encode()), Path()
        _collect_local_modules(script.source, directory, directory, script.modules)
        return script

    @property
    def experiment(self) -> str:
        return Path(self.file_name).stem.removesuffix("_mnist")

    @property
    def hash(self) -> str:
        modules = [(name, normalize_ast(ast.parse(source))) for name, source in sorted(self.modules.items())]
        return hash_value([normalize_ast(ast.parse(self.source)), self.defaults, *modules])

    @property
    def edit(self) -> str | None:
        """The label of a run: None for a shipped script, and otherwise the hash."""
        return None if (code_hash := self.hash) in SHIPPED_HASHES.get(self.experiment, ()) else code_hash


def hash_value(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:8]


def normalize_ast(node: object) -> object:
    """A syntax tree as lists, without docstrings. `ast.dump` differs between Python versions."""
    if isinstance(node, list):
        return [normalize_ast(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.JoinedStr):  # some versions of 3.12 add empty parts to an f-string
        return ["f", *(normalize_ast(part) for part in node.values if getattr(part, "value", None) != "")]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):  # a later Python's new fields are empty in code that does not use them
        fields = [(name, value) for name, value in sorted(ast.iter_fields(node)) if value not in (None, [])]
        return [type(node).__name__, *((name, normalize_ast(value)) for name, value in fields)]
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


def hash_training_graph(train_step: tf.Operation) -> str:
    """A hash of the network, the loss and the optimizer."""
    nodes = {node.name: node for node in train_step.graph.as_graph_def().node}
    inputs = {name: [text.lstrip("^").partition(":") for text in node.input] for name, node in nodes.items()}

    # A gradient need not consume the op that it differentiates, so the loss is reached by gradient names.
    reached, stack = set(), [train_step.name]
    while stack:
        if (name := stack.pop()) in nodes and name not in reached:
            reached.add(name)
            stack += [source for source, _, _ in inputs[name]]
            stack += filter(None, GRADIENT_SCOPE.findall(name))

    # The gradients follow from the other ops. Names and seeds shift with any new op.
    hashes: dict[str, str] = {}
    for name, node in nodes.items():
        if name in reached and not GRADIENT_SCOPE.search(name):
            attributes = [
                (key, value.SerializeToString(deterministic=True))
                for key, value in sorted(node.attr.items())
                if not key.startswith(("_", "seed"))
            ]
            sources = [(hashes[source], output) for source, _, output in inputs[name] if source in hashes]
            hashes[name] = hash_value([node.op, attributes, sources])
    return hash_value(sorted(hashes.values()))


def describe_build() -> str:
    """The same script can build another graph on another TensorFlow version, or on a GPU."""
    return f"{tf.__version__} {'GPU' if gpu.is_available() else 'CPU'}"


def check_resume_compatible(saved: Progress, script: Script, run_dir: Path, graph_hashes: list[str]) -> None:
    """Compare the training graphs or, where there are no two to compare, the code."""
    if not (saved.edit or script.edit):  # one release resumes another's unedited runs
        return
    if saved.graphs and graph_hashes and saved.built_with == describe_build():
        if all(old == new for old, new in zip(saved.graphs, graph_hashes, strict=False)):
            return
        problem = "has another network, loss or optimizer than"
    elif saved.edit == script.edit:
        return
    else:
        problem = "is not the code that made"
    copy = run_dir / saved.script
    original = f"that is stored as {copy}" if copy.exists() else "as it was shipped"
    raise UserError(
        f"{script.file_name} {problem} this run; start a new run, or restore the script {original}"
    )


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
