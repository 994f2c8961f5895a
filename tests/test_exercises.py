"""Each exercise in docs/exercises.md applies to its script, and takes effect."""

import re

import numpy as np
import pytest
from helpers import (
    ROOT,
    assert_same_run,
    interrupt_at,
    read_op_types,
    read_variables,
    read_weights,
    run_python,
    write_edited_script,
)
from PIL import Image

PAGE = (ROOT / "docs/exercises.md").read_text("utf-8")
EXERCISES = {
    int(number): (script, diff)
    for number, script, diff in re.findall(
        r"## (\d+)\. [^#]*?In `(.*?)`.*?```diff\n(.*?)```", PAGE, re.DOTALL
    )
}
EFFECTS = {
    1: lambda run: read_op_types(run).count("AvgPool") == 2 and "MaxPool" not in read_op_types(run),
    2: lambda run: read_weights(run)[0].shape[:2] == read_weights(run)[2].shape[:2] == (3, 3),
    3: lambda run: read_weights(run, "/Adam")[4].shape == (3, 3, 64, 64),
    4: lambda run: read_op_types(run).count("Sigmoid") == 3 and "Relu" not in read_op_types(run),
    5: lambda run: read_weights(run, "/Momentum")[4].any(),
    6: lambda run: read_op_types(run).count("L2Loss") == 1,
    7: lambda run: (read_weights(run)[6] != 1).any() and (read_weights(run)[8] != 1).all(),
    8: lambda run: Image.open(run / "feature_maps.png").size == (896, 448),
    9: lambda run: "keep_prob: 0.5" not in (run / "cnn_mnist.py").read_text(),
    10: lambda run: len(read_weights(run, "/Adam")) == 8,
    11: lambda run: read_variables(run)["global_step"] == 2,
    12: lambda run: np.isfinite(read_weights(run)[6]),
}
OPTIONS = {
    "cnn_mnist.py": ["--steps", 2, "--batch-size", 20],
    "softmax_mnist.py": ["--steps", 2],
    "mlp_mnist.py": ["--epochs", 1],
}


def write_exercise(number, directory, *more_replacements):
    script, diff = EXERCISES[number]
    hunks = [hunk.splitlines(keepends=True) for hunk in diff.split("...\n")]
    replacements = [
        ["".join(line[1:] for line in hunk if line[0] != other) for other in "+-"] for hunk in hunks
    ]
    return write_edited_script(script, directory / script, *replacements, *more_replacements)


@pytest.fixture(scope="module")
def unedited_losses(train, tiny_data):
    return {
        script: train(ROOT / script, *options, "--data-dir", tiny_data).result["test_loss"]
        for script, options in OPTIONS.items()
    }


@pytest.mark.oldest
@pytest.mark.parametrize("number", EFFECTS)
def test_exercise_takes_effect_is_optimized_and_exports(
    train, call, tiny_data, unedited_losses, tmp_path, number
):
    path = write_exercise(number, tmp_path)
    outcome = train(path, *OPTIONS[path.name], *["--layers", 3] * (number == 10), "--data-dir", tiny_data)
    # Exercise 8 only draws, and exercise 12 keeps its only epoch.
    assert (outcome.result["test_loss"] == unedited_losses[path.name]) == (number in (8, 12))
    assert EFFECTS.keys() == EXERCISES.keys() and EFFECTS[number](outcome.run_dir)
    assert call("tf1_mnist.export", outcome.run_dir, tmp_path).out.count("of the checkpoint's outputs") == 2
    if path.name != "softmax_mnist.py":
        (layers,) = re.findall(r"layers: fast \((.*)\)", outcome.out)
        assert len(layers.split()) == {3: 4, 12: 2}.get(number, 3)


def resume_exactly(train, path, *options, step):
    uninterrupted = train(path, *options)
    stopped = train(path, *options, after_step=interrupt_at(step))
    assert stopped.status == 130 and train(path, "--resume", run_dir=stopped.run_dir).result
    assert_same_run(stopped.run_dir, uninterrupted.run_dir)
    return uninterrupted


def test_batch_normalization_updates_without_dropout_and_resumes(train, tiny_data, tmp_path):
    path = write_exercise(7, tmp_path, ("keep_prob: 0.5", "keep_prob: 1.0"))
    options = "--steps", 2, "--conv", "direct", "--data-dir", tiny_data
    assert EFFECTS[7](resume_exactly(train, path, *options, step=1).run_dir)


def test_learning_rate_decay_resumes(train, small_data, tmp_path):
    resume_exactly(train, write_exercise(11, tmp_path), "--steps", 150, "--data-dir", small_data, step=70)


def test_early_stopping_keeps_the_best_model_and_resumes(train, small_data, tmp_path):
    path, options = write_exercise(12, tmp_path), ("--init", "scaled", "--data-dir", small_data)
    step_count = train(path, *options).result["steps"]
    result = resume_exactly(train, path, *options, step=step_count - 15).result
    best = min(result["evaluations"], key=lambda point: point["validation_loss"])
    assert best["step"] + 3 * 11 == step_count < 30 * 11
    assert result["validation_accuracy"] == best["validation_accuracy"]


def test_autoencoder_is_a_run(train, call, figures, small_data, mnist, tmp_path):
    (path := tmp_path / "autoencoder.py").write_text(re.search("```python\n(.*?)```", PAGE, re.DOTALL)[1])
    outcome = resume_exactly(train, path, "--steps", 100, "--data-dir", small_data, step=60)
    W1, b1, W2, b2 = read_weights(outcome.run_dir)
    images = mnist.test_images[:1003].reshape(-1, 784) / 255
    loss = np.square(1 / (1 + np.exp(-np.maximum(images @ W1 + b1, 0) @ W2 - b2)) - images).mean()
    assert outcome.result["test_loss"] == pytest.approx(loss, rel=1e-4)
    assert outcome.result["test_accuracy"] is None and f"\ntest loss {loss:.3f}"[:-1] in outcome.out
    assert [list(point) for point in outcome.result["validation_curve"]] == [["step", "loss"]] * 2
    table = call("tf1_mnist.compare", outcome.run_dir, "--plot", tmp_path / "a.png")
    assert table.out.split()[-2] == f"{loss:.4g}" and len(figures["a.png"].axes) == 1
    call("tf1_mnist.predict", outcome.run_dir, ROOT / "docs/seven.jpg").assert_error("no `correct`")
    assert train(path, "--steps", 1, "--data-dir", small_data, has_plots=True).result


@pytest.mark.oldest
def test_tf_layers_works_in_a_script(tiny_data, call, tmp_path):
    layer = (
        "batch_norm(h_fc1, training)",
        "tf.layers.batch_normalization(h_fc1, training=training, momentum=0.9)",
    )
    command = write_exercise(7, tmp_path, layer), "--steps", 2, "--data-dir", tiny_data, "--run-dir", "run"
    assert run_python(*command, cwd=tmp_path).err == ""
    assert read_variables(tmp_path / "run")["batch_normalization/moving_mean"].any()
    assert call("tf1_mnist.export", tmp_path / "run", tmp_path).status == 0
    without = run_python(*command[:-1], "other", cwd=tmp_path, TF_USE_LEGACY_KERAS="0")
    without.assert_error('pip install "tf-keras')
