"""What converted source calls at run time: Python 2's arithmetic, and removed builtins and methods."""

import functools
import math
import operator
import pickle
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tf1_mnist.import_tf import tf

BUILTINS = dict(
    xrange=range, raw_input=input, unicode=str, unichr=chr, basestring=str, reduce=functools.reduce
)


def get_name(name: str) -> Any:
    """A star import, or an earlier cell, may have defined it."""
    return sys._getframe(1).f_globals.get(name, BUILTINS[name])


def get_method(owner: object, name: str, new_name: str) -> Callable:
    return getattr(owner, name if hasattr(owner, name) or not hasattr(owner, new_name) else new_name)


def to_scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


def get_python_2_function(function: Callable) -> Callable:
    return next((old for new, old in PYTHON_2_FUNCTIONS.items() if new is function), function)


def divide(dividend: Any, divisor: Any) -> Any:
    return dividend // divisor if _is_integer(dividend) and _is_integer(divisor) else dividend / divisor


def divide_in_place(dividend: Any, divisor: Any) -> Any:
    are_integers = _is_integer(dividend) and _is_integer(divisor)
    return (operator.ifloordiv if are_integers else operator.itruediv)(dividend, divisor)


def round_half_away(number: float, ndigits: int = 0) -> float:
    number = float(number)
    scaled = abs(number) * 10**ndigits
    is_tie = ndigits <= 0 and scaled % 1 == 0.5
    return math.copysign((scaled + 0.5) / 10**ndigits, number) if is_tie else round(number, ndigits)


def _is_integer(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic | list | tuple):
        return np.asarray(value).dtype.kind in "biu"
    return value.dtype.is_integer if tf.is_tensor(value) else isinstance(value, int | tf.Dimension)


PYTHON_2_FUNCTIONS: dict[Callable, Callable] = {
    round: round_half_away,
    math.ceil: lambda number: float(np.ceil(number)),
    math.floor: lambda number: float(np.floor(number)),
    input: lambda prompt="": eval(input(prompt)),
    # A Python 2 `str`, such as the bytes of an array, can have any byte.
    **{load: functools.partial(load, encoding="latin1") for load in (pickle.load, pickle.loads)},
}
