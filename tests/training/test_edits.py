"""An edited script: its identity, its settings, and what its run reports."""

import re

import numpy as np
import pytest
from helpers import ROOT, compute_stored_probabilities, read_json, write_edited_script

from tf1_mnist.training.provenance import Script

ADD_PRINT = ("    run.finish(sess)", "    print(sess.run(tf.reduce_max(y), test_feed))\n    run.finish(sess)")
SOFTMAX_LINE = "y = tf.nn.softmax(tf.matmul(x, W) + b)"


def test_hash_is_the_same_on_every_python_and_release():
    source = 'def f(a, *, b: int = 1):\n    """Text."""\n'
    source += '    return f"{a!r:>{b}} 字 {b:.2f}" + u"x" * 0\nclass C: ...\n'
    assert Script("a.py", source.encode(), {}).script_hash == "f694c6d1"


@pytest.mark.parametrize(("first_line", "encoding"), [("", "utf-8-sig"), ("# coding: gbk\n", "gbk")])
def test_comments_and_encodings_are_not_edits(train, tmp_path, first_line, encoding):
    path = write_edited_script(
        "softmax_mnist.py",
        tmp_path / "softmax_mnist.py",
        ("# In [4]", "# 数据\n\n#"),
        ("softmax regression", "回归"),
    )
    path.write_text(first_line + path.read_text("utf-8"), encoding, newline="\r\n")
    outcome = train(path, "--steps", 1)
    assert (outcome.run_dir / path.name).read_bytes() == path.read_bytes()
    assert outcome.result["edit"] == train("softmax --steps 1").result["edit"]


def test_hash_is_shown_only_to_tell_rows_apart(train, call, tmp_path):
    hashes = []
    for number, change in enumerate([("=0.5", "=0.4"), ("tf.zeros([10])", "tf.ones([10])"), ADD_PRINT]):
        path = write_edited_script("softmax_mnist.py", tmp_path / "softmax_mnist.py", change)
        outcome = train(path, run_dir=tmp_path / f"runs/{number}")
        hashes.append(outcome.result["edit"])
        assert "the unmodified script gives" in outcome.out
        assert (outcome.run_dir / path.name).read_bytes() == path.read_bytes()
    table = call("tf1_mnist.compare", tmp_path / "runs")
    assert sorted(re.findall(r"code (\w+)", table.out)) == sorted(hashes) and len(set(hashes)) == 3
    assert "code" not in call("tf1_mnist.compare", tmp_path / "runs/0").out


def test_each_keyword_is_a_setting(train, small_data, tmp_path):
    settings = 'steps=2, sizes=(1, 2), l2=0, noisy=True, title="50%", activation=tf.nn.relu'
    path = write_edited_script(
        "softmax_mnist.py",
        tmp_path / "my_softmax.py",
        ("steps=1000", settings),
        (
            "    log =",
            "    print(args.sizes, args.l2, args.noisy, args.title, args.activation.__name__)\n    log =",
        ),
    )
    assert "(1, 2) 0 True 50% relu\n" in train(path, "--data-dir", small_data).out
    outcome = train(
        path, "--sizes", "3,4,5", "--l2", "1e-4", "--no-noisy", "--title", "b", "--data-dir", small_data
    )
    assert "[3, 4, 5] 0.0001 False b relu\n" in outcome.out and outcome.result["experiment"] == "my_softmax"
    assert "(default: 50%)" in train(path, "--help").out
    train(path, "--l2", "much").assert_error("--l2", "a value like 0")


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


def get_printed_accuracy(outcome):
    return pytest.approx(float(re.search(r"^(?:Accuracy: )?(0\.\d+)$", outcome.out, re.MULTILINE)[1]))


def compute_stored_accuracy(run_dir, mnist):
    probabilities = compute_stored_probabilities(run_dir, mnist.test_images[:1003] / 255)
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
    assert "no curves" in outcome.out
    call("tf1_mnist.predict", outcome.run_dir, ROOT / "docs/seven.jpg").assert_error("outside the graph")


