import json
import os
import signal
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
IDX_NAMES = [
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
]


@dataclass
class Outcome:
    status: int
    out: str
    err: str
    run_dir: Path | None = None

    @property
    def result(self):
        assert (self.status, self.err) == (0, "")
        return read_json(self.run_dir / "result.json")

    def assert_error(self, *substrings):
        assert self.status != 0
        assert self.err.startswith("error: ") and len(self.err.splitlines()) <= 2, self.err
        assert all(str(substring) in self.err for substring in substrings), self.err


def read_json(path):
    return json.loads(path.read_bytes())


def encode_idx(values):
    return struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape) + values.tobytes()


def write_data(directory, *arrays):
    directory.mkdir(parents=True, exist_ok=True)
    for name, values in zip(IDX_NAMES, arrays, strict=True):
        (directory / name).write_bytes(encode_idx(values))
    return directory


def write_edited_script(script, path, *replacements):
    """Write a script to `path`, with each (old, new) text replaced."""
    source = (ROOT / script).read_text(encoding="utf-8")
    for old, new in replacements:
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source, encoding="utf-8")
    return path


def interrupt_at(step):
    """An `after_step` that sends Ctrl-C when the run reaches `step`."""
    return lambda current_step: current_step == step and signal.raise_signal(signal.SIGINT)


def start_python(*arguments, cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **variables):
    """A new process, without the environment variables that this one has set for TensorFlow."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    environment.pop("PYTHONUNBUFFERED", None)
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=environment | {"PYTHONPATH": str(ROOT)} | variables,
        stdout=stdout,
        stderr=stderr,
        encoding="utf-8",
    )


def run_python(*arguments, cwd, **variables):
    process = start_python(*arguments, cwd=cwd, **variables)
    out, err = process.communicate(timeout=240)
    return Outcome(process.returncode, out, err)


def read_variables(run_dir):
    import tensorflow.compat.v1 as tf

    reader = tf.train.load_checkpoint(str(run_dir / read_json(run_dir / "progress.json")["checkpoint"]))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def read_weights(run_dir, slot=""):
    """The variables with default names, in the order in which they were built, or their optimizer slots."""
    variables = read_variables(run_dir)
    names = (f"Variable_{index}".removesuffix("_0") + slot for index in range(len(variables)))
    return [variables[name] for name in names if name in variables]


def compute_stored_probabilities(run_dir, images):
    from tf1_mnist.storage import checkpoints

    with checkpoints.load_run(run_dir) as (sess, _):
        return checkpoints.load_signature(run_dir).predict_probabilities(sess, images)


def read_graph(run_dir):
    import tensorflow.compat.v1 as tf

    return tf.MetaGraphDef.FromString((run_dir / "checkpoints/graph.meta").read_bytes()).graph_def


def read_op_types(run_dir):
    """Without the gradient ops."""
    return [node.op for node in read_graph(run_dir).node if "gradients" not in node.name]


def assert_same_run(first, second):
    np.testing.assert_equal(read_variables(first), read_variables(second))
    results = [read_json(run_dir / "result.json") | {"train_seconds": 0} for run_dir in (first, second)]
    assert results[0] == results[1]
