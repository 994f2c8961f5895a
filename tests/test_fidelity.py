"""Each script is the post's: its variables, its updates, its printed lines and its accuracy."""

import ast
import re
from unittest import mock

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from helpers import (
    ROOT,
    assert_same_run,
    compute_stored_probabilities,
    read_graph,
    read_variables,
    read_weights,
    run_python,
    write_edited_script,
)

import cnn_tuned_mnist
from tf1_mnist.datasets import augment, dataset, discovery
from tf1_mnist.runtime.session import Session

FROZEN = "--learning-rate 1e-30"  # leaves the initial weights unchanged
CNNS = ["cnn", "cnn_logits", "cnn_elu", "cnn_wide"]


def find_lines(outcome, pattern):
    return re.findall(f"^{pattern}$", outcome.out, re.MULTILINE)


@pytest.mark.oldest
def test_softmax_with_no_arguments_from_another_directory(tmp_path):
    outcome = run_python(ROOT / "softmax_mnist.py", cwd=tmp_path)
    (outcome.run_dir,) = (tmp_path / "runs").iterdir()
    result = outcome.result
    assert 0.905 < result["test_accuracy"] < 0.924
    assert result["test_accuracy"] == (10000 - result["test_errors"]) / 10000
    assert result["dataset"].items() >= {"name": "MNIST", "train": 55000, "validation": 5000}.items()
    assert (result["format"], result["seed"], result["steps"]) == (4, 0, 1000)
    assert outcome.out.endswith(
        f"test accuracy {result['test_accuracy']:.4f}  ({result['test_errors']} errors in 10000)"
        "   post 1 reports 0.9186\n"
    )
    assert f"; this run gives {result['test_accuracy']:.4f}\n" in outcome.out
    assert float(*find_lines(outcome, r"0\.\d+")) == result["test_accuracy"]  # the post's own line
    assert f"run directory: runs/{outcome.run_dir.name}\n" in outcome.out
    assert len(list(outcome.run_dir.glob("*.png"))) == 4


def test_softmax_adam_at_full_length(train):
    outcome = train("softmax_adam --seed 3")
    printed = find_lines(outcome, r"step (\d+), validation accuracy 0\.\d{4}, test accuracy (0\.\d{4})")
    assert [int(step) for step, _ in printed] == list(range(0, 10000, 1000))
    assert 0.906 < float(printed[1][1]) < 0.918
    assert 0.921 < outcome.result["test_accuracy"] < 0.931
    assert outcome.result["post"]["ours"] == float(printed[9][1])
    assert f"at step 9000; this run gives {printed[9][1]}\n" in outcome.out
    assert outcome.result["test_accuracy"] != float(printed[9][1])
    assert "train 55000, validation 5000, test 10000 images" in outcome.out
    assert outcome.out.endswith("post 3 reports 0.9275 at step 9000\n")


@pytest.mark.parametrize("loss", ["logits", "naive"])
@pytest.mark.parametrize("script", ["softmax", "softmax_adam"])
def test_softmax_updates_match_numpy(train, mnist, script, loss):
    outcome = train(f"{script} --loss {loss} --steps 20")
    trained = read_variables(outcome.run_dir)
    batches = dataset.split_contents(mnist, 5000, seed=0).train
    W, m, v = np.zeros((3, 785, 10))  # the last row is b
    for step in range(1, 21):
        images, labels = batches.next_batch(100 if script == "softmax" else 64)
        x = np.column_stack([images, np.ones(len(images))])
        exponentials = np.exp(x @ W)
        summed_gradient = x.T @ (exponentials / exponentials.sum(1, keepdims=True) - labels)
        if script == "softmax":
            W -= 0.5 * summed_gradient / 100
        else:
            m, v = 0.9 * m + 0.1 * summed_gradient, 0.999 * v + 0.001 * summed_gradient**2
            W -= 1e-3 * np.sqrt(1 - 0.999**step) / (1 - 0.9**step) * m / (np.sqrt(v) + 1e-8)
    np.testing.assert_allclose(trained["Variable"], W[:784], atol=1e-4)
    if script == "softmax_adam":  # Adam's steps hardly depend on the loss's scale, but its moments do
        np.testing.assert_allclose(trained["Variable/Adam"], m[:784], atol=1e-3)


