"""A script's command line. Its table of settings determines its options."""

import argparse
import ast
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tf1_mnist import posts
from tf1_mnist.terminal import console

Settings = Mapping[str, Any]
Option = dict[str, Any]  # keyword arguments of `add_argument`
MAX_SEED = 2**31 - 2  # TensorFlow takes seeds modulo 2**31 - 1
MAX_NAME_LENGTH = 60


def _create_option(
    metavar: str | None, convert: Callable, is_valid: Callable[[Any], bool], expected: str
) -> Option:
    def parse_value(text: str) -> Any:
        try:
            if is_valid(value := convert(text)):
                return value
        except (ValueError, TypeError, SyntaxError):
            pass
        raise argparse.ArgumentTypeError(f"must be {expected}, not {text!r}")

    return {"type": parse_value, "metavar": metavar}


COUNT = _create_option("N", int, lambda count: count > 0, "a whole number above 0")
RATE = _create_option("RATE", float, lambda rate: 0 < rate < math.inf, "a finite number above 0")
SEED = _create_option("N", int, lambda seed: 0 <= seed <= MAX_SEED, f"from 0 to {MAX_SEED}")
NAME = _create_option(
    None, str, lambda name: 0 < len(name) <= MAX_NAME_LENGTH, f"1 to {MAX_NAME_LENGTH} characters"
)
# An unset shell variable would otherwise mean the current directory.
DIRECTORY = _create_option("DIR", lambda text: text and Path(text).expanduser(), bool, "a directory name")

# The settings of the shipped scripts. Any other gets its option from the type of its default.
KNOWN_OPTIONS: dict[str, Option] = {
    "steps": COUNT | {"help": "training steps"},
    "epochs": COUNT | {"help": "passes over the training images"},
    "batch_size": COUNT | {"help": "images per step"},
    "learning_rate": RATE | {"help": "the optimizer's step size"},
    "loss": {
        "choices": ["logits", "naive"],
        "help": "log(softmax) in any --variant: from the logits, or naively, which can give NaN",
    },
    "init": {"choices": ["normal", "scaled"], "help": "the initial weights; scaled is He initialization"},
    "conv": {
        "choices": ["fast", "direct"],
        "help": "direct disables run.speed_up, and is the default on a GPU",
    },
    "rounds": {"action": "store_true", "help": "replay post 1's three rounds, of --steps each"},
}


def format_option(name: str, value: Any = True) -> str:
    """A setting as it is typed on a command line."""
    flag = f"--{'no-' if value is False else ''}{name.replace('_', '-')}"
    return flag if isinstance(value, bool) else f"{flag} {value}"


def to_json_settings(settings: Settings) -> dict[str, Any]:
    """The settings after a JSON round trip. Any that JSON cannot hold, such as a function, count as code."""
    stored = {}
    for name, value in settings.items():
        try:
            stored[name] = json.loads(json.dumps(value, allow_nan=False))
        except (TypeError, ValueError):
            continue
    return stored


def parse_options(
    argv: list[str], file_name: str, sources: list[bytes], variants: Mapping[str, Settings]
) -> dict[str, Any]:
    """The options that were given. `sources` are the script, then its modules."""
    trees = list(map(ast.parse, sources))
    summary = (ast.get_docstring(trees[0]) or "").split("\n\n")[0].replace("%(", "%%(")
    parser = console.Parser(
        file_name, description=summary, argument_default=argparse.SUPPRESS, conflict_handler="resolve"
    )
    add = parser.add_argument
    if len(variants) > 1:
        experiment = Path(file_name).stem.removesuffix("_mnist")
        descriptions = {name: posts.get_reference(experiment, name).description for name in variants}
        lines = [f"{name}: {description}" for name, description in descriptions.items() if description]
        add("--variant", choices=list(variants), help="; ".join([*lines, f"default: {next(iter(variants))}"]))
    add(
        "--seeds", **COUNT, help="train seeds 0 to N-1, and compare them"
    )  # a script's own setting overrides it
    tables = [to_json_settings(settings) for settings in variants.values()]
    for name in dict.fromkeys(name for table in tables for name in table):
        defaults = [table[name] for table in tables if name in table]
        option = dict(KNOWN_OPTIONS.get(name) or _infer_option(defaults[0]))
        if "choices" in option and name != "conv":  # an edit may have added one
            option["choices"] = list(
                dict.fromkeys([*option["choices"], *defaults, *_find_choices(name, trees)])
            )
        shown = " or ".join(dict.fromkeys(map(str, defaults))).replace("%", "%%")
        add(format_option(name), **option).help = f"{option.get('help', '')} (default: {shown})"
    add("--seed", **SEED, help="for weights, dropout and shuffling (default: 0)")
    add("--name", **NAME, help="a label for the run's directory, its row in compare and its curve")
    add("--data-dir", "--data_dir", **DIRECTORY, help="IDX files (default: the bundled MNIST)")
    add("--run-dir", **DIRECTORY, help="where the run is stored (default: a new directory in runs/)")
    add("--resume", action="store_true", help="continue the run in --run-dir")
    return vars(parser.parse_args(argv))


def _infer_option(default: Any) -> Option:
    if isinstance(default, bool):
        return {"action": argparse.BooleanOptionalAction}
    if isinstance(default, str):
        return {}
    value_type = int | float if isinstance(default, int | float) else type(default)

    def parse_literal(text: str) -> Any:
        return json.loads(json.dumps(ast.literal_eval(text), allow_nan=False))

    def is_valid(value: Any) -> bool:
        return default is None or isinstance(value, value_type)

    return _create_option(None, parse_literal, is_valid, f"a value like {default}")


def _find_choices(name: str, trees: list[ast.Module]) -> list[str]:
    """The strings that the code compares with the setting, or lists beside its known choices."""
    known_choices = set(KNOWN_OPTIONS[name]["choices"])
    other_subjects = {"__name__", "variant", *KNOWN_OPTIONS} - {name}
    choices = []
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Compare):
            if ast.unparse(node.left).rpartition(".")[2] not in other_subjects:
                choices += _get_strings(*(part for side in node.comparators for part in ast.walk(side)))
        elif isinstance(node, ast.MatchValue):
            choices += _get_strings(node.value)
        elif isinstance(node, ast.Dict) and known_choices.issubset(keys := _get_strings(*node.keys)):
            choices += keys
    return choices


def _get_strings(*nodes: ast.AST | None) -> list[str]:
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
