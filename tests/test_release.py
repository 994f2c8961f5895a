"""What users install, and what they have stored."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from helpers import ROOT, read_json, read_variables, run_python

from benchmarks import renderings

# Softmax runs of 200 steps, the later ones from edited copies. Never regenerate them.
STORED = ROOT / "tests" / "stored"
FORMAT_1_COMMIT, FORMAT_2_COMMIT = "928dfe6", "ef7ab1e"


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


@pytest.mark.oldest
@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("format-1", "softmax"),
        *((name, STORED / name / "my_softmax.py") for name in ("format-2", "format-3")),
    ],
)
def test_stored_run_compares_predicts_and_resumes(call, train, mnist, tmp_path, name, script):
    run_dir = shutil.copytree(STORED / name, tmp_path / "run")
    stored = read_json(run_dir / "result.json")
    table = call("tf1_mnist.compare", run_dir, "--plot", tmp_path / "curve.png")
    assert table.err == "" and f"{stored['test_accuracy']:.4f}" in table.out
    assert (f'"stored" (edited, {stored.get("edit")})' in table.out) == (name != "format-1")
    (seven,) = renderings.write_images("paint.png", mnist.test_images[:1], tmp_path)
    assert call("tf1_mnist.predict", run_dir, seven).out.split("\t")[1] == "7"
    assert f"({stored['test_errors']} errors in 10000)" in train(script, "--resume", run_dir=run_dir).out
    renamed = train(script, "--resume", "--name", "evaluated again", run_dir=run_dir).result
    assert (renamed["name"], renamed["test_errors"]) == ("evaluated again", stored["test_errors"])
    extended = train(script, "--resume", "--steps", 400, run_dir=run_dir).result
    assert extended["curve"][:10] == stored["curve"] and len(extended["curve"]) == 20
    assert read_json(run_dir / "progress.json")["images_seen"] == 400 * 100
    assert extended["edit"] == stored.get("edit")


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
    runs = [("mlp --epochs 2", 1), ("cnn --rounds --steps 2", 3), ("cnn_wide --steps 2", 1)]
    runs += [("cnn_tuned --steps 2", None), ("cnn_tuned --steps 2", 1)]
    made = run_python("-c", MAKE_FORMAT_1_RUNS, runs, tiny_data, cwd=tmp_path, PYTHONPATH=str(tmp_path))
    assert made.status == 0, made.err
    assert "cnn_tuned" in call("tf1_mnist.compare", tmp_path / "3").out
    for number, steps in enumerate([2, 6, 2]):
        run_dir = tmp_path / str(number)
        assert read_json(run_dir / "progress.json")["format"] == 1
        assert call("tf1_mnist.predict", run_dir, ROOT / "docs/seven.jpg").status == 0
        before = read_variables(run_dir)
        result = train(f"{runs[number][0].split()[0]} --resume", run_dir=run_dir).result
        assert (result["steps"], result["edit"]) == (steps, None)
        after = read_variables(run_dir)
        assert after.keys() == before.keys()
        # A few more steps of Adam, from the stored weights and not from new ones.
        assert all(
            abs(after[name] - before[name]).max() < 0.02 for name in after if name.endswith(("W", "W_fc1"))
        )
    assert call("tf1_mnist.predict", tmp_path / "3", ROOT / "docs/seven.jpg").status == 0
    train("cnn_tuned --resume", run_dir=tmp_path / "4").assert_error("another network")


def test_make_rejects_an_unsupported_python_before_it_installs(tmp_path):
    for name in ("Makefile", "requirements.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 10, 0)")
    command = ["make", "run", f"PYTHON={sys.executable}"]
    made = subprocess.run(
        command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": "."}, capture_output=True, text=True
    )
    assert made.returncode and "needs Python 3.11 to" in made.stderr and not (tmp_path / ".venv").exists()


MAKE_FORMAT_2_RUN = """
import runpy, sys
from tf1_mnist.training import plots
plots.draw_run = lambda *_, **__: None
runpy.run_path("my_cnn.py")["main"](["--steps", 1, "--run-dir", "run", "--data-dir", sys.argv[1]])
"""


def test_scripts_and_runs_of_release_0_2_still_work(call, train, tiny_data, tmp_path):
    extract_commit(FORMAT_2_COMMIT, tmp_path)
    shutil.copy(tmp_path / "cnn_mnist.py", tmp_path / "my_cnn.py")
    made = run_python("-c", MAKE_FORMAT_2_RUN, tiny_data, cwd=tmp_path, PYTHONPATH=str(tmp_path))
    assert made.status == 0, made.err
    stored = read_json(tmp_path / "run/progress.json")
    first, second = call(
        "tf1_mnist.predict", tmp_path / "run", *[ROOT / "docs/seven.jpg"] * 2
    ).out.splitlines()
    assert first == second  # so dropout is off
    resumed = train(tmp_path / "my_cnn.py", "--resume", "--steps", 2, run_dir=tmp_path / "run")
    assert resumed.result["steps"] == 2 and "layers: fast (" in resumed.out
    progress = read_json(tmp_path / "run/progress.json")
    assert (progress["edit"], progress["graphs"]) == (stored["edit"], stored["graphs"])

    assert train(tmp_path / "softmax_mnist.py").out.endswith("post 1 reports 0.9186\n")
    for name, *options in (
        ("mlp", "--epochs", 1),
        ("cnn_wide", "--steps", 1, "--rounds", "--conv", "direct"),
        ("cnn_tuned", "--steps", 1, "--conv", "direct"),
    ):
        result = train(tmp_path / f"{name}_mnist.py", *options, "--data-dir", tiny_data).result
        assert result["edit"] is None and result["curve"][0]["loss"] > 1