@pytest.mark.parametrize("init", ["normal", "scaled"])
def test_mlp_variables(train, small_data, init):
    weights = read_weights(train(f"mlp --epochs 1 --init {init} {FROZEN} --data-dir", small_data).run_dir)
    assert sum(values.size for values in weights) == 269_322
    assert weights[1].shape == (1, 256)
    deviation = 1 if init == "normal" else (2 / 784) ** 0.5
    assert weights[0].std() == pytest.approx(deviation, rel=0.01)
    assert weights[1].std() == pytest.approx(deviation, rel=0.2)
    assert np.abs(weights[0]).max() > 3 * deviation  # not truncated


def test_mlp_first_epoch(train, mnist):
    outcome = train("mlp --epochs 1")
    ((loss, accuracy),) = find_lines(outcome, r"Train Epoch: 01 Loss= (\d+\.\d{9})  Accuracy= (0\.\d{4})")
    assert 35 < float(loss) < 70
    assert float(accuracy) == outcome.result["validation_accuracy"]
    assert 0.84 < outcome.result["test_accuracy"] < 0.88
    assert outcome.result["steps"] == 550
    assert float(*find_lines(outcome, "Accuracy: (.*)")) == outcome.result["test_accuracy"]
    assert "reports" not in outcome.out  # the reported accuracy is for 30 epochs

    weights, hidden = read_weights(outcome.run_dir), mnist.test_images[:500].reshape(500, 784) / 255
    for index in (0, 2):
        hidden = np.maximum(hidden @ weights[index] + weights[index + 1], 0)
    predictions = (hidden @ weights[4] + weights[5]).argmax(1)
    wrong = np.flatnonzero(predictions != mnist.test_labels[:500])
    assert find_lines(outcome, "i=.*") == [
        f"i={i}   label= {mnist.test_labels[i]} predict= {predictions[i]}" for i in wrong
    ]
    assert find_lines(outcome, r"count= (\d+)") == [str(len(wrong))]


def test_mlp_keeps_five_checkpoints_in_sixteen_files(train, tiny_data):
    outcome = train("mlp --data-dir", tiny_data)
    assert find_lines(outcome, r"mnist_h256_h256_model_(\d{6})\.ckpt saved") == [
        f"{n:06d}" for n in range(5, 31, 5)
    ]
    kept = [
        f"mnist_h256_h256_model{suffix}.ckpt" for suffix in ("_000015", "_000020", "_000025", "_000030", "")
    ]
    files = {f"{name}.{suffix}" for name in kept for suffix in ("index", "meta", "data-00000-of-00001")}
    assert {path.name for path in (outcome.run_dir / "ckpt_dir").iterdir()} == files | {"checkpoint"}
    # Post 4's own code builds its variables with the default names.
    with tf.Graph().as_default(), tf.Session() as sess:
        shapes = (784, 256), (1, 256), (256, 256), (1, 256), (256, 10), (1, 10)
        variables = [tf.Variable(tf.zeros(shape)) for shape in shapes]
        tf.train.AdamOptimizer().minimize(sum(map(tf.reduce_sum, variables)))
        tf.train.Saver().restore(sess, tf.train.latest_checkpoint(str(outcome.run_dir / "ckpt_dir")))
        np.testing.assert_equal(sess.run(variables), read_weights(outcome.run_dir))


@pytest.mark.parametrize("command", CNNS)
def test_cnn_variables_activation_and_loss(train, tiny_data, command):
    outcome = train(f"{command} --steps 1 --conv direct {FROZEN} --data-dir", tiny_data)
    weights = read_weights(outcome.run_dir)
    assert sum(values.size for values in weights) == (6_640_394 if "wide" in command else 3_274_634)
    # Standard deviation 0.1, cut at two standard deviations.
    assert weights[4].std() == pytest.approx(0.088, rel=0.01)
    assert 0.199 < np.abs(weights[4]).max() <= 0.2001
    if "logits" in command:
        assert weights[5].std() == pytest.approx(1, rel=0.1)
    else:
        assert all((values == np.float32(0.1)).all() for values in weights[1::2])
    ops = [node.op for node in read_graph(outcome.run_dir).node]
    assert (ops.count("Elu"), ops.count("Relu")) == ((3, 0) if "elu" in command else (0, 3))
    assert ops.count("Conv2D") == ops.count("MaxPool") == 2
    # Each image moves b_fc2's gradient by at most 2 in all, and Adam's first moment is a tenth of it.
    gradient = 10 * np.abs(read_weights(outcome.run_dir, "/Adam")[7]).sum()
    assert 0.2 < gradient / (50 if "wide" in command else 1) <= 2


