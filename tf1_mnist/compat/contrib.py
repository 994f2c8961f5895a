"""Modules that TensorFlow has removed, mapped to their successors."""

import os
import pkgutil
import sys
from types import ModuleType
from typing import Any

import scipy

from tf1_mnist import input_data
from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import TF_KERAS_HINT, tf

V1 = "tensorflow.compat.v1"
DEFAULT_HINT = "rewrite the lines that use it"
LEARN = "tf.contrib.learn.python.learn"
# Each is imported on first use. A module's missing names come from its own entry.
SUCCESSORS = {
    "tf.contrib.data": f"{V1}:data",
    "tf.contrib.distributions": f"{V1}:distributions",
    "tf.contrib.framework": "tf_slim",
    "tf.contrib.framework.nest": f"{V1}:nest",
    "tf.contrib.keras": f"{V1}:keras",
    "tf.contrib.lite": f"{V1}:lite",
    "tf.contrib.layers": "tf_slim",
    "tf.contrib.layers.python.layers": "tf_slim.layers",
    "tf.contrib.losses": "tf_slim.losses",
    "tf.contrib.metrics": "tf_slim.metrics",
    "tf.contrib.rnn": f"{V1}:nn.rnn_cell",
    "tf.contrib.rnn.static_rnn": f"{V1}:nn.static_rnn",
    "tf.contrib.rnn.static_bidirectional_rnn": f"{V1}:nn.static_bidirectional_rnn",
    "tf.contrib.slim": "tf_slim",
    "tf.contrib.tensorboard.plugins.projector": "tensorboard.plugins.projector",
    f"{LEARN}.datasets.base": "tf1_mnist.input_data",
    f"{LEARN}.datasets.load_dataset": f"{__name__}:load_dataset",
    f"{LEARN}.datasets.mnist": "tf1_mnist.input_data",
    "tf.examples.tutorials.mnist.input_data": "tf1_mnist.input_data",
    "tf.examples.tutorials.mnist.mnist": "tf1_mnist.compat.tutorial_mnist",
    "scipy.misc": "tf1_mnist.compat.scipy_misc",
}
SUCCESSORS |= {
    name.replace(".python.learn", ""): target for name, target in SUCCESSORS.items() if LEARN in name
}


class RemovedNameError(UserError, ModuleNotFoundError):
    """One line for the user, unless her `except ImportError` handles it."""


class RemovedModule(ModuleType):
    """Supplies the names in SUCCESSORS. Any other raises an error that says what to do."""

    def __init__(self, name: str, hint: str = DEFAULT_HINT) -> None:
        super().__init__(name, hint)

    def __getattr__(self, name: str) -> Any:
        path = f"{self.__name__}.{name}"
        if any(key.startswith(f"{path}.") for key in SUCCESSORS):
            return RemovedModule(path)
        if path in SUCCESSORS:
            return _load_successor(path)
        if self.__name__ in SUCCESSORS:
            successor = _load_successor(self.__name__)
            if name == "__all__":
                return [name for name in dir(successor) if not name.startswith("_")]
            if hasattr(successor, name):
                return getattr(successor, name)
        if name == "__all__":
            return [key.rpartition(".")[2] for key in SUCCESSORS if key.rpartition(".")[0] == self.__name__]
        if name.startswith("_"):
            raise AttributeError(name)
        raise RemovedNameError(f"{path} is not available; {self.__doc__}")


def install_modules() -> None:
    tf.contrib, tf.examples = RemovedModule("tf.contrib"), RemovedModule("tf.examples")
    tf.estimator = RemovedModule("tf.estimator", "TensorFlow has removed estimators, so train in a session")
    scipy.misc = sys.modules["scipy.misc"] = RemovedModule("scipy.misc", "read and write images with Pillow")
    if "TF_USE_LEGACY_KERAS" not in os.environ:
        tf.layers = RemovedModule("tf.layers", TF_KERAS_HINT)
        tf.nn.rnn_cell = RemovedModule("tf.nn.rnn_cell", TF_KERAS_HINT)


def require_tf_keras(*_: Any, **__: Any) -> None:
    raise UserError(f"Keras 3 cannot train a TensorFlow 1 graph; {TF_KERAS_HINT}")


def load_dataset(name: str, size: str = "small", test_with_fake_data: bool = False) -> input_data.Datasets:
    if name != "mnist":
        raise UserError(f'load_dataset supplies only "mnist", not {name!r}; load that data another way')
    return input_data.load_mnist()


def _load_successor(path: str) -> Any:
    try:
        successor = pkgutil.resolve_name(SUCCESSORS[path])
    except ModuleNotFoundError as error:
        raise RemovedNameError(f"{path} is not available; pip install {error.name}") from None
    if slim_layers := sys.modules.get("tf_slim.layers.layers"):  # its own route to tf-keras no longer exists
        vars(slim_layers)["normalization_layers"] = tf.layers
    return successor
