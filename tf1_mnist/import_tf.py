"""Import TensorFlow with its start-up logs filtered, and with the settings that it reads only once."""

import gc
import importlib.util
import logging
import os
import platform
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from functools import cache
from typing import TextIO

from tf1_mnist.terminal import console, notebook

# What a successful start prints in spite of TF_CPP_MIN_LOG_LEVEL. All other output is kept.
STARTUP_LOGS = re.compile(
    r"^WARNING: All log messages before absl::InitializeLog.*\n"
    r"|^(I\d{4}|[-\d]+ [:.\d]+: I) .*\n"
    r"|^.*(Unable to register cu(FFT|DNN|BLAS) factory|computation placer already registered).*\n"
    r"|^(W0000 .*tf_tfl_flatbuffer_helpers|INFO: Created TensorFlow Lite).*\n"
    # No NVIDIA driver (303), or no GPU: the normal state of a CPU machine.
    r"|^.*failed call to cuInit.*(\(303\)|CUDA_ERROR_NO_DEVICE).*\n"
    r"(=== Source Location Trace.*\n(\S+:\d+\s*?\n)*\n?)?",
    re.MULTILINE,
)
# TensorFlow imports these eagerly, inside a `try`. They still load on first use.
KERAS_MODULES = ("keras.src.optimizers", "tf_keras.src.optimizers")


@contextmanager
def filter_startup_logs() -> Iterator[None]:
    """TensorFlow's C++ code writes directly to file descriptor 2, so that is what is redirected."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0":  # the user asked for all logs
        yield
        return
    sys.stderr.flush()
    # Python bypasses the redirection: its stream for a Windows console fails on a file.
    python_stderr = sys.stderr if notebook.is_running() else _duplicate_stderr()
    with tempfile.TemporaryFile() as captured, open(os.dup(2), "wb") as original:
        try:
            with redirect_stderr(python_stderr):
                os.dup2(captured.fileno(), 2)
                yield
        finally:
            os.dup2(original.fileno(), 2)
            captured.seek(0)
            sys.stderr.write(STARTUP_LOGS.sub("", captured.read().decode(errors="replace")))


@cache
def _duplicate_stderr() -> TextIO:
    """Never closed, because loggers created during the import keep it."""
    return open(os.dup(2), "w", buffering=1, errors="backslashreplace", closefd=False)


@contextmanager
def _speed_up_import() -> Iterator[None]:
    """Defer Keras, and pause the garbage collector: the import allocates only permanent objects."""
    deferred_modules = [name for name in KERAS_MODULES if name not in sys.modules]
    sys.modules.update(dict.fromkeys(deferred_modules))  # type: ignore[arg-type]
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        for name in deferred_modules:
            del sys.modules[name]
        gc.freeze()  # later collections, and the one at exit, skip these objects
        if was_enabled:
            gc.enable()


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Otherwise the first session would fix the intra-op thread count for the whole process.
os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "true")
if platform.machine() in ("x86_64", "AMD64"):  # TensorFlow's own default depends on the OS and the CPU
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
if importlib.util.find_spec("tf_keras"):  # Keras 3 has no tf.layers
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
warnings.filterwarnings("ignore", r"`(tf|layer)\.\S+` is deprecated")
notebook.unset_inherited_backend()  # Keras imports matplotlib
logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it logs its font cache on first use
logging.getLogger("tensorflow").setLevel(logging.ERROR)  # it logs all of TensorFlow 1 as deprecated
try:
    with filter_startup_logs(), _speed_up_import():
        import tensorflow.compat.v1 as tf
except KeyboardInterrupt:
    raise SystemExit(console.EXIT_SIGINT) from None
tf.get_logger().setLevel(logging.ERROR)  # again: at a prompt or in a notebook, the import sets INFO
TF_KERAS_HINT = f'pip install "tf-keras=={tf.__version__.rpartition(".")[0]}.*"'

__all__ = ["TF_KERAS_HINT", "filter_startup_logs", "tf"]
