"""Stopping, resuming, divergence and --seeds."""

import itertools
import os
import re
import shlex
import shutil
import signal
from unittest import mock

import numpy as np
import pytest
from helpers import (
    ROOT,
    assert_same_run,
    interrupt_at,
    read_json,
    read_variables,
    start_python,
)

from tf1_mnist.runtime import machine
from tf1_mnist.storage import files
from tf1_mnist.training import launch

SOFTMAX = ROOT / "softmax_adam_mnist.py"
ENDLESS = "--steps", 10**6


def create_fast_clock():
    """A checkpoint is then due at every step."""
    return itertools.count(step=100).__next__


def wait_for_line(process, prefix):
    """This also shows that piped output is line-buffered."""
    assert any(line.startswith(prefix) for line in process.stdout)


def assert_resumes_exactly(train, run_dir, small_data):
    step_count = read_json(run_dir / "progress.json")["step"] + 10
    assert train(f"softmax_adam --resume --steps {step_count}", run_dir=run_dir).result
    assert_same_run(run_dir, train(f"softmax_adam --steps {step_count} --data-dir", small_data).run_dir)


def test_sigterm_saves_and_prints_the_resume_command(tmp_path, train, small_data):
    process = start_python(SOFTMAX, *ENDLESS, "--data-dir", small_data, "--run-dir", "my run", cwd=tmp_path)
    wait_for_line(process, "step 1000,")
    process.terminate()
    message, command = process.communicate()[1].splitlines()
    assert process.returncode == 128 + signal.SIGTERM
    assert f"saved at step {read_json(tmp_path / 'my run/progress.json')['step']};" in message
    assert shlex.split(command)[1:] == [str(SOFTMAX), "--resume", "--run-dir", str(tmp_path / "my run")]
    assert_resumes_exactly(train, tmp_path / "my run", small_data)


def test_resume_after_sigkill(tmp_path, train, small_data):
    process = start_python(SOFTMAX, *ENDLESS, "--data-dir", small_data, "--run-dir", tmp_path, cwd=tmp_path)
    assert any(
        line.startswith("step") and read_json(tmp_path / "progress.json")["checkpoint"]
        for line in process.stdout
    )
    process.send_signal(signal.SIGSTOP)
    train("softmax_adam --resume", run_dir=tmp_path).assert_error("is in use")
    process.kill()
    process.communicate()
    assert read_json(tmp_path / "progress.json")["step"] > 0
    assert_resumes_exactly(train, tmp_path, small_data)


