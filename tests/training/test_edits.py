"""An edited script: what its run reports, how it is labelled, and what --resume accepts."""

import importlib
import re
import shlex

import numpy as np
import pytest
from helpers import ROOT, interrupt_at, read_json, read_op_types, read_variables, write_edited_script
from PIL import Image

from tf1_mnist.storage import checkpoints
from tf1_mnist.training import provenance
from tf1_mnist.training.options import to_json_settings
from tf1_mnist.training.provenance import Script

ADD_PRINT = ("    run.finish(sess)", "    print(sess.run(tf.reduce_max(y), test_feed))\n    run.finish(sess)")
SOFTMAX_LINE = "y = tf.nn.softmax(tf.matmul(x, W) + b)"
REPORT_LINE = "        post.report(run,"


def test_shipped_hashes_are_current():
    hashes = {}
    for path in ROOT.glob("*_mnist.py"):
        variants = importlib.import_module(path.stem).VARIANTS
        script = Script(
            path.name, path.read_bytes(), {name: to_json_settings(table) for name, table in variants.items()}
        )
        hashes[script.experiment] = script.hash
    current = {experiment: known[0] for experiment, known in provenance.SHIPPED_HASHES.items()}
    assert hashes == current, f"a script has changed; put these first in provenance.SHIPPED_HASHES: {hashes}"


def test_hash_is_the_same_on_every_python_and_release():
    source = 'def f(a, *, b: int = 1):\n    """Text."""\n'
    source += '    return f"{a!r:>{b}} 字 {b:.2f}" + u"x" * 0\nclass C: ...\n'
    assert Script("a.py", source.encode()).hash == "ca5f4906"


@pytest.mark.parametrize(("first_line", "encoding"), [("", "utf-8-sig"), ("# coding: gbk\n", "gbk")])
def test_comments_and_encodings_are_not_edits(train, tmp_path, first_line, encoding):
    path = write_edited_script(
        "softmax_mnist.py",
        tmp_path / "softmax_mnist.py",
        ("# In [4]", "# 数据\n\n#"),
        ("softmax regression", "回归"),
    )
    path.write_text(first_line + path.read_text("utf-8"), encoding, newline="\r\n")
    outcome = train(path)
    assert (outcome.run_dir / path.name).read_bytes() == path.read_bytes()
    assert outcome.result["edit"] is None and outcome.out.endswith("post 1 reports 0.9186\n")


def test_each_edit_is_labelled_and_gets_its_own_row(train, call, tmp_path):
    changes = [
        ('"learning_rate": 0.5', '"learning_rate": 0.4'),
        ("tf.zeros([10])", "tf.ones([10])"),
        ADD_PRINT,
    ]
    labels = []
    for number, change in enumerate(changes):
        path = write_edited_script("softmax_mnist.py", tmp_path / "softmax_mnist.py", change)
        outcome = train(path, run_dir=tmp_path / f"runs/{number}")
        labels.append(outcome.result["edit"])
        assert f"(edited, {labels[-1]})" in outcome.out and "reports" not in outcome.out
        assert outcome.result["post"] is None
        assert (outcome.run_dir / path.name).read_bytes() == path.read_bytes()
    table = call("tf1_mnist.compare", tmp_path / "runs")
    assert sorted(re.findall(r"edited, (\w+)", table.out)) == sorted(set(labels)) and len(set(labels)) == 3


def test_defaults_changed_after_the_import_are_an_edit(train, monkeypatch):
    monkeypatch.setitem(importlib.import_module("softmax_mnist").VARIANTS["sgd"], "steps", 5)
    result = train("softmax").result
    assert result["edit"] and result["steps"] == 5 and result["post"] is None


