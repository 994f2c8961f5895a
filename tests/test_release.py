"""What users install, and what they have stored."""

import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from helpers import (
    ROOT,
    interrupt_at,
    read_json,
    read_variables,
    read_weights,
    run_python,
    write_edited_script,
)

from benchmarks import renderings

# Softmax runs of 200 steps, the later ones from edited copies. Never regenerate them.
STORED = ROOT / "tests" / "stored"
FORMAT_1_COMMIT, FORMAT_2_COMMIT, FORMAT_3_COMMIT = "928dfe6", "ef7ab1e", "dfaa2ec"


def extract_commit(commit, directory):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=directory, check=True)


def test_wheel_runs_outside_the_checkout_with_its_data(tmp_path):
    ignored = shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    built = run_python(
        "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index", source, cwd=tmp_path
    )
    assert built.status == 0, built.err
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {path.name for path in ROOT.glob("*_mnist.py")} < set(wheel.namelist())
        assert {path.relative_to(ROOT).as_posix() for path in ROOT.glob("tf1_mnist/**/*.py")} < set(
            wheel.namelist()
        )
        assert len([name for name in wheel.namelist() if name.endswith("-ubyte.gz")]) == 4
        wheel.extractall(tmp_path / "site")
    outcome = run_python("-m", "softmax_mnist", cwd=tmp_path, PYTHONPATH=str(tmp_path / "site"))
    assert outcome.err == "" and outcome.out.endswith("post 1 reports 0.9186\n")


def upgrade_script(path, output_path, variant, *replacements):
    """The changelog's step for a script of release 0.3."""
    step = "@experiment(VARIANTS", f'@experiment(**VARIANTS["{variant}"], variant="{variant}"'
    return write_edited_script(path, output_path, step, *replacements)


@pytest.mark.oldest
@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_stored_run_compares_predicts_and_resumes(call, train, mnist, tmp_path, version):
    run_dir = shutil.copytree(STORED / f"format-{version}", tmp_path / "run")
    script = "softmax" if version == 1 else run_dir / "my_softmax.py"
    if version in (2, 3):
        script = upgrade_script(STORED / "format-3/my_softmax.py", tmp_path / "my_softmax.py", "sgd")
    stored = read_json(run_dir / "result.json")
    table = call("tf1_mnist.compare", run_dir, "--plot", tmp_path / "curve.png")
    assert table.err == "" and f"{stored['test_accuracy']:.4f}" in table.out
    assert ('my_softmax "stored"' in table.out) == (version > 1)
    (seven,) = renderings.write_images("paint.png", mnist.test_images[:1], tmp_path)
    assert call("tf1_mnist.predict", run_dir, seven).out.split("\t")[1] == "7"
    assert f"({stored['test_errors']} errors in 10000)" in train(script, "--resume", run_dir=run_dir).out
    assert read_json(run_dir / "result.json") == stored
    extended = train(script, "--resume", "--steps", 400, run_dir=run_dir).result
    assert extended["curve"][:-4] == stored["curve"] and extended["edit"].startswith(
        stored.get("edit", "unm")
    )
    # Softmax starts from zero, so the extended run must equal a new one.
    rate = stored["settings"]["learning_rate"]
    expected = read_weights(train(f"softmax --steps 400 --learning-rate {rate}").run_dir)
    np.testing.assert_allclose(read_largest_weights(run_dir), expected[0], atol=1e-4)
    assert call("tf1_mnist.predict", run_dir, seven).out.split("\t")[1] == "7"


def read_largest_weights(run_dir):
    return max(
        (values for name, values in read_variables(run_dir).items() if "Adam" not in name), key=np.size
    )


def assert_continues(train, script, run_dir, step_count, *options):
    """A few more steps of Adam, from the stored weights and not from new ones."""
    before = read_largest_weights(run_dir)
    assert train(script, "--resume", *options, run_dir=run_dir).result["steps"] == step_count
    after = read_largest_weights(run_dir)
    assert 0 < abs(after - before).max() < 0.02


MAKE_FORMAT_1_RUNS = """
import importlib, signal, sys
import cnn_mnist
from tf1_mnist import plots, run

record, plots.draw_run = run.Run.record, lambda *_, **__: None
def record_then_stop(self, *batch):
    record(self, *batch)
    if self.step == stop:
        signal.raise_signal(signal.SIGINT)
run.Run.record = record_then_stop
for number, (command, stop) in enumerate(eval(sys.argv[1])):
    name, *options = command.split()
    options += ["--run-dir", str(number), "--data-dir", sys.argv[2]]
    try:
        importlib.import_module(name + "_mnist").main(options)
    except SystemExit:
        pass
"""


