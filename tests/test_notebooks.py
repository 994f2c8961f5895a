"""Scripts, as_tf1 and the shortened notebooks in a real kernel."""

import json
import os
import re
from collections import namedtuple

import numpy as np
import pytest
from helpers import ROOT, read_json

from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite import analysis
from tf1_mnist.storage import checkpoints

SHORTENED = {
    "range(1000)": "range(100)",
    "range(20000)": "range(1)",
    "train_epochs = 30": "train_epochs = 1",
    "range(total_batch)": "range(50)",
    "[:2000]": "[:20]",
    "[:200]": "[:20]",
}
# Loads the script's weights, and evaluates the notebook's tensors. Variables are matched by shape and order.
EVALUATE = """
import numpy as np
from tf1_mnist.rewrite import analysis
needed = analysis.find_ancestors([{loss}.op])
variables = [variable for variable in tf.trainable_variables() if variable.op in needed]
for variable, values in zip(variables, np.load("weights.npz").values(), strict=True):
    variable.load(values, sess)
feed = {{x: mnist.test.images[:10], {labels}: mnist.test.labels[:10]}}
if "keep_prob" in globals():
    feed[keep_prob] = 1.0
update = next(op for op in {train_step}.control_inputs if "Apply" in op.type)
learning_rate = next(tensor for tensor in update.inputs if "learning_rate" in tensor.name)
print([*map(float, sess.run([{loss}, learning_rate], feed)), update.type])
"""
RESET = """%reset -f
import tensorflow as tf
tf.get_default_session() and tf.get_default_session().close()
tf.reset_default_graph()
"""
NAMES = {"loss": "cross_entropy", "labels": "y_", "train_step": "train_step"}
MLP_NAMES = {"loss": "loss_function", "labels": "y", "train_step": "optimizer"}


CellOutput = namedtuple("CellOutput", "text image_count error")


@pytest.fixture(scope="module")
def kernel_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def run_cell(kernel_directory):
    """`interrupt_at` is an output line at which the kernel is interrupted."""
    manager = pytest.importorskip("jupyter_client.manager")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    kernel, client = manager.start_new_kernel(
        cwd=str(kernel_directory), env=environment | {"PYTHONPATH": str(ROOT)}
    )

    def execute(code, interrupt_at=None):
        text, images, errors = [], [], []

        def collect(message):
            content = message["content"]
            text.append(content.get("text", "") + content.get("data", {}).get("text/plain", ""))
            images.extend(mime_type for mime_type in content.get("data", {}) if mime_type == "image/png")
            errors.extend(content.get("traceback", []))
            if interrupt_at and interrupt_at in text[-1]:
                kernel.interrupt_kernel()

        client.execute_interactive(code, output_hook=collect, timeout=120, stop_on_error=False)
        return CellOutput("".join(text), len(images), "\n".join(errors))

    assert execute("from tf1_mnist import as_tf1; as_tf1.enable()") == ("", 0, "")
    yield execute
    client.stop_channels()
    kernel.shutdown_kernel(now=True)


def evaluate_script(run_dir, mnist, weights_path):
    with checkpoints.load_run(run_dir) as (sess, progress):
        np.savez(weights_path, *sess.run(tf.trainable_variables()))
        signature = checkpoints.load_signature(run_dir)
        probabilities = signature.predict_probabilities(sess, mnist.test_images[:10] / 255)
        logits = sess.run(
            signature.output,
            {signature.x: mnist.test_images[:10].reshape(10, 784) / 255} | signature.constant_feed,
        )
        ops = analysis.find_ancestors(tf.get_collection(tf.GraphKeys.TRAIN_OP))
    labels = mnist.test_labels[:10]
    if progress.experiment == "mlp":  # its initial probabilities underflow
        losses = np.logaddexp.reduce(logits, axis=1) - logits[range(10), labels]
    else:
        losses = -np.log(probabilities[range(10), labels])
    update_type = next(op.type for op in ops if "Apply" in op.type).removeprefix("Resource")
    loss = losses.sum() if progress.experiment == "cnn_wide" else losses.mean()
    return [pytest.approx(loss, rel=1e-3), pytest.approx(progress.settings["learning_rate"]), update_type]