def test_copy_with_a_new_variant_and_settings(train, small_data, tmp_path):
    settings = (
        '{"steps": 2, "batch_size": 5, "learning_rate": 0.1, "loss": "logits", "sizes": (1, 2), "l2": 0, '
    )
    settings += '"noisy": True, "title": "50%", "activation": tf.nn.relu}'
    path = write_edited_script(
        "softmax_mnist.py",
        tmp_path / "my_softmax.py",
        ("VARIANTS = {", f'VARIANTS = {{"mine": {settings},'),
        (
            "    post = POSTS[args.variant]",
            "    print(args.sizes, args.l2, args.noisy, args.title, args.activation.__name__, "
            'args.loss == "hinge")\n    post = POSTS["sgd"]',
        ),
    )
    assert "(1, 2) 0 True 50% relu False\n" in train(path, "--data-dir", small_data).out
    options = "--sizes", "3,4,5", "--l2", "1e-4", "--no-noisy", "--title", "b", "--loss", "hinge"
    outcome = train(path, *options, "--data-dir", small_data)
    assert "[3, 4, 5] 0.0001 False b relu True\n" in outcome.out
    assert (outcome.result["experiment"], outcome.result["variant"]) == ("my_softmax", "mine")
    assert "(default: 50%)" in train(path, "--help").out
    train(path, "--l2", "much").assert_error("--l2", "a value like 0")
    train(path, "--loss", "hnige").assert_error("--loss")


def test_relative_paths_and_tracebacks_belong_to_the_script(train, small_data, tmp_path, monkeypatch):
    path = write_edited_script(
        "softmax_mnist.py",
        tmp_path / "a.py",
        ("    run.finish", '    print(open("notes.txt").read())\n    run.finish'),
    )
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileNotFoundError) as raised:
        train(path, "--steps", 1, "--data-dir", small_data)
    assert raised.traceback[-1].path == path
    (tmp_path / "notes.txt").write_text("my notes")
    assert "my notes" in train(path, "--steps", 1, "--data-dir", small_data).out


@pytest.fixture
def stopped_copy(train, small_data, tmp_path):
    path = write_edited_script("mlp_mnist.py", tmp_path / "my_mlp.py")
    return train(
        path, "--epochs", 1, "--data-dir", small_data, run_dir=tmp_path / "run", after_step=interrupt_at(3)
    )


@pytest.mark.parametrize(
    "change",
    [
        ("inputs=x, activation=tf.nn.relu", "inputs=x, activation=tf.nn.elu"),
        ("loss_function = tf.reduce_mean", "loss_function = tf.reduce_sum"),
        (".minimize(loss_function)", ".minimize(loss_function + 0.1 * tf.nn.l2_loss(h1))"),
        ("(args.learning_rate)", "(args.learning_rate, beta1=0.5)"),
        ("AdamOptimizer", "AdagradOptimizer"),
    ],
)
def test_resume_rejects_another_network_loss_or_optimizer(train, stopped_copy, tmp_path, change):
    before = {path: path.read_bytes() for path in stopped_copy.run_dir.rglob("*.*") if path.is_file()}
    outcome = train(
        write_edited_script("mlp_mnist.py", tmp_path / "my_mlp.py", change),
        "--resume",
        run_dir=tmp_path / "run",
    )
    outcome.assert_error("another network, loss or optimizer", tmp_path / "run/my_mlp.py")
    assert {path: path.read_bytes() for path in before} == before


def test_resume_accepts_an_edited_print_and_the_other_conv(train, stopped_copy, tmp_path):
    assert shlex.split(stopped_copy.err.splitlines()[1])[1:] == [
        *(str(tmp_path / "my_mlp.py"), "--resume", "--run-dir", str(tmp_path / "run"))
    ]
    train("mlp --resume", run_dir=tmp_path / "run").assert_error("my_mlp.py")
    path = write_edited_script(
        "mlp_mnist.py",
        tmp_path / "my_mlp.py",
        ("    save_step =", "    print(tf.reduce_max(h1))\n    save_step ="),
    )
    label = read_json(tmp_path / "run/progress.json")["edit"]
    result = train(path, "--resume", "--conv", "direct", run_dir=tmp_path / "run").result
    assert result["steps"] == 11 and result["edit"] not in (None, label)
    assert sorted(kept.name for kept in tmp_path.glob("run/*.py")) == ["my_mlp.py", "my_mlp.until-step-3.py"]


def test_later_release_resumes_an_unedited_run(train, small_data, tmp_path, monkeypatch):
    run_dir = train("softmax --steps 2 --data-dir", small_data).run_dir
    later = write_edited_script(
        "softmax_mnist.py", tmp_path / "softmax_mnist.py", ("tf.matmul(x, W) + b", "b + tf.matmul(x, W)")
    )
    train(later, "--resume", run_dir=run_dir).assert_error("another network")
    later_hash = train(later, "--steps", 1, "--data-dir", small_data).result["edit"]
    monkeypatch.setitem(provenance.SHIPPED_HASHES, "softmax", (later_hash,))
    assert train(later, "--resume", "--steps", 3, run_dir=run_dir).result["edit"] is None


