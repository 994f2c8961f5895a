"""A script's command line. Its settings determine its options."""

import argparse
import ast
import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tf1_mnist import posts
from tf1_mnist.errors import UserError
from tf1_mnist.terminal import console

Settings = Mapping[str, Any]
Option = dict[str, Any]  # keyword arguments of `add_argument`
MAX_SEED = 2**31 - 2  # TensorFlow takes seeds modulo 2**31 - 1
MAX_NAME_LENGTH = 60
RESERVED_NAMES = {"seeds", "name", "data_dir", "run_dir", "resume", "help"}


class Choice:
    """A setting that has one of these values. The first is the default."""

    def __init__(self, default: Any, *others: Any) -> None:
        self.values = (default, *others)


def _create_option(metavar: str | None, convert: Callable, is_valid: Callable, expected: str) -> Option:
    def parse_value(text: str) -> Any:
        with suppress(ValueError, TypeError, SyntaxError):
            if is_valid(value := convert(text)):
                return value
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


def format_option(name: str, value: Any = True) -> str:
    """A setting as it is typed on a command line."""
    flag = f"--{'no-' if value is False else ''}{name.replace('_', '-')}"
    return flag if isinstance(value, bool) else f"{flag} {value}"


def get_defaults(settings: Settings) -> dict[str, Any]:
    return {name: value.values[0] if isinstance(value, Choice) else value for name, value in settings.items()}


def to_json_settings(settings: Settings) -> dict[str, Any]:
    """The defaults after a JSON round trip. Any that JSON cannot store, such as a function, count as code."""
    stored = {}
    for name, value in get_defaults(settings).items():
        with suppress(TypeError, ValueError):
            stored[name] = json.loads(json.dumps(value, allow_nan=False))
    return stored


def parse_options(argv: list[str], file_name: str, docstring: str | None, settings: Settings) -> Option:
    """Only the options that `argv` has."""
    if reserved := RESERVED_NAMES & settings.keys():
        raise UserError(f"every script has {format_option(min(reserved))}; rename that setting")
    summary = (docstring or "").split("\n\n")[0].replace("%(", "%%(")
    parser = console.Parser(file_name, description=summary, argument_default=argparse.SUPPRESS)
    add, defaults = parser.add_argument, to_json_settings(settings)
    default_seed = defaults.pop("seed", 0)
    for name, default in defaults.items():
        help_text = f"{posts.SETTING_HELP.get(name, '')} (default: {default})".replace("%", "%%")
        add(format_option(name), **_choose_option(name, settings[name], default), help=help_text)
    add("--seed", **SEED, help=f"for weights, dropout and shuffling (default: {default_seed})")
    add("--seeds", **COUNT, help="train seeds 0 to N-1, and compare them")
    add("--name", **NAME, help="a label for the run's directory, its row in compare and its curve")
    add("--data-dir", "--data_dir", **DIRECTORY, help="your own data (default: the bundled MNIST)")
    add("--run-dir", **DIRECTORY, help="where the run is stored (default: a new directory in runs/)")
    add("--resume", action="store_true", help="continue the run in --run-dir")
    return vars(parser.parse_args(argv))


def _choose_option(name: str, setting: Any, default: Any) -> Option:
    if isinstance(setting, Choice):
        by_text = {str(value): value for value in setting.values}
        return {"choices": setting.values, "type": lambda text: by_text.get(text, text)}
    if name in posts.POSITIVE_SETTINGS:
        return COUNT if posts.POSITIVE_SETTINGS[name] is int else RATE
    if isinstance(default, bool):
        return {"action": argparse.BooleanOptionalAction}
    if isinstance(default, str):
        return {}
    value_type = int | float if isinstance(default, int | float) else type(default)
    return _create_option(
        None,
        lambda text: json.loads(json.dumps(ast.literal_eval(text), allow_nan=False)),
        lambda value: default is None or isinstance(value, value_type),
        f"a value like {default}",
    )
