"""The PNG files and TensorBoard events in a run directory."""

import re
import shutil
import warnings
from unittest import mock

import numpy as np
import pytest
from helpers import interrupt_at, read_json, read_weights
from matplotlib.figure import Figure
from PIL import Image
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_softmax_plots_show_the_run(call, figures, mnist, tmp_path):
    call("softmax_mnist", "--run-dir", tmp_path)
    result, (W, b) = read_json(tmp_path / "result.json"), read_weights(tmp_path)
    predictions = (mnist.test_images.reshape(-1, 784) / 255 @ W + b).argmax(1)
    assert set(figures) == {"learning_curve.png", "confusion_matrix.png", "mistakes.png", "weights.png"}
    assert all(Image.open(tmp_path / name).width == 800 for name in figures)

    assert list(figures["learning_curve.png"].axes[0].lines[0].get_ydata()) == [
        p["loss"] for p in result["curve"]
    ]
    validation = figures["learning_curve.png"].axes[1].lines[1]
    assert validation.get_xydata().tolist() == [
        [p["step"], p["accuracy"]] for p in result["validation_curve"]
    ]
    correct = (mnist.train_images[:5000].reshape(-1, 784) / 255 @ W + b).argmax(1) == mnist.train_labels[
        :5000
    ]
    assert result["validation_curve"][-1].items() > {"step": 1000, "accuracy": correct[::5].mean()}.items()
    assert result["validation_accuracy"] == correct.mean()
    for axes in figures["learning_curve.png"].axes:
        numbers = [text.get_text() for text in axes.get_yticklabels(which="both") + axes.get_xticklabels()]
        assert all(re.fullmatch(r"-?[\d.]*", number) for number in numbers) and any(numbers)
    matrix = figures["confusion_matrix.png"].axes[0]
    assert (matrix.get_ylabel(), matrix.get_xlabel()) == ("label", "predicted")
    assert matrix.images[0].get_array()[4, 9] == np.sum((mnist.test_labels == 4) & (predictions == 9))
    assert sum(int(text.get_text()) for text in matrix.texts) == 10000
    assert result["confusion_matrix"][4][9] == matrix.images[0].get_array()[4, 9]
    assert np.trace(result["confusion_matrix"]) == 10000 - result["test_errors"]
    titles = [text.get_text().split() for text in figures["mistakes.png"].axes[0].texts]
    confidences = [float(title[-1].rstrip("%")) for title in titles]
    assert len(titles) == 24 and all(title[0] != title[3] for title in titles)
    assert confidences == sorted(confidences, reverse=True) and confidences[0] > 99
    mosaic = figures["weights.png"].axes[0].images[0].get_array()
    np.testing.assert_allclose(mosaic[5:33, :28], W[:, 0].reshape(28, 28))


def test_cnn_filters(call, figures, tiny_data, tmp_path):
    call("cnn_mnist", "--steps", 1, "--conv", "direct", "--data-dir", tiny_data, "--run-dir", tmp_path)
    mosaic = figures["weights.png"].axes[0].images[0].get_array()
    np.testing.assert_allclose(np.sort(mosaic.compressed()), np.sort(read_weights(tmp_path)[0], None))


def test_post_4s_ten_digits(train, figures, small_data, mnist):
    weights = read_weights(train("mlp --epochs 1 --data-dir", small_data).run_dir)
    hidden = mnist.test_images[10:20].reshape(10, 784) / 255
    for index in (0, 2):
        hidden = np.maximum(hidden @ weights[index] + weights[index + 1], 0)
    predictions = (hidden @ weights[4] + weights[5]).argmax(1)
    assert list(predictions) != list(mnist.test_labels[10:20])  # so the title cannot just repeat the label
    assert [text.get_text() for text in figures["predictions.png"].axes[0].texts] == [
        f"label={label},predict={digit}" for label, digit in zip("0690159734", predictions, strict=True)
    ]


