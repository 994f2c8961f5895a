"""GPU set-up: detection, memory growth and deterministic float32."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from tf1_mnist.import_tf import filter_startup_logs, tf

# isort: split
from tensorflow.python.client.session import Session  # as_tf1 rebinds tf.Session
from tensorflow.python.framework import config as tf_config  # the public API cannot turn determinism off

MIN_COMPUTE_CAPABILITY = 6  # TensorFlow's wheels dropped Maxwell (5.x) in 2.17
CU_COMPUTE_CAPABILITY_MAJOR = 75  # from cuda.h

# Memory growth for anything that uses the GPU before one of our sessions does.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def enable_memory_growth(config: tf.ConfigProto) -> None:
    """Otherwise the process allocates nearly all GPU memory at once."""
    if not config.gpu_options.per_process_gpu_memory_fraction:
        config.gpu_options.allow_growth = True


@cache
def is_available() -> bool:
    """Not evaluated on import, because a script may set CUDA_VISIBLE_DEVICES after its imports."""
    with filter_startup_logs():
        found = bool(tf.config.list_physical_devices("GPU"))  # allocates no GPU memory
        if not found:  # some versions log their first session too
            config = tf.ConfigProto(inter_op_parallelism_threads=1, use_per_session_threads=True)
            with tf.Graph().as_default(), Session(config=config) as sess:
                sess.run(tf.no_op())
    return found


def load_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def get_setup_hint() -> str | None:
    """Why TensorFlow does not use a GPU that NVIDIA's driver reports. TensorFlow's own log is filtered."""
    if is_available() or not tf.test.is_built_with_cuda():
        return None
    if not (driver := load_driver()) or driver.cuInit(0) != 0:  # cuInit fails if there is no GPU
        return None
    major = ctypes.c_int()
    driver.cuDeviceGetAttribute(ctypes.pointer(major), CU_COMPUTE_CAPABILITY_MAJOR, 0)
    if major.value < MIN_COMPUTE_CAPABILITY:
        return f"the GPU has compute capability {major.value}.x; TensorFlow 2.17 and later need 6.0 or higher"
    return 'the GPU needs the CUDA libraries: pip install "tensorflow[and-cuda]"'


@contextmanager
def use_deterministic_float32() -> Iterator[None]:
    """Deterministic ops, and no TensorFloat-32. The previous settings are restored afterwards.

    Enter it before building the graph: the fused cross-entropy kernel raises on a deterministic GPU,
    so TensorFlow builds another one.
    """
    with ExitStack() as undo:
        if is_available():
            if not tf_config.is_op_determinism_enabled():
                undo.callback(tf_config.disable_op_determinism)
                tf_config.enable_op_determinism()
            was_enabled = tf_config.tensor_float_32_execution_enabled()
            undo.callback(tf_config.enable_tensor_float_32_execution, was_enabled)
            tf_config.enable_tensor_float_32_execution(False)
        yield