def test_five_cnns_have_the_same_layers(train, tiny_data):
    synonyms = {"Elu": "Relu", "BiasAdd": "AddV2"}

    def describe_layers(command, width):
        run_dir = train(f"{command} --steps 1 --conv direct --data-dir", tiny_data).run_dir
        shapes = [values.shape for values in read_weights(run_dir)[:8:2]]
        assert shapes == [(5, 5, 1, width), (5, 5, width, 2 * width), (98 * width, 1024), (1024, 10)]
        names = r"(Conv2D|MaxPool|MatMul|add|BiasAdd|Relu|Elu)(_\d)?"
        nodes = [node for node in read_graph(run_dir).node if re.fullmatch(names, node.name)][:13]
        keys = "strides", "ksize", "padding"
        return [(synonyms.get(node.op, node.op), [node.attr.get(key) for key in keys]) for node in nodes]

    expected = describe_layers("cnn", 32)
    convolution = ["Conv2D", "AddV2", "Relu", "MaxPool"]
    assert [op for op, _ in expected] == [*convolution * 2, "MatMul", "AddV2", "Relu", "MatMul", "AddV2"]
    for command, width in (("cnn_wide", 64), ("cnn_logits", 32), ("cnn_elu", 32), ("cnn_tuned", 32)):
        assert describe_layers(command, width) == expected


@pytest.mark.parametrize("path", sorted(ROOT.glob("*_mnist.py")), ids=lambda path: path.stem)
def test_script_is_standalone_and_has_no_indirection(path):
    source = path.read_text(encoding="utf-8")
    assert not re.search(r"^(import|from) (?!tf1_)\w+_mnist|getattr|name_scope|\bname=", source, re.MULTILINE)
    assert not any(isinstance(node, ast.Lambda) for node in ast.walk(ast.parse(source)))


def test_tuned_schedule():
    factors = [cnn_tuned_mnist.get_learning_rate_factor(step, 1000) for step in (0, 50, 250, 700, 999)]
    assert factors == pytest.approx([0, 0.5, 1, 0.5, 0], abs=0.01)


@pytest.mark.parametrize(
    ("limits", "down", "across"),
    [
        ({}, 0, 0),
        ({"shift": 2}, 2, 2),
        ({"zoom": 0.2}, 2, 0),
        ({"turn": 11.5}, 0.2, 2),
        ({"shear": 0.2}, 0, 2),
    ],
)
def test_distortion_limits(limits, down, across):
    dots = np.zeros((300, 28, 28), np.float32)
    dots[:, 23:25, 13:15] = 1  # ten pixels below the centre
    with tf.Graph().as_default(), tf.Session() as sess:
        distort = augment.Distortion(0, **{"turn": 0, "zoom": 0, "shear": 0, "shift": 0} | limits)
        moved = distort(sess, dots.reshape(-1, 784), step=5).reshape(-1, 28, 28)
    centres = np.einsum("aij,nij->na", np.indices((28, 28)), moved) / moved.sum((1, 2))[:, None]
    assert abs(centres - [23.5, 13.5]).max(axis=0) == pytest.approx([down, across], abs=0.15)


def test_cnn_uses_dropout_only_for_training(train, tiny_data):
    with mock.patch.object(Session, "run", autospec=True, side_effect=Session.run) as run:
        train("cnn --steps 2 --conv direct --data-dir", tiny_data)
    feeds = [call.args[2] or {} for call in run.call_args_list if len(call.args) > 2]
    keep_probs = [
        float(value) for feed in feeds for key, value in feed.items() if str(key).count("Placeholder_2")
    ]
    assert keep_probs[:3] == [1.0, 0.5, 0.5] and set(keep_probs[3:]) == {1.0}


def test_cnn_learns_and_prints_as_post_1(train, small_data):
    outcome = train("cnn --steps 201 --data-dir", small_data)
    assert "layers: fast (Conv2D, Conv2D_1, MatMul)\n" in outcome.out
    assert not any("clone" in node.name for node in read_graph(outcome.run_dir).node)
    assert 0.85 < outcome.result["test_accuracy"] < 0.95
    assert find_lines(outcome, r"step (\d+), training accuracy [01](?:\.\d\d?)?") == ["0", "100", "200"]
    slices = outcome.result["slices"]
    assert [(part["start"], part["stop"]) for part in slices] == [(0, 200), (200, 400), (400, 1000)]
    assert find_lines(outcome, "test.*")[0] == f"test accuracy {1 - slices[0]['errors'] / 200:g}"
    assert [point["step"] for point in outcome.result["validation_curve"]] == [201]