@pytest.fixture
def train_edited(train, small_data, tmp_path):
    def train_script(script, *replacements, options=("--steps", 50), **keywords):
        path = write_edited_script(f"{script}_mnist.py", tmp_path / "mine.py", *replacements)
        return train(path, *options, "--data-dir", small_data, **keywords)

    return train_script


def get_printed_accuracy(outcome):
    return pytest.approx(float(re.search(r"^(?:Accuracy: )?(0\.\d+)$", outcome.out, re.MULTILINE)[1]))


def compute_stored_accuracy(run_dir, mnist):
    with checkpoints.load_run(run_dir) as (sess, _):
        probabilities = checkpoints.load_signature(run_dir).predict_probabilities(
            sess, mnist.test_images[:1003] / 255
        )
    return np.mean(probabilities.argmax(axis=1) == mnist.test_labels[:1003])


@pytest.mark.parametrize(
    "line",
    [
        "y = tf.nn.softmax(tf.nn.relu(x @ W + 1) @ tf.Variable(tf.random_normal([10, 10]) / 3))",
        "y = tf.sigmoid(tf.matmul(x, W) + b)",
    ],
)
@pytest.mark.parametrize("loss", ["logits", "naive"])
def test_edited_output_is_trained_stored_and_predicted(train_edited, mnist, line, loss):
    options = "--steps", 50, "--loss", loss
    outcome = train_edited("softmax", (SOFTMAX_LINE, line), options=options)
    assert (
        outcome.result["test_accuracy"]
        == get_printed_accuracy(outcome)
        == compute_stored_accuracy(outcome.run_dir, mnist)
    )
    assert outcome.result["curve"] != train_edited("softmax", options=options).result["curve"]


def test_constant_feeds_are_the_scripts(train_edited, mnist):
    outcome = train_edited(
        "mlp",
        ("inputs=h2,", "inputs=tf.nn.dropout(h2, rate=(rate := tf.placeholder(tf.float32))),"),
        ("y: ys}", "y: ys, rate: 0.5}"),
        ("validation.labels}", "validation.labels, rate: 0}"),
        ("test.labels}", "test.labels, rate: 0}"),
        options=("--epochs", 2, "--init", "scaled"),
    )
    assert (
        outcome.result["test_accuracy"]
        == get_printed_accuracy(outcome)
        == compute_stored_accuracy(outcome.run_dir, mnist)
    )
    assert outcome.result["test_accuracy"] > 0.6


def test_preprocessing_outside_the_graph_is_not_guessed(train_edited, call):
    outcome = train_edited(
        "softmax",
        ("x: batch_xs", "x: batch_xs * 2 - 1"),
        ("x: mnist.test.images", "x: mnist.test.images * 2 - 1"),
    )
    assert outcome.result["test_accuracy"] == get_printed_accuracy(outcome)
    assert (outcome.result["validation_accuracy"], outcome.result["validation_curve"]) == (None, [])
    assert "no validation curve" in outcome.out
    call("tf1_mnist.predict", outcome.run_dir, ROOT / "docs/seven.jpg").assert_error("outside the graph")


def test_integer_labels_get_a_validation_curve(train_edited):
    outcome = train_edited(
        "softmax",
        ("tf.argmax(y_, 1))", "digits := tf.placeholder(tf.int64, [None]))"),
        ("y_: mnist.test.labels}", "digits: mnist.test.labels.argmax(axis=1)}"),
    )
    assert outcome.result["validation_accuracy"] == train_edited("softmax").result["validation_accuracy"]
    assert list(outcome.result["curve"][0]) == ["step", "loss"]  # training does not feed `digits`


def test_shorter_test_feed_is_counted_as_it_is(train_edited):
    outcome = train_edited(
        "softmax", ("test.images, y_: mnist.test.labels}", "test.images[:40], y_: mnist.test.labels[:40]}")
    )
    assert (outcome.result["test_accuracy"], outcome.result["test_count"]) == (
        get_printed_accuracy(outcome),
        40,
    )
    assert outcome.result["validation_accuracy"] > 0.5


