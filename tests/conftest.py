import importlib
import io
import runpy
import signal
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import pytest
from helpers import Outcome, write_data, write_edited_script
from matplotlib.figure import Figure

from tf1_mnist.datasets import discovery
from tf1_mnist.import_tf import tf  # before any test imports TensorFlow
from tf1_mnist.training.config import Instrumentation

# A shell's background job starts with Ctrl-C ignored, and the scripts would leave it so.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def mnist():
    return discovery.load_bundled()


@pytest.fixture(scope="session")
def small_data(mnist, tmp_path_factory):
    """Real digits: 1,100 for training, 100 for validation and 1,003 for testing."""
    arrays = mnist[0][:1200], mnist[1][:1200], mnist[2][:1003], mnist[3][:1003]
    return write_data(tmp_path_factory.mktemp("small"), *arrays)


@pytest.fixture(scope="session")
def tiny_data(mnist, tmp_path_factory):
    """For the CNNs: 110 digits for training, 10 for validation and 10 for testing."""
    return write_data(
        tmp_path_factory.mktemp("tiny"), mnist[0][:120], mnist[1][:120], mnist[2][:10], mnist[3][:10]
    )


@pytest.fixture
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


@pytest.fixture(scope="session")
def call():
    """Run the `main` of a module or a file in this process, which saves importing TensorFlow again."""

    def call_main(module, *arguments, **keywords):
        out, err, status = io.StringIO(), io.StringIO(), 0
        with redirect_stdout(out), redirect_stderr(err):
            try:
                namespace = (
                    vars(importlib.import_module(module))
                    if isinstance(module, str)
                    else runpy.run_path(str(module))
                )
                namespace["main"](arguments, **keywords)
            except SystemExit as system_exit:
                status = system_exit.code
        return Outcome(status, out.getvalue(), err.getvalue())

    return call_main


@pytest.fixture(scope="session")
def train(call, tmp_path_factory):
    """`train("cnn --steps 5")` or `train(path, ...)`: like `call`, in a new run directory, without plots."""

    def train_script(script, *arguments, run_dir=None, **instrumentation):
        if isinstance(script, str):
            experiment, *options = script.split()
            script, arguments = f"{experiment}_mnist", (*options, *arguments)
        run_dir = run_dir or tmp_path_factory.mktemp("run")
        instrumentation = Instrumentation(**{"has_plots": False} | instrumentation)
        outcome = call(script, *arguments, "--run-dir", run_dir, instrumentation=instrumentation)
        outcome.run_dir = run_dir
        return outcome

    return train_script


@pytest.fixture
def figures():
    """Each saved figure, by file name."""
    saved, save = {}, Figure.savefig

    def record_and_save(figure, path):
        saved[path.name] = figure
        save(figure, path)

    with mock.patch.object(Figure, "savefig", record_and_save):
        yield saved


@pytest.fixture
def train_edited(train, small_data, tmp_path):
    """Like `train`, for a copy of a script with each (old, new) text replaced."""

    def train_script(script, *replacements, options=("--steps", 50), **keywords):
        path = write_edited_script(f"{script}_mnist.py", tmp_path / "mine.py", *replacements)
        return train(path, *options, "--data-dir", small_data, **keywords)

    return train_script
