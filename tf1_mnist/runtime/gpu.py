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

# Compute capabilities. TensorFlow lists older GPUs too, but its wheel has no kernels for them.
MIN_CAPABILITY = (5, 0) if tf.__version__.startswith("2.16.") else (6, 0)
MIN_CUDNN_9_11_CAPABILITY, MAX_PRECOMPILED_CAPABILITY = (7, 5), (9, 0)

# Memory growth for anything that uses the GPU before one of our sessions does.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def configure_devices(config: tf.ConfigProto) -> None:
    """Without memory growth, the process allocates nearly all GPU memory at once."""
    if not config.gpu_options.per_process_gpu_memory_fraction:
        config.gpu_options.allow_growth = True
    if not is_available():
        config.device_count["GPU"] = 0


@cache
def get_capabilities() -> list[tuple[int, int]]:
    """Hides the GPUs that are too old. Not run on import: a script may then set CUDA_VISIBLE_DEVICES."""
    with filter_startup_logs():
        devices = tf.config.get_visible_devices("GPU")  # allocates no GPU memory
        details = map(tf.config.experimental.get_device_details, devices)
        capabilities = [item.get("compute_capability", MAX_PRECOMPILED_CAPABILITY) for item in details]
        usable = [
            device for device, level in zip(devices, capabilities, strict=True) if level >= MIN_CAPABILITY
        ]
        if usable != devices:
            tf.config.set_visible_devices(usable, "GPU")
        if not devices:  # some versions log their first session too
            config = tf.ConfigProto(inter_op_parallelism_threads=1, use_per_session_threads=True)
            config.device_count["GPU"] = 0
            with tf.Graph().as_default(), Session(config=config) as sess:
                sess.run(tf.no_op())
    return capabilities


def is_available() -> bool:
    return bool(get_capabilities() and tf.config.get_visible_devices("GPU"))


def load_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def get_setup_hint() -> str | None:
    """What TensorFlow would say about the GPU in its log, which is filtered."""
    if not (capabilities := get_capabilities()):
        driver = tf.test.is_built_with_cuda() and not tf.config.list_physical_devices("GPU") and load_driver()
        if driver and driver.cuInit(0) == 0:  # it fails if there is no GPU
            return 'the GPU needs the CUDA libraries: pip install "tensorflow[and-cuda]"'
        return None
    capability = max(capabilities)
    subject = "the GPU has compute capability {}.{}".format(*capability)
    if capability < MIN_CAPABILITY:
        return f"{subject}; this TensorFlow needs {MIN_CAPABILITY[0]}.0 or higher, so it uses the CPU"
    if capability < MIN_CUDNN_9_11_CAPABILITY:
        return f'{subject}; if a convolution fails, run: pip install "nvidia-cudnn-cu12<9.11"'
    if capability > MAX_PRECOMPILED_CAPABILITY:
        return f"{subject}; TensorFlow compiles its kernels on first use, which can take 30 minutes"
    return None


@contextmanager
def use_deterministic_float32() -> Iterator[None]:
    """Deterministic ops, and no TensorFloat-32. The previous settings are restored afterwards.

    Enter it before building the graph: the fused cross-entropy kernel raises on a deterministic GPU,
    so TensorFlow builds another one.
    """
    with ExitStack() as undo:
        if is_available():
            if "TF_DETERMINISTIC_OPS" not in os.environ and not tf_config.is_op_determinism_enabled():
                undo.callback(tf_config.disable_op_determinism)
                tf_config.enable_op_determinism()
            was_enabled = tf_config.tensor_float_32_execution_enabled()
            undo.callback(tf_config.enable_tensor_float_32_execution, was_enabled)
            tf_config.enable_tensor_float_32_execution(False)
        yield
