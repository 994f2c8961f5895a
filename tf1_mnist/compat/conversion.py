"""Decide whether source is Python 2, and convert it in memory. Line numbers stay the same."""

import ast
import copy
import re
import sys
import warnings
from collections.abc import Collection, Iterator

# fissix's fixers that add no lines.
FIXERS = (
    "dict except exec filter has_key imports itertools itertools_imports long map ne next "
    "numliterals paren print raise renames repr standarderror xrange zip"
)
HELPERS = "__tf1_mnist__"  # a builtin through which converted code reaches `semantics`
PYTHON_2_NAMES = {"xrange", "raw_input", "unicode", "unichr", "basestring", "reduce"}
PYTHON_2_MODULES = {"cPickle", "cStringIO", "StringIO", "ConfigParser", "Queue", "__builtin__"}
PYTHON_2_CALLS = {"round", "ceil", "floor", "input", "load", "loads"}  # `semantics.PYTHON_2_FUNCTIONS`
RENAMED_METHODS = {"tostring": "tobytes", "as_matrix": "to_numpy"}
RENAMED_MODULES = {
    "tensorflow.models.rnn": "tensorflow.python.ops",
    **dict.fromkeys(["sklearn.cross_validation", "sklearn.grid_search"], "sklearn.model_selection"),
    **{
        f"keras.layers.{name}": "keras.layers"
        for name in ("core", "convolutional", "normalization", "pooling")
    },
}


class Converter(ast.NodeTransformer):
    """Call `convert_source`, then `visit` its syntax tree. In a notebook, one instance sees every cell."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._is_python_2 = self._is_guarded = False
        self._futures: set[str] = set()
        self._missing_names: set[str] = set()

    def convert_source(self, source: str, defined_names: Collection[str] = ()) -> str:
        self._is_python_2 = False
        if not _fails_as_python_3(source, defined_names):
            return source
        from fissix import refactor

        fixers = [f"fissix.fixes.fix_{fixer}" for fixer in FIXERS.split()]
        tool = refactor.RefactoringTool(fixers, {"print_function": "print_function" in self._futures})
        # Python 2 takes a tab for the next multiple of 8 columns.
        expanded = re.sub(r"(?m)^[ \t]+", lambda indent: indent[0].expandtabs(8), source)
        try:
            converted = str(tool.refactor_string(expanded + "\n", self._name))
            _parse(converted)
        except Exception:  # it is not Python 2 either, so Python 3 reports the error
            return source
        self._is_python_2 = True
        return converted

    def visit_Module(self, node: ast.Module) -> ast.AST:
        if self._is_python_2:
            print(f"note: {self._name} is Python 2, so it is converted in memory", file=sys.stderr)
        self._missing_names = PYTHON_2_NAMES - _find_bound_names(node)
        return self.generic_visit(node)

    def visit_Try(self, node: ast.Try) -> ast.AST:
        """Code that handles a missing name itself keeps its own fallback."""
        was_guarded, self._is_guarded = self._is_guarded, self._is_guarded or _handles_missing_names(node)
        self.generic_visit(node)
        self._is_guarded = was_guarded
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        if node.module == "__future__":
            self._futures |= {alias.name for alias in node.names}
        elif not self._is_guarded:
            node.module = RENAMED_MODULES.get(node.module or "", node.module)
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._missing_names and (self._is_python_2 or not self._is_guarded):
            return _call_helper("get_name", node, ast.Constant(node.id))
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = getattr(node.func, "attr", getattr(node.func, "id", ""))
        self.generic_visit(node)
        if self._is_python_2 and name in PYTHON_2_CALLS:
            node.func = _call_helper("get_python_2_function", node, node.func)
        elif name in RENAMED_METHODS and isinstance(node.func, ast.Attribute):
            names = map(ast.Constant, (name, RENAMED_METHODS[name]))
            node.func = _call_helper("get_method", node, node.func.value, *names)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """The 2015 loader's `_read32` returns an array, which NumPy no longer accepts as an int."""
        if node.name == "_read32" and isinstance(last := node.body[-1], ast.Return) and last.value:
            last.value = _call_helper("to_scalar", last, last.value)
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return _call_helper("divide", node, node.left, node.right) if self._floors(node.op) else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        if not self._floors(node.op):
            return node
        current = copy.copy(node.target)
        current.ctx = ast.Load()
        quotient = _call_helper("divide_in_place", node, current, node.value)
        return ast.copy_location(ast.Assign([node.target], quotient), node)

    def _floors(self, operator: ast.operator) -> bool:
        return self._is_python_2 and "division" not in self._futures and isinstance(operator, ast.Div)


def _call_helper(name: str, location: ast.AST, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(HELPERS, ast.Load()), name, ast.Load())
    return ast.fix_missing_locations(ast.copy_location(ast.Call(function, list(arguments), []), location))


def _parse(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def _handles_missing_names(node: ast.Try) -> bool:
    types = [ast.unparse(handler.type) if handler.type else "Exception" for handler in node.handlers]
    return bool(re.search("Exception|NameError|ImportError|ModuleNotFoundError", " ".join(types)))


def _find_bound_names(tree: ast.Module) -> set[str]:
    nodes = [node for node in ast.walk(tree) if not isinstance(getattr(node, "ctx", None), ast.Load)]
    return {getattr(node, field, "") for node in nodes for field in ("id", "arg", "name", "asname")}


def _fails_as_python_3(source: str, defined_names: Collection[str]) -> bool:
    """Whether it has a syntax error, or is certain to reach a name or a module that only Python 2 has."""
    try:
        tree = _parse(source)
    except SyntaxError:
        return True
    if any(isinstance(node, ast.JoinedStr) for node in ast.walk(tree)):  # Python 2 has no f-strings
        return False
    bound_names = {*defined_names, *_find_bound_names(tree)}
    missing_names = set() if "*" in bound_names else PYTHON_2_NAMES - bound_names
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    return any(
        getattr(node, "id", "") in missing_names
        or (isinstance(node, ast.Import) and node.names[0].name in PYTHON_2_MODULES)
        for node in _walk_unconditional(tree, functions)
    )


def _walk_unconditional(node: ast.AST, functions: dict[str, ast.FunctionDef]) -> Iterator[ast.AST]:
    """The nodes outside any condition or `try`, in the module and in the `functions` that it calls."""
    yield node
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        name = ast.unparse(node.func)
        function = functions.pop("main" if name.endswith("app.run") else name, None)
        children += function.body if function else []
    elif isinstance(node, ast.If) and "__main__" in ast.unparse(node.test):
        children = list(node.body)
    elif isinstance(node, ast.If | ast.IfExp | ast.BoolOp | ast.Try | ast.FunctionDef | ast.Lambda):
        children = []
    for child in children:
        yield from _walk_unconditional(child, functions)