@pytest.mark.parametrize(
    ("replacement", "initial_loss"),
    [
        (("post.reduce(-tf.reduce_sum(y_ * log(y), axis=1))", "tf.reduce_mean(tf.square(y - y_))"), 0.09),
        (("post.reduce(", "tf.reduce_sum("), np.log(10)),  # per image
        ((".minimize(cross_entropy)", ".minimize(cross_entropy + tf.nn.l2_loss(b + 1))"), np.log(10) + 5),
        (
            (
                "    for i in",
                "    train_step = post.Optimizer(0.1).minimize(3 * cross_entropy)\n    for i in",
            ),
            3 * np.log(10),
        ),
        (("run.session()", "tf.Session()"), np.log(10)),
    ],
)
def test_curve_has_the_minimized_loss(train_edited, replacement, initial_loss):
    (point,) = train_edited("softmax", replacement, options=("--steps", 1)).result["curve"]
    assert point["loss"] == pytest.approx(initial_loss, rel=1e-4)


@pytest.mark.parametrize(
    ("script", "replacement", "options"),
    [
        ("softmax", ("run.steps(args.steps)", "range(args.steps)"), ("--steps", 22)),
        ("mlp", ("run.steps(total_batch)", "range(total_batch)"), ("--epochs", 2)),
    ],
)
def test_plain_range_saves_the_model_but_cannot_resume(
    train, train_edited, tmp_path, mnist, script, replacement, options
):
    outcome = train_edited(script, replacement, options=options)
    assert outcome.result["steps"] == 22 and len(outcome.result["curve"]) == 2
    assert get_printed_accuracy(outcome) == compute_stored_accuracy(outcome.run_dir, mnist)
    train(tmp_path / "mine.py", "--resume", options[0], 30, run_dir=outcome.run_dir).assert_error(
        "cannot be resumed"
    )


def test_missing_run_start_gets_one_line(train_edited):
    train_edited("softmax", ("    run.start(", "    # run.start(")).assert_error("add run.start(")


def test_resume_does_not_continue_a_loop_left_by_break(train, train_edited, tmp_path):
    add_break = REPORT_LINE, f"        if i == 6:\n            break\n{REPORT_LINE}"
    outcome = train_edited("softmax", add_break)
    assert outcome.result["steps"] == 7
    np.testing.assert_equal(
        read_variables(outcome.run_dir),
        read_variables(train_edited("softmax", options=("--steps", 7)).run_dir),
    )
    for replacements in ([add_break], [add_break, ADD_PRINT]):
        assert (
            train_edited("softmax", *replacements, options=["--resume"], run_dir=outcome.run_dir).result[
                "steps"
            ]
            == 7
        )
    assert (
        train_edited("softmax", options=["--resume", "--steps", 60], run_dir=outcome.run_dir).result["steps"]
        == 60
    )


def test_resume_prints_no_metric_from_later_weights(train_edited):
    second_loop = (
        "    print(sess.run(accuracy, feed_dict=test_feed))",
        "    print('between', middle := sess.run(accuracy, test_feed))\n"
        "    for i in run.steps(args.steps):\n"
        "        sess.run(train_step, dict(zip([x, y_], mnist.train.next_batch(10))))\n"
        "    print('remembered', middle)",
    )
    stopped = train_edited("softmax", second_loop, after_step=interrupt_at(60))
    resumed = train_edited("softmax", second_loop, options=["--resume"], run_dir=stopped.run_dir)
    assert "between 0." in stopped.out and "between" not in resumed.out and "remembered nan" in resumed.out
    assert resumed.result["steps"] == 100


def test_resume_does_not_overwrite_an_earlier_epochs_checkpoint(train_edited):
    plain_epochs = "run.epochs(args.epochs, total_batch)", "range(args.epochs)"
    stopped = train_edited("mlp", plain_epochs, options=("--epochs", 7), after_step=interrupt_at(70))
    (path,) = stopped.run_dir.glob("ckpt_dir/*000005.ckpt.data*")
    before = path.read_bytes()
    assert (
        train_edited("mlp", plain_epochs, options=["--resume"], run_dir=stopped.run_dir).result["steps"] == 77
    )
    assert path.read_bytes() == before


def test_unread_setting_is_not_reported(train_edited, call):
    outcome = train_edited(
        "softmax", ("(args.learning_rate)", "(0.1)"), options=("--steps", 2, "--learning-rate", 0.9)
    )
    assert "never read --learning-rate" in outcome.err
    assert "learning_rate" not in read_json(outcome.run_dir / "result.json")["settings"]
    table = call("tf1_mnist.compare", outcome.run_dir)
    assert "learning-rate" not in table.out and table.err == ""