def test_resume_after_partial_checkpoint_write(train, tiny_data, tmp_path, monkeypatch):
    """Copies of the directory, taken in the middle of saves, are what SIGKILL would leave."""
    sync_file, copies = files.sync_file, []

    def copy_with_truncated_file(path):
        copies.append(shutil.copytree(tmp_path / "run", tmp_path / f"copy-{len(copies)}"))
        os.truncate(copies[-1] / path.relative_to(tmp_path / "run"), path.stat().st_size // 2)
        sync_file(path)

    with monkeypatch.context() as patch:
        patch.setattr(files, "sync_file", copy_with_truncated_file)
        train(
            "softmax_adam --steps 2 --data-dir",
            tiny_data,
            run_dir=tmp_path / "run",
            clock=create_fast_clock(),
        )
    unsaved, *saved = copies
    assert {read_json(copy / "progress.json")["step"] for copy in saved} == {0, 1, 2}
    for copy in saved:
        assert not (copy / "result.json").exists()
        assert train("softmax_adam --resume", run_dir=copy).result
        assert_same_run(copy, tmp_path / "run")
    assert train("softmax --steps 2 --data-dir", tiny_data, run_dir=unsaved).result


@pytest.fixture(scope="module")
def tiny_cnn(tmp_path_factory):
    """The real loop and rounds on a small network."""
    path = tmp_path_factory.mktemp("script") / "tiny.py"
    path.write_text(re.sub(r"\b(32|64|1024)\b", "4", (ROOT / "cnn_mnist.py").read_text()))
    return path


def test_checkpoint_times_do_not_change_the_result(train, tiny_data, tiny_cnn):
    options = tiny_cnn, "--steps", 3, "--conv", "direct", "--data-dir", tiny_data
    assert_same_run(train(*options).run_dir, train(*options, clock=create_fast_clock()).run_dir)


@pytest.mark.parametrize("step", [30, 55])
def test_mlp_resumes_exactly(train, small_data, step):
    uninterrupted = train("mlp --epochs 6 --data-dir", small_data)
    stopped = train("mlp --epochs 6 --data-dir", small_data, after_step=interrupt_at(step))
    assert stopped.status == 130
    resumed = train("mlp --resume", run_dir=stopped.run_dir)
    assert_same_run(resumed.run_dir, uninterrupted.run_dir)
    epochs = [re.findall("Train Epoch.*", text) for text in (stopped.out + resumed.out, uninterrupted.out)]
    assert epochs[0] == epochs[1]
    assert set(os.listdir(resumed.run_dir / "ckpt_dir")) == set(
        os.listdir(uninterrupted.run_dir / "ckpt_dir")
    )


@pytest.mark.parametrize("stop_steps", [[4], [6, 8]])
def test_rounds_resume_within_and_between_rounds(train, small_data, tiny_cnn, tmp_path, stop_steps):
    script = tmp_path / "tiny.py"  # without dropout, whose masks differ after --resume
    script.write_text(tiny_cnn.read_text().replace("keep_prob: 0.5", "keep_prob: 1.0"))
    options = "--rounds", "--steps", 4, "--conv", "direct", "--data-dir", small_data
    uninterrupted, run_dir = train(script, *options), None
    for step in stop_steps:
        stopped = train(
            script, *(["--resume"] if run_dir else options), run_dir=run_dir, after_step=interrupt_at(step)
        )
        assert stopped.status == 130
        run_dir = stopped.run_dir
    resumed = train(script, "--resume", run_dir=run_dir)
    assert_same_run(run_dir, uninterrupted.run_dir)
    printed = [
        re.findall(r"test accuracy \S+$", outcome.out, re.MULTILINE) for outcome in (uninterrupted, resumed)
    ]
    assert printed[1] == printed[0] and len(printed[0]) == 3


def test_tuned_resumes_exactly(train, tiny_data):
    command = "cnn_tuned --steps 4 --batch-size 8 --conv direct --data-dir"
    run_dir = train(command, tiny_data, after_step=interrupt_at(2)).run_dir
    assert train("cnn_tuned --resume", run_dir=run_dir).result
    assert_same_run(run_dir, train(command, tiny_data).run_dir)


@pytest.mark.oldest
@pytest.mark.parametrize(("command", "short", "long"), [("softmax --steps", 25, 70), ("mlp --epochs", 2, 6)])
def test_moved_run_is_extended(train, small_data, tmp_path, command, short, long):
    assert train(f"{command} {short} --data-dir", small_data, run_dir=tmp_path / "实验 [1]").result
    moved = (tmp_path / "实验 [1]").rename(tmp_path / "опыт *[a-z]")
    assert train(f"{command} {long} --resume", run_dir=moved).result["steps"] in (70, 66)
    assert len(list((moved / "checkpoints").glob("step-*"))) == 2
    assert_same_run(
        moved.rename(tmp_path / "plain"), train(f"{command} {long} --data-dir", small_data).run_dir
    )


def test_existing_run_is_never_overwritten(train, call, tiny_data, tmp_path):
    run_dir = train("softmax --steps 5 --data-dir", tiny_data).run_dir
    before = (run_dir / "result.json").read_bytes()
    train("softmax", run_dir=run_dir).assert_error("already contains a run")
    train("softmax --resume", run_dir=tmp_path).assert_error("no saved run")
    call("softmax_mnist", "--resume").assert_error("needs --run-dir")
    assert "errors in 10)" in train("softmax --resume", run_dir=run_dir).out
    os.truncate(next(run_dir.glob("checkpoints/*.data-*")), 100)
    train("softmax --resume --steps 6", run_dir=run_dir).assert_error("corrupt")
    assert (run_dir / "result.json").read_bytes() == before


def test_unwritable_directory_is_rejected_before_training(train, tiny_data, tmp_path):
    (tmp_path / "file").touch()
    outcome = train("softmax --data-dir", tiny_data, run_dir=tmp_path / "file/run")
    outcome.assert_error("cannot write in")
    assert outcome.out == ""


def test_post_3_divergence(train):
    naive = "softmax_adam --loss naive --learning-rate 0.03"
    run_dir = train(naive, after_step=interrupt_at(20)).run_dir
    diverged = train("softmax_adam --resume", run_dir=run_dir)
    diverged.assert_error("at step", "log(softmax)", "last good checkpoint")
    step = int(re.search(r"at step (\d+)", diverged.err)[1])
    assert train(f"{naive} --steps {step - 250}").result["test_accuracy"] > 0.85  # the curve's previous point
    assert "collapsed: test accuracy 0.0980  (9020 errors in 10000)" in diverged.out
    assert all(np.isfinite(values).all() for values in read_variables(run_dir).values())
    assert not (run_dir / "result.json").exists()
    assert train(f"softmax_adam --learning-rate 0.03 --steps {step + 100}").result["test_accuracy"] > 0.85


@pytest.mark.parametrize("command", ["softmax --steps 9", "mlp --epochs 1", "cnn --steps 1 --conv direct"])
def test_diverging_run_stops(train, tiny_data, command):
    outcome = train(f"{command} --learning-rate 3e38 --data-dir", tiny_data)
    outcome.assert_error("step", "learning rate")
    assert not (outcome.run_dir / "result.json").exists()


def test_checkpoint_write_error_names_its_cause(train, tiny_data):
    resource = pytest.importorskip("resource")
    run_dir = train("mlp --epochs 1 --data-dir", tiny_data).run_dir
    before, limits = sorted(run_dir.glob("checkpoints/*")), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        outcome = train("mlp --resume --epochs 2", run_dir=run_dir)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    outcome.assert_error("step-2-", "File too large")
    assert "disk" not in outcome.err and sorted(run_dir.glob("checkpoints/*")) == before


def test_batch_that_exceeds_the_memory_is_rejected(train, small_data, monkeypatch):
    monkeypatch.setattr(machine, "get_available_memory", lambda: 300_000_000)
    outcome = train("cnn --batch-size 1000 --data-dir", small_data)
    outcome.assert_error("--batch-size 1000 needs about 0.5", "smaller")
    assert not (outcome.run_dir / "progress.json").exists()


def test_seeds_equal_single_runs_and_resume_as_a_set(train, small_data):
    options = "--epochs", 1, "--init", "scaled", "--name", "mine", "--data-dir", small_data
    stopped = train("mlp --seeds 2", *options, after_step=interrupt_at(5))
    assert stopped.status == 130 and stopped.err.endswith(f"--resume --run-dir {stopped.run_dir}\n")
    train("mlp --seeds 2", run_dir=stopped.run_dir).assert_error("already contains a run")
    resumed = train("mlp --resume", run_dir=stopped.run_dir)
    for seed in (0, 1):
        assert_same_run(stopped.run_dir / f"seed-{seed}", train(f"mlp --seed {seed}", *options).run_dir)
    assert re.match(r'mlp "mine" +--init scaled +other \w+ +11 +2 ', resumed.out.splitlines()[-1])
    train("mlp --seeds 2 --seed 1").assert_error("omit --seed")


def test_seeds_keep_their_options_whenever_they_are_stopped(train, small_data, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(launch, "run_once", mock.Mock(side_effect=KeyboardInterrupt))
        stopped = train("softmax --seeds 3 --steps 10 --learning-rate 0.1 --data-dir", small_data)
    assert stopped.err.endswith(f"--resume --run-dir {stopped.run_dir}\n")
    train("softmax --resume --learning-rate 0.1", run_dir=stopped.run_dir)
    train("softmax --resume --learning-rate 0.2", run_dir=stopped.run_dir).assert_error("conflicts")
    assert train("softmax --resume --steps 20", run_dir=stopped.run_dir, after_step=interrupt_at(15)).status
    assert train("softmax --resume", run_dir=stopped.run_dir).status == 0
    settings = [read_json(stopped.run_dir / f"seed-{seed}/result.json")["settings"] for seed in range(3)]
    assert [(item["steps"], item["learning_rate"]) for item in settings] == [(20, 0.1)] * 3


def test_length_cannot_move_before_the_checkpoint_or_change_a_finished_round(train, tiny_data, tiny_cnn):
    run_dir = train(
        "mlp --epochs 3 --batch-size 50 --data-dir", tiny_data, after_step=interrupt_at(3)
    ).run_dir
    before = (run_dir / "progress.json").read_bytes()
    train("mlp --resume --epochs 1", run_dir=run_dir).assert_error("at step 3", "give 2 or more")
    assert (run_dir / "progress.json").read_bytes() == before
    options = "--rounds", "--steps", 2, "--conv", "direct", "--data-dir", tiny_data
    run_dir = train(tiny_cnn, *options, after_step=interrupt_at(3)).run_dir
    train(tiny_cnn, "--resume", "--steps", 5, run_dir=run_dir).assert_error("had length 2, not 5")
