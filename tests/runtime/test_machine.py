"""Start-up, limits and GPU set-up. No GPU is needed: the package is only told that there is one."""

import functools
import os
from types import SimpleNamespace

import pytest
import tensorflow.compat.v1 as tf
from helpers import read_op_types, run_python

from tf1_mnist import import_tf
from tf1_mnist.runtime import gpu, machine, session


def test_gpu_settings_apply_only_during_the_run(train, tiny_data, monkeypatch):
    monkeypatch.setattr(gpu, "is_available", lambda: True)
    monkeypatch.setattr(session, "copy_config", lambda _: tf.ConfigProto())
    is_tf32_enabled, states = tf.config.experimental.tensor_float_32_execution_enabled, []
    outcome = train(
        "mlp --epochs 1 --data-dir", tiny_data, after_step=lambda _: states.append(is_tf32_enabled())
    )
    assert states == [False] and is_tf32_enabled()
    assert outcome.result and "device: GPU\n" in outcome.out and "layers: direct\n" in outcome.out
    assert "SoftmaxCrossEntropyWithLogits" not in read_op_types(outcome.run_dir)  # it is not deterministic
    with tf.Graph().as_default(), tf.Session() as sess:
        assert sess.run(tf.random_normal([3])).shape == (3,)  # with determinism on, this needs a seed


@pytest.mark.parametrize(
    ("capability", "is_used", "expected"),
    [
        ((3, 5), False, "uses the CPU"),
        ((6, 1), True, "cudnn"),
        ((8, 6), True, "None"),
        ((12, 0), True, "compiles"),
    ],
)
def test_gpu_is_used_only_if_tensorflow_has_kernels_for_it(monkeypatch, graph, capability, is_used, expected):
    visible = ["a GPU"]
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: visible[:])
    monkeypatch.setattr(
        tf.config, "set_visible_devices", lambda devices, _: visible.__setitem__(slice(None), devices)
    )
    monkeypatch.setattr(
        tf.config.experimental, "get_device_details", lambda _: {"compute_capability": capability}
    )
    monkeypatch.setattr(gpu, "get_capabilities", functools.cache(gpu.get_capabilities.__wrapped__))
    assert expected in str(gpu.get_setup_hint())
    assert gpu.is_available() == session.Session(config=tf.ConfigProto()).has_gpu == is_used


@pytest.mark.parametrize(("status", "expected"), [(0, "[and-cuda]"), (100, "None")])
def test_hint_for_missing_cuda_libraries(monkeypatch, status, expected):
    monkeypatch.setattr(gpu, "load_driver", lambda: SimpleNamespace(cuInit=lambda flags: status))
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: True)
    assert expected in str(gpu.get_setup_hint())


def test_determinism_can_be_turned_off(train, tiny_data, monkeypatch):
    monkeypatch.setattr(gpu, "is_available", lambda: True)
    monkeypatch.setenv("TF_DETERMINISTIC_OPS", "0")
    assert "SoftmaxCrossEntropyWithLogits" in read_op_types(
        train("mlp --epochs 1 --data-dir", tiny_data).run_dir
    )


@pytest.mark.parametrize(
    ("membership", "limit_file"),
    [
        ("0::/", "memory.max"),
        ("0::/user.slice/job", "user.slice/memory.max"),
        ("3:cpu:/other\n4:memory:/docker/abc", "memory/docker/abc/memory.limit_in_bytes"),
        ("4:memory:/docker/abc", "memory/memory.limit_in_bytes"),
    ],
)
def test_cgroup_limits_the_memory(tmp_path, membership, limit_file):
    usage = machine.psutil.Process().memory_info().rss
    for name, text in (
        ("proc/self/cgroup", membership),
        (f"sys/fs/cgroup/{limit_file}", f"{usage + 10**9}\n"),
    ):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert machine.get_available_memory(tmp_path) == pytest.approx(1e9, rel=0.05)


AS_ON_WINDOWS = """
import io, os, resource, sys

class Console(io.TextIOWrapper):  # Windows' console stream, which fails while its descriptor is a file
    def write(self, text):
        assert os.fstat(2).st_ino == initial_inode
        return super().write(text)

class WarningFinder:
    def find_spec(self, name, *_):
        if name == "tensorflow.python":
            print("a warning during the import", file=sys.stderr)

initial_inode, sys.stderr = os.fstat(2).st_ino, Console(sys.stderr.buffer)
sys.meta_path.insert(0, WarningFinder())
import softmax_mnist
from tf1_mnist.runtime import machine
print(os.environ["TF_FORCE_GPU_ALLOW_GROWTH"], os.environ["TF_ENABLE_ONEDNN_OPTS"], "keras" in sys.modules)
from tensorflow.keras import optimizers
print(optimizers.SGD.__name__)
resource.setrlimit(resource.RLIMIT_AS, (machine.psutil.Process().memory_info().vms + 10**9, -1))
print(round(machine.get_available_memory() / 1e9, 1))
"""


@pytest.mark.oldest
def test_import_on_a_windows_console_and_from_a_notebook_shell(tmp_path):
    backend = "module://matplotlib_inline_not_installed.backend_inline"
    outcome = run_python("-c", AS_ON_WINDOWS, cwd=tmp_path, TF_ENABLE_ONEDNN_OPTS="0", MPLBACKEND=backend)
    assert (outcome.status, outcome.err) == (0, "a warning during the import\n")
    assert outcome.out == "true 0 False\nSGD\n1.0\n"


def test_startup_filter_keeps_real_errors(capfd):
    error = (
        "E0000 00:00:1.0 1 cuda_platform.cc:52] failed call to cuInit: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH\n"
    )
    with import_tf.filter_startup_logs():
        os.write(2, f"I0000 00:00:1.0 1 port.cc:153] oneDNN is on\n{error}".encode())
    assert capfd.readouterr().err == error