def test_imported_modules_count_as_code(train_edited, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_parts").mkdir()
    (tmp_path / "my_parts/__init__.py").write_text("from . import scale")
    labels = []
    for source in ("FACTOR = 1", "FACTOR = 1  # a comment", "FACTOR = 2"):
        (tmp_path / "my_parts/scale.py").write_text(source)
        outcome = train_edited(
            "softmax", ("VARIANTS = {", "import my_parts\nVARIANTS = {"), options=("--steps", 1)
        )
        labels.append(outcome.result["edit"])
        assert (outcome.run_dir / "my_parts/scale.py").read_text() == source
    assert labels[0] == labels[1] != labels[2]


def test_header_names_the_replaced_layers(train, tiny_data, tmp_path):
    dilated = ("conv2d(h_pool1, W_conv2)", 'tf.nn.conv2d(h_pool1, W_conv2, 1, "SAME", dilations=2)')
    post_signature = ('weight_variable([5, 5, 1, 32], "W_conv1")', "weight_variable([5, 5, 1, 32])")
    path = write_edited_script("cnn_mnist.py", tmp_path / "a.py", dilated, post_signature)
    outcome = train(path, "--steps", 1, "--batch-size", 10, "--data-dir", tiny_data)
    assert re.findall("layers: .*", outcome.out) == ["layers: direct"] and outcome.result


EXERCISES = re.findall(
    r"## (\d+)\. .*?In `(.*?)`.*?```diff\n(.*?)```",
    (ROOT / "docs/exercises.md").read_text("utf-8"),
    re.DOTALL,
)
EFFECTS = {
    "1": lambda run, weights: (
        read_op_types(run).count("AvgPool") == 2 and "MaxPool" not in read_op_types(run)
    ),
    "2": lambda run, weights: (
        weights["conv1/W_conv1"].shape[:2] == weights["conv2/W_conv2"].shape[:2] == (3, 3)
    ),
    "3": lambda run, weights: weights["conv3/W_conv3/Adam"].any(),
    "4": lambda run, weights: read_op_types(run).count("Sigmoid") == 3 and "Relu" not in read_op_types(run),
    "5": lambda run, weights: weights["fc1/W_fc1/Momentum"].any(),
    "6": lambda run, weights: read_op_types(run).count("L2Loss") == 1,
    "7": lambda run, weights: (weights["average"] != 1).all(),
    "8": lambda run, weights: Image.open(run / "feature_maps.png").size == (896, 448),
    "10": lambda run, weights: weights["h3/W/Adam"].any(),
}


OPTIONS = {
    "cnn_mnist.py": ["--steps", 2, "--batch-size", 20],
    "softmax_mnist.py": ["--steps", 2],
    "mlp_mnist.py": ["--epochs", 1],
}


@pytest.fixture(scope="module")
def unedited_losses(train, tiny_data):
    outcomes = {
        script: train(ROOT / script, *options, "--data-dir", tiny_data) for script, options in OPTIONS.items()
    }
    return {script: outcome.result["curve"][0]["loss"] for script, outcome in outcomes.items()}


@pytest.mark.oldest
@pytest.mark.parametrize(("number", "script", "diff"), EXERCISES, ids=[number for number, *_ in EXERCISES])
def test_exercise_takes_effect_and_is_optimized(
    train, tiny_data, unedited_losses, tmp_path, number, script, diff
):
    hunks = [hunk.splitlines(keepends=True) for hunk in diff.split("...\n")]
    replacements = [
        ["".join(line[1:] for line in hunk if line[0] != other) for other in "+-"] for hunk in hunks
    ]
    options = OPTIONS[script] + ["--layers", 3] * (script == "mlp_mnist.py")
    outcome = train(
        write_edited_script(script, tmp_path / script, *replacements), *options, "--data-dir", tiny_data
    )
    assert len(EXERCISES) == 10 and outcome.result["edit"]
    # Only exercise 8, which draws, leaves the training as it was.
    assert (outcome.result["curve"][0]["loss"] == unedited_losses[script]) == (number == "8")
    assert EFFECTS.get(number, lambda *_: True)(outcome.run_dir, read_variables(outcome.run_dir))
    if script != "softmax_mnist.py":
        (layers,) = re.findall(r"layers: fast \((.*)\)", outcome.out)
        assert len(layers.split()) == 3 + (number == "3")