def test_integer_labels_get_a_validation_curve(train_edited):
    outcome = train_edited(
        "softmax",
        ("tf.argmax(y_, 1))", "digits := tf.placeholder(tf.int64, [None]))"),
        ("test.labels}", "test.labels, digits: mnist.test.labels.argmax(axis=1)}"),
    )
    assert outcome.result["validation_curve"] == train_edited("softmax").result["validation_curve"]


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
    ("replacements", "scale"),
    [
        ([], 1),
        ([("tf.reduce_mean(-", "1e-9 * tf.nn.l2_loss(W) + tf.reduce_sum(-"), ("=0.5", "=0.005")], 200),
        (
            [
                (
                    ".minimize(cross_entropy)",
                    '.apply_gradients([(tf.gradients(cross_entropy, W, name="a")[0], W)])',
                )
            ],
            1,
        ),
        ([("run.session()", "tf.Session()")], 1),
    ],
)
def test_curve_is_the_scripts_loss_on_a_fixed_sample(train_edited, mnist, replacements, scale):
    outcome = train_edited("softmax", *replacements, options=("--steps", 60))
    indices = 100 + np.arange(400) * 1100 // 400
    probabilities = compute_stored_probabilities(outcome.run_dir, mnist.train_images[indices] / 255)
    labels = mnist.train_labels[indices]
    loss = -np.log(probabilities[range(400), labels]).mean()
    expected = {"step": 60, "loss": scale * loss, "accuracy": np.mean(probabilities.argmax(axis=1) == labels)}
    assert outcome.result["curve"][0]["step"] == 50 and outcome.result["curve"][1:] == [
        pytest.approx(expected, rel=1e-4)
    ]


def test_plain_range_stores_the_model_but_cannot_resume(train, train_edited, call, tmp_path, mnist):
    outcome = train_edited("softmax", ("run.steps(args.steps)", "range(args.steps)"))
    assert (outcome.result["steps"], outcome.result["curve"]) == (0, [])
    assert get_printed_accuracy(outcome) == compute_stored_accuracy(outcome.run_dir, mnist)
    assert "steps" not in call("tf1_mnist.compare", outcome.run_dir).out
    train(tmp_path / "mine.py", "--resume", "--steps", 60, run_dir=outcome.run_dir).assert_error(
        "cannot be resumed"
    )


def test_finish_stores_the_weights_that_it_evaluates(train_edited, mnist):
    outcome = train_edited(
        "softmax",
        (
            "    for _ in run.steps(args.steps):",
            "    for i in run.steps(args.steps):\n        if i == 2:\n            early = sess.run(W)\n",
        ),
        ("    accuracy =", "    W.load(early, sess)\n    accuracy ="),
    )
    assert outcome.result["test_accuracy"] == compute_stored_accuracy(outcome.run_dir, mnist) < 0.7
    assert outcome.result["validation_curve"] == train_edited("softmax").result["validation_curve"]


def test_finish_accepts_a_session_with_only_some_variables(train_edited, mnist):
    outcome = train_edited(
        "mlp", ("saver = Saver()", "saver = Saver(tf.trainable_variables())"), options=("--epochs", 1)
    )
    assert outcome.result["test_accuracy"] == compute_stored_accuracy(outcome.run_dir, mnist)


def test_correct_that_ignores_the_labels_gets_a_warning(train_edited):
    outcome = train_edited("softmax", ("tf.argmax(y_, 1)", "tf.argmax(y, 1)"))
    assert re.match(r"warning: `correct` gives 0 errors, .* in \d+ images", outcome.err)


def test_clipped_softmax_keeps_its_probabilities(train_edited, mnist):
    clipped = train_edited("softmax", (SOFTMAX_LINE, f"y = tf.clip_by_value({SOFTMAX_LINE[4:]}, 1e-10, 1)"))
    probabilities = [
        compute_stored_probabilities(outcome.run_dir, mnist.test_images[:5] / 255)
        for outcome in (clipped, train_edited("softmax"))
    ]
    np.testing.assert_allclose(*probabilities, atol=1e-4)


def test_mistakes_in_run_start_get_one_line(train_edited):
    train_edited("softmax", ("    run.start(", "    # run.start(")).assert_error("add run.start(")
    train_edited("softmax", (", y_: mnist.test.labels}", "}")).assert_error("`loss` needs", "test_feed")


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
            "softmax", ("@experiment(", "import my_parts\n@experiment("), options=("--steps", 1)
        )
        labels.append(outcome.result["edit"])
        assert (outcome.run_dir / "my_parts/scale.py").read_text() == source
    assert labels[0] == labels[1] != labels[2]


def test_closing_block_names_the_replaced_layers(train_edited):
    dilated = ("conv2d(h_pool1, W_conv2)", 'tf.nn.conv2d(h_pool1, W_conv2, 1, "SAME", dilations=2)')
    outcome = train_edited("cnn", dilated, options=("--steps", 1, "--batch-size", 10))
    assert re.findall("layers: .*", outcome.out) == ["layers: direct"] and outcome.result
    assert "layers" not in train_edited("softmax").out