def test_posts_2_and_5_print_their_own_lines(train, small_data):
    outcome = train("cnn_logits --steps 1 --data-dir", small_data)
    assert find_lines(outcome, r"step: (\d+)  minibatch loss: \d+\.\d{6},training accuracy:[01]\.\d{5}") == [
        "0"
    ]
    (printed,) = find_lines(outcome, "Testing accuracy: (.*)")
    assert float(printed) == pytest.approx(1 - outcome.result["slices"][0]["errors"] / 500)
    assert "SoftmaxCrossEntropyWithLogits" in [node.op for node in read_graph(outcome.run_dir).node]
    outcome = train("cnn_elu --steps 1 --data-dir", small_data)  # in batches of 200, and one of 3
    assert find_lines(outcome, r"test accuracy (\S+)") == [f"{outcome.result['test_accuracy']:g}"]


def test_wide_rounds_continue_one_model(train, small_data):
    outcome = train("cnn_wide --rounds --steps 1 --data-dir", small_data)
    slices = outcome.result["slices"]
    assert [part["stop"] for part in slices] == [200, 400, 600, 800, 1000]
    assert find_lines(outcome, "weighted mean (.*)") == [
        f"{1 - sum(part['errors'] for part in slices) / 1000:.5f}"
    ]
    assert read_variables(outcome.run_dir)["beta1_power"] == pytest.approx(0.9**4)


def test_rounds_are_compared_with_the_posts_slices(train, tmp_path):
    path = write_edited_script("cnn_mnist.py", tmp_path / "cnn_mnist.py", ("steps=20000", "steps=2"))
    outcome = train(path, "--rounds")
    reported = find_lines(outcome, r"(?:test\[|weighted mean).*   post 1 reports (.*)")
    assert reported == ["0.995", "0.975", "0.983333", "0.98398"]
    assert (
        outcome.out.endswith("post 1 reports 0.98398 on test[0:1000] only\n")
        and "unmodified script" not in outcome.out
    )
    error_count = sum(part["errors"] for part in outcome.result["slices"])
    assert outcome.result["post"]["ours"] == pytest.approx(1 - error_count / 1000)
    assert read_variables(outcome.run_dir)["beta1_power_1"] == pytest.approx(0.9**5)  # the second optimizer's
    # The curve uses every fifth validation image.
    validation = dataset.split_contents(discovery.load_bundled(), 5000, seed=0).validation
    probabilities = compute_stored_probabilities(outcome.run_dir, validation.images[::5])
    expected = np.mean(probabilities.argmax(axis=1) == validation.labels[::5].argmax(axis=1))
    assert outcome.result["validation_curve"][-1]["accuracy"] == pytest.approx(expected, abs=0.0011)


def test_tuned_samples_distinct_indices_by_weight():
    weights, rng = np.repeat([0.1, 0.3], 500), np.random.default_rng(0)
    batches = np.array([cnn_tuned_mnist.sample_indices(weights.take, 1000, 10, rng) for _ in range(500)])
    assert all(len(set(indices)) == 10 for indices in batches)
    assert (batches >= 500).mean() == pytest.approx(0.75, abs=0.02)


def test_tuned_gives_hard_images_a_higher_weight(train, small_data):
    with mock.patch.object(
        dataset.DataSet, "_convert_pixels", autospec=True, side_effect=dataset.DataSet._convert_pixels
    ) as convert:
        outcome = train("cnn_tuned --steps 50 --data-dir", small_data)
    assert 1100 not in [len(call.args[1]) for call in convert.call_args_list]  # never all training images
    weights = read_variables(outcome.run_dir)["Variable_8"]
    assert (weights.min(), weights.max()) == pytest.approx((0.01, 0.5), abs=1e-6)  # so all were sampled
    data = dataset.split_contents(discovery.load_directory(small_data), 100, seed=0).train
    probabilities = compute_stored_probabilities(outcome.run_dir, data.images)
    hardest_first = weights[(probabilities * data.labels).sum(axis=1).argsort()]
    assert hardest_first[:100].mean() > 2 * hardest_first[-100:].mean()


def test_seed_determines_weights_and_batches(train, tiny_data):
    first, again, other = (
        train(f"mlp --epochs 1 {FROZEN} --seed {seed} --data-dir", tiny_data) for seed in (0, 0, 1)
    )
    assert_same_run(first.run_dir, again.run_dir)
    assert abs(read_weights(first.run_dir)[0] - read_weights(other.run_dir)[0]).mean() > 1
    # Softmax starts from zero, so only its batches can differ.
    curves = [
        train(f"softmax --steps 2 --batch-size 9 --seed {seed} --data-dir", tiny_data).result["curve"]
        for seed in (0, 1)
    ]
    assert curves[0] != curves[1]
