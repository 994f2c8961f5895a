"""Names and call forms that TensorFlow, NumPy and Python have removed."""

import collections
import functools
import math
import sys
import time
import urllib.request
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from PIL import Image

from tf1_mnist.compat import libraries
from tf1_mnist.import_tf import tf
from tf1_mnist.runtime import gpu, session

# isort: split
from tensorflow.python.framework import graph_util, ops
from tensorflow.python.ops import array_ops, control_flow_ops, logging_ops, rnn, variable_scope
from tensorflow.python.training import session_manager

USES_COMPAT = "__uses_compat__"  # a global that the import hook sets in a module that imports tf.compat
ALIASES: dict[Any, dict[str, Any]] = {
    tf: {
        **{name: getattr(logging_ops, name) for name in dir(logging_ops) if "summar" in name},  # not exported
        **{"pack": tf.stack, "unpack": tf.unstack, "select": tf.where, "inv": tf.reciprocal},
        **{"mul": tf.multiply, "sub": tf.subtract, "neg": tf.negative, "batch_matmul": tf.matmul},
        **{"python": sys.modules["tensorflow.python"], "core": sys.modules["tensorflow.core"]},
    },
    tf.train: {"SummaryWriter": tf.summary.FileWriter},
    tf.nn: {"rnn": tf.nn.static_rnn, "bidirectional_rnn": tf.nn.static_bidirectional_rnn},
    rnn: {"rnn": tf.nn.static_rnn, "bidirectional_rnn": tf.nn.static_bidirectional_rnn},
    graph_util: {"convert_variables_to_constants": tf.graph_util.convert_variables_to_constants},
    ops: {"Tensor": tf.Tensor, "IndexedSlices": tf.IndexedSlices},  # tf-slim uses these, and the next three
    array_ops: {"stack": tf.stack, "unstack": tf.unstack},
    variable_scope: {"variable": tf.Variable},
    control_flow_ops: {"cond": tf.cond, "while_loop": tf.while_loop, "case": tf.case, "Assert": tf.Assert},
    np: {
        **{kind.__name__: kind for kind in (float, int, bool, complex, object, str)},
        **{"NaN": np.nan, "Inf": np.inf, "infty": np.inf, "NINF": -np.inf, "math": math, "mat": np.asmatrix},
        **{"float_": np.float64, "string_": np.bytes_, "unicode_": np.str_, "asscalar": np.ndarray.item},
        **{"product": np.prod, "round_": np.round, "alltrue": np.all, "row_stack": np.vstack},
        "asfarray": functools.partial(np.asarray, dtype=float),
    },
    np.lib: {"pad": np.pad},
    Image: {"ANTIALIAS": Image.Resampling.LANCZOS, "CUBIC": Image.Resampling.BICUBIC},
    collections: {name: getattr(collections.abc, name) for name in collections.abc.__all__},
    urllib: {"urlretrieve": urllib.request.urlretrieve, "urlopen": urllib.request.urlopen},
    time: {"clock": time.perf_counter if sys.platform == "win32" else time.process_time},
}
RENAMED_KEYWORDS = {
    "concat_dim": "axis",
    "split_dim": "axis",
    "num_split": "num_or_size_splits",
    "targets": "labels",
}
RENAMED_FLAG_KEYWORDS = {"flag_name": "name", "default_value": "default", "docstring": "help"}
# The positional parameters before TensorFlow 1.0.
OLD_PARAMETERS = {
    (tf, "concat"): ("axis", "values", "name"),
    (tf, "split"): ("axis", "num_or_size_splits", "value", "name"),
    (tf.nn, "softmax_cross_entropy_with_logits"): ("logits", "labels", "dim", "name"),
    (tf.nn, "sparse_softmax_cross_entropy_with_logits"): ("logits", "labels", "name"),
    (tf.nn, "sigmoid_cross_entropy_with_logits"): ("logits", "labels", "name"),
}


class Session(session.Session):
    """Without a GPU, ops that are pinned to one run on the CPU."""

    def __init__(self, target: str = "", graph: tf.Graph = None, config: tf.ConfigProto = None) -> None:
        own_config = session.copy_config(config)
        own_config.allow_soft_placement |= not target and not gpu.is_available()
        super().__init__(target, graph, own_config)

    def plan_call(self, *arguments: Any, **options: Any) -> Any:
        if not self._target and not self.has_gpu:
            if any("GPU" in op.device for op in self.graph.get_operations()):
                _print_once("note: there is no GPU, so the ops that are pinned to one run on the CPU")
        return super().plan_call(*arguments, **options)


class InteractiveSession(session.InteractiveSession, Session):
    pass


def install_symbols() -> None:
    if not gpu.load_driver():  # otherwise the script may still set CUDA_VISIBLE_DEVICES
        gpu.is_available()  # now, while its logs can be filtered
    tf.disable_v2_behavior()
    np.fromstring = functools.partial(_read_string, np.fromstring)
    for module, aliases in ALIASES.items():
        for name, value in aliases.items():
            vars(module).setdefault(name, value)
    for (module, name), parameters in OLD_PARAMETERS.items():
        setattr(module, name, _accept_old_form(getattr(module, name), parameters))
    for name in dir(tf.flags):
        if name.startswith("DEFINE_") and name != "DEFINE_flag":
            setattr(tf.flags, name, functools.partial(_redefine_flag, getattr(tf.flags, name)))
    tf.compat.v1 = tf  # TensorFlow has a second copy of the module there
    for copy in (tf, sys.modules["tensorflow"].compat.v2.compat.v1):  # tf-keras uses the second
        copy.Session, copy.InteractiveSession = Session, InteractiveSession
    session_manager.session = SimpleNamespace(Session=Session)  # for Supervisor and MonitoredSession


def _accept_old_form(function: Callable, old_parameters: tuple[str, ...]) -> Callable:
    @functools.wraps(function)
    def call(*arguments: Any, _sentinel: None = None, **keywords: Any) -> Any:
        keywords = {RENAMED_KEYWORDS.get(name, name): value for name, value in keywords.items()}
        if old_parameters[0] == "axis":  # an integer is not valid there today
            is_old_form = bool(arguments) and isinstance(arguments[0], int) and "axis" not in keywords
        else:  # versions 1.0 to 1.15 allowed only keywords, and today the labels come first
            caller = sys._getframe(1).f_globals
            is_old_form = USES_COMPAT not in caller and not libraries.is_installed(caller.get("__file__"))
        if not is_old_form:
            return function(*arguments, **keywords)
        for name, value in zip(old_parameters, arguments, strict=False):
            keywords["name" if isinstance(value, str) else name] = value  # before `dim`, `name` came third
        return function(**keywords)

    return call


def _redefine_flag(define: Callable, *arguments: Any, **keywords: Any) -> Any:
    """A notebook cell runs more than once, and TensorFlow now defines flags such as `log_dir` itself."""
    keywords = {RENAMED_FLAG_KEYWORDS.get(name, name): value for name, value in keywords.items()}
    if (name := arguments[0] if arguments else keywords["name"]) in tf.flags.FLAGS:
        delattr(tf.flags.FLAGS, name)
    arguments = tuple(value.item() if isinstance(value, np.generic) else value for value in arguments)
    return define(*arguments, **keywords)


def _read_string(read_text: Callable, string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
    """NumPy has removed the binary mode of `fromstring`."""
    return read_text(string, dtype, count, sep=sep) if sep else np.frombuffer(string, dtype, count).copy()


@functools.cache
def _print_once(message: str) -> None:
    print(message, file=sys.stderr)