def test_runs_of_every_experiment_made_by_the_format_1_release(call, train, tiny_data, tmp_path):
    """A CNN's run is too large to store here, so the released code makes them."""
    extract_commit(FORMAT_1_COMMIT, tmp_path)
    runs = [("mlp --epochs 2", 1), ("cnn --rounds --steps 2", 1), ("cnn_wide --steps 2", 1)]
    runs += [("cnn --variant elu --steps 2", 1), ("cnn_tuned --steps 2", None), ("cnn_tuned --steps 2", 1)]
    runs += [("cnn --rounds --steps 2", 3)]
    made = run_python("-c", MAKE_FORMAT_1_RUNS, runs, tiny_data, cwd=tmp_path, PYTHONPATH=str(tmp_path))
    assert made.status == 0, made.err
    assert "cnn_tuned" in call("tf1_mnist.compare", tmp_path / "4").out
    for number in (0, 1, 4):
        assert call("tf1_mnist.predict", tmp_path / str(number), ROOT / "docs/seven.jpg").status == 0
    train("cnn --resume", run_dir=tmp_path / "3").assert_error("cnn_elu_mnist.py")
    for number, script in ((0, "mlp"), (2, "cnn_wide"), (3, "cnn_elu")):
        assert_continues(train, script, tmp_path / str(number), 2)
    assert train("cnn --resume", run_dir=tmp_path / "1").result["steps"] == 6
    assert train("cnn_tuned --resume", run_dir=tmp_path / "4").result["format"] == 1
    train("cnn_tuned --resume", run_dir=tmp_path / "5").assert_error("variables differ")  # another recipe
    train("cnn --resume", run_dir=tmp_path / "6").assert_error("after its first round")


def test_make_rejects_an_unsupported_python_before_it_installs(tmp_path):
    for name in ("Makefile", "requirements.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 10, 0)")
    command = ["make", "run", f"PYTHON={sys.executable}"]
    made = subprocess.run(
        command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": "."}, capture_output=True, text=True
    )
    assert made.returncode and "needs Python 3.11 to" in made.stderr and not (tmp_path / ".venv").exists()


MAKE_RUNS = """
import runpy, sys
from tf1_mnist.training import plots
plots.draw_run = lambda *_, **__: None
for number, command in enumerate(eval(sys.argv[1])):
    name, *options = command.split()
    try:
        runpy.run_path(name)["main"]([*options, "--run-dir", number, "--data-dir", sys.argv[2]])
    except SystemExit:
        pass
"""


def make_old_runs(commands, data_dir, release_dir):
    made = run_python("-c", MAKE_RUNS, commands, data_dir, cwd=release_dir, PYTHONPATH=str(release_dir))
    assert made.status == 0, made.err


def test_runs_made_by_the_format_2_release(call, train, tiny_data, tmp_path):
    extract_commit(FORMAT_2_COMMIT, tmp_path)
    make_old_runs(["cnn_mnist.py --variant logits --steps 1 --conv direct"], tiny_data, tmp_path)
    first, second = call("tf1_mnist.predict", tmp_path / "0", *[ROOT / "docs/seven.jpg"] * 2).out.splitlines()
    assert first == second  # so dropout is off
    assert call("tf1_mnist.compare", tmp_path / "0").out.splitlines()[1].startswith("cnn_logits ")
    assert_continues(train, "cnn_logits", tmp_path / "0", 2, "--steps", 2)


def test_scripts_and_runs_of_the_format_3_release(train, tiny_data, tmp_path):
    extract_commit(FORMAT_3_COMMIT, tmp_path)
    stop = "    run.start(", "    import signal\n    run.start("
    several_loops = [
        ("run.epochs(args.epochs, total_batch)", "range(args.epochs)"),
        ("            xs, ys =", "            epoch == 5 and signal.raise_signal(2)\n            xs, ys ="),
    ]
    write_edited_script(tmp_path / "mlp_mnist.py", tmp_path / "my_mlp.py", stop, *several_loops)
    stop_tuned = "        rng =", "        i and __import__('signal').raise_signal(2)\n        rng ="
    write_edited_script(tmp_path / "cnn_tuned_mnist.py", tmp_path / "old/cnn_tuned_mnist.py", stop_tuned)
    commands = ["softmax_mnist.py --variant adam --steps 3", "my_mlp.py --epochs 7"]
    make_old_runs([*commands, "old/cnn_tuned_mnist.py --steps 3 --conv direct"], tiny_data, tmp_path)
    assert_continues(train, "softmax_adam", tmp_path / "0", 5, "--steps", 5)
    assert_continues(train, "cnn_tuned", tmp_path / "2", 3)
    path = upgrade_script(tmp_path / "mlp_mnist.py", tmp_path / "new/my_mlp.py", "default", several_loops[0])
    assert read_json(tmp_path / "1/progress.json")["step"] == 6
    assert train(path, "--resume", run_dir=tmp_path / "1", after_step=interrupt_at(7)).status == 130
    assert train(path, "--resume", run_dir=tmp_path / "1").result["steps"] == 7

    for name, variant, *options in (
        ("softmax", "adam", "--steps", 1),
        ("mlp", "default", "--epochs", 1),
        ("cnn", "logits", "--steps", 1, "--conv", "direct"),
        ("cnn_wide", "default", "--steps", 1, "--rounds", "--conv", "direct"),
        ("cnn_tuned", "default", "--steps", 1, "--conv", "direct"),
    ):
        path = upgrade_script(tmp_path / f"{name}_mnist.py", tmp_path / f"new/my_{name}.py", variant)
        assert list(train(path, *options, "--data-dir", tiny_data).result["curve"][0]) == ["step", "accuracy"]