def test_name_stays_text_in_the_directory_the_table_and_the_plot(
    call, figures, small_data, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    name = "_$x^$ a/b|é"
    assert call("softmax_mnist", "--steps", 5, "--data-dir", small_data, "--name", name).err == ""
    (run_dir,) = (tmp_path / "runs").iterdir()
    assert run_dir.name.startswith("softmax-_$x^$_a_b_é-")
    outcome = call("tf1_mnist.compare", "--markdown", "--plot", "all.png")
    assert outcome.err == "" and '| softmax "_$x^$ a/b\\|é" |' in outcome.out
    assert figures["all.png"].legends[0].get_texts()[0].get_text().startswith(f'softmax "{name}", 5 steps')


def test_plot_errors_are_only_warnings(call, small_data, tmp_path):
    with mock.patch.object(Figure, "__init__", side_effect=RuntimeError("no fonts")):
        outcome = call("mlp_mnist", "--epochs", 1, "--data-dir", small_data, "--run-dir", tmp_path)
    assert outcome.status == 0 and outcome.err.count("warning: could not draw") == 5
    assert f"test accuracy {read_json(tmp_path / 'result.json')['test_accuracy']:.4f}" in outcome.out


def test_tensorboard_has_the_original_graph_and_curves(train, tiny_data):
    outcome = train("cnn --steps 25 --batch-size 5 --data-dir", tiny_data)
    events = EventAccumulator(str(outcome.run_dir / "tensorboard")).Reload()
    nodes = {node.name: node for node in events.Graph().node}
    assert nodes["Conv2D_1"].input[0] == "MaxPool" and not any("clone" in name for name in nodes)
    for measure in ("loss", "accuracy"):
        written = {event.step: event.value for event in events.Scalars(f"training/{measure}")}
        assert written == pytest.approx({p["step"]: p[measure] for p in outcome.result["curve"]}, rel=1e-5)


def test_tensorboard_shows_no_step_twice_after_a_kill(train, small_data, tmp_path):
    killed = train("softmax --steps 250 --data-dir", small_data, after_step=interrupt_at(100)).run_dir
    # The first start's events go on past its last save.
    shutil.rmtree(killed / "tensorboard")
    shutil.copytree(
        train("softmax --steps 200 --data-dir", small_data).run_dir / "tensorboard", killed / "tensorboard"
    )
    train("softmax --resume", run_dir=killed)
    events = plugin_event_accumulator.EventAccumulator(
        str(killed / "tensorboard"), tensor_size_guidance={"scalars": 0}
    )
    assert [event.step for event in events.Reload().Tensors("training/loss")] == [50, 100, 150, 200, 250]


def test_short_run_and_long_label_fit_the_plot(call, train, figures, tmp_path):
    train(
        "softmax --steps 200 --learning-rate 0.123456789 --batch-size 77 --loss naive --name",
        "w" * 60,
        run_dir=tmp_path / "run",
    )
    call("tf1_mnist.compare", tmp_path, "--plot", tmp_path / "a.png")
    figure = figures["a.png"]
    assert figure.axes[1].lines[0].get_ydata()[1:].min() > figure.axes[1].get_ylim()[0]
    legend = figure.legends[0].get_window_extent()
    assert legend.x0 >= 0 and legend.x1 <= 800


def test_chinese_name_is_never_drawn_as_boxes(call, train, figures, tiny_data, tmp_path):
    train("softmax --steps 1 --name 宽 --data-dir", tiny_data, run_dir=tmp_path / "run")
    with warnings.catch_warnings(action="error", category=UserWarning):  # matplotlib warns of a missing glyph
        outcome = call("tf1_mnist.compare", tmp_path, "--plot", tmp_path / "a.png")
    label = figures["a.png"].legends[0].get_texts()[0].get_text()
    assert '"宽"' in label or (r'"\u5bbd"' in label and "no installed font" in outcome.err)