@pytest.mark.parametrize(
    ("name", "commands", "plot_count"),
    [
        ("softmax", ["softmax --steps 3"], 3),
        ("mlp", ["mlp --epochs 1"], 3),
        ("cnn", ["cnn --steps 1 --conv direct", "cnn_wide --steps 1 --conv direct"], 2),
    ],
)
def test_notebook_runs_and_matches_its_script(
    run_cell, kernel_directory, train, tiny_data, mnist, name, commands, plot_count
):
    cells = json.loads((ROOT / f"notebooks/{name}.ipynb").read_bytes())["cells"]
    assert [cell["cell_type"] for cell in cells] == ["markdown", "code"] * (len(cells) // 2)
    assert not any(cell.get("outputs") for cell in cells)
    assert run_cell(RESET).error == ""
    image_count, commands = 0, iter(commands)
    for cell in cells[1::2]:
        source = "".join(cell["source"])
        assert not re.search(r"\brun\.", source)
        for old, new in SHORTENED.items():
            source = source.replace(old, new)
        for _ in range(2):
            output = run_cell(source)
            assert output.error == "" and "ERROR" not in output.text and "nan" not in output.text
        image_count += output.image_count
        if re.search("print.*ccuracy.*test", source) or "test accuracy" in source:
            run_dir = train(f"{next(commands)} --data-dir", tiny_data).run_dir
            expected = evaluate_script(run_dir, mnist, kernel_directory / "weights.npz")
            output = run_cell(EVALUATE.format(**MLP_NAMES if name == "mlp" else NAMES))
            assert output.error == "" and eval(output.text) == expected
    assert image_count == plot_count and not list(commands)


def test_main_displays_plots_and_returns_the_run(run_cell, kernel_directory):
    text, images, error = run_cell("import softmax_mnist; run = softmax_mnist.main()")
    assert (images, error) == (4, "") and "post 1 reports 0.9186" in text and text.startswith("device: ")
    (run_dir,) = kernel_directory.glob("runs/softmax-*")
    accuracy = read_json(run_dir / "result.json")["test_accuracy"]
    text, _, error = run_cell(
        "from tf1_mnist import input_data\n"
        "test = input_data.read_data_sets('MNIST_data').test\n"
        "W, b = run.weights()['Variable'], run.weights()['Variable_1']\n"
        "pixels = (255 * test.images[:3]).astype('uint8').reshape(3, 28, 28)\n"
        "print(run.test_accuracy, (run.classify(test.images) == test.labels).mean(), run.folder,"
        " ((test.images @ W + b).argmax(1) == test.labels).mean(), run.classify(pixels))"
    )
    assert (error, text.splitlines()[-1]) == ("", f"{accuracy} {accuracy} {run_dir} {accuracy} [7 2 1]")


def test_option_error_is_one_line(run_cell):
    error = run_cell("import softmax_mnist; softmax_mnist.main(['--steps', 0])")[2]
    assert error == "error: argument --steps: must be a whole number above 0, not '0' (see --help)"


def test_interrupt_saves_and_says_how_to_continue_from_a_cell(run_cell):
    code = "import softmax_adam_mnist; softmax_adam_mnist.main(['--steps', 10**6, '--run-dir', 'a'])"
    message, command = run_cell(code, interrupt_at="step 1000,")[2].splitlines()
    step = int(re.fullmatch(r"stopped and saved at step (\d+); continue with:", message)[1])
    assert command.startswith("softmax_adam_mnist.main(['--resume', '--run-dir', ")
    text, _, error = run_cell(f"print({command[:-2]}, '--steps', {step + 5}]).steps)")
    assert error == "" and text.endswith(f"{step + 5}\n")


def test_script_pasted_into_a_cell_is_an_experiment(run_cell, small_data, kernel_directory):
    source = (ROOT / "mlp_mnist.py").read_text(encoding="utf-8")
    source = source.replace(
        "    main()",
        f"    main(['--epochs', 1, '--conv', 'direct', '--run-dir', 'b', '--data-dir', '{small_data}'])",
    )
    text, images, error = run_cell(source)
    assert (images, error) == (5, "") and read_json(kernel_directory / "b/result.json")[
        "experiment"
    ] == "notebook"
    assert "fcn_layer" in (kernel_directory / "b/notebook.py").read_text(encoding="utf-8")
    assert "layers: direct" in text  # as_tf1 does not override a script's own --conv


def test_tutorials_flags_in_a_cell_that_runs_twice(run_cell):
    for default in ("here", "there"):
        code = f"import tensorflow as tf\ntf.app.flags.DEFINE_string('data_dir', '{default}', '')\n"
        assert run_cell(code + "print(tf.app.flags.FLAGS.data_dir)") == (f"{default}\n", 0, "")


def test_python_2_cells_are_converted_one_by_one(run_cell):
    cell = 'In [23]:     for i in xrange(5 / 2):\n    ...:       print "step %d" % i\n...: '
    text, _, error = run_cell(cell)
    assert (error, text.replace("note: this cell is Python 2, so it is converted in memory\n", "", 1)) == (
        "",
        "step 0\nstep 1\n",
    )
    assert run_cell("%tensorflow_version 1.x") == ("", 0, "")
    assert run_cell("print(5 / 2)").text == "2.5\n"


def test_seeds_returns_the_runs(run_cell, small_data):
    code = f"options = ['--seeds', 2, '--steps', 2, '--data-dir', '{small_data}']\n"
    code += "import softmax_mnist\nruns = softmax_mnist.main(options, instrumentation=quick)"
    setup = (
        "from tf1_mnist.training.config import Instrumentation\nquick = Instrumentation(has_plots=False)\n"
    )
    assert run_cell(setup + code + "\nprint([run.seed for run in runs])").text.endswith("[0, 1]\n")
