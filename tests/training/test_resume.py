"""--resume for edited scripts: several loops, `break`, and changed code."""

import re
import shlex

import numpy as np
import pytest
from helpers import assert_same_run, interrupt_at, read_json, read_variables, read_weights

from tf1_mnist.training import loop

TRAIN_LINE = "        sess.run(train_step, feed_dict={x: batch_xs, y_: batch_ys})\n"
ADD_PRINT = "    run.finish(sess)", "    print('added')\n    run.finish(sess)"
ADD_BREAK = TRAIN_LINE, f"{TRAIN_LINE}        if _ == 6:\n            break\n"
SECOND_LOOP = (
    "    accuracy =",
    "    print('between', sess.run(W).max())\n"
    "    sess.run(W.assign(W / 2))\n"
    "    run.note(size=sess.run(b).max())\n"
    "    for i in run.steps(20):\n"
    "        sess.run(train_step, dict(zip([x, y_], mnist.train.next_batch(10))))\n"
    "    accuracy =",
)
PLAIN_EPOCHS = "run.epochs(train_epochs, total_batch)", "range(train_epochs)"


@pytest.fixture
def assert_resumes_exactly(train_edited):
    def stop_and_resume(script, *replacements, step, options=("--steps", 50)):
        uninterrupted = train_edited(script, *replacements, options=options)
        stopped = train_edited(script, *replacements, options=options, after_step=interrupt_at(step))
        assert stopped.status == 130
        resumed = train_edited(script, *replacements, options=["--resume"], run_dir=stopped.run_dir)
        assert resumed.result and "Python's start again" in resumed.out
        assert_same_run(resumed.run_dir, uninterrupted.run_dir)
        return uninterrupted, resumed

    return stop_and_resume


def read_files(run_dir):
    return {path: path.read_bytes() for path in run_dir.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("first_loop", "step"), [([], 50), ([], 60), ([ADD_BREAK], 12)])
def test_code_between_loops_sees_the_same_weights(assert_resumes_exactly, first_loop, step):
    outcomes = assert_resumes_exactly("softmax", *first_loop, SECOND_LOOP, step=step)
    first, second = (re.findall("between.*", outcome.out) for outcome in outcomes)
    assert first == second and len(first) == 1


def test_code_before_the_loop_sees_the_initial_weights(assert_resumes_exactly):
    fetch = "    for _ in", "    print('initial', abs(sess.run(W)).max())\n    for _ in"
    assert "initial 0.0\n" in assert_resumes_exactly("softmax", fetch, step=20)[1].out


@pytest.mark.parametrize("step", [11, 15, 25])
def test_epoch_that_updates_a_variable_and_breaks_its_inner_loop(assert_resumes_exactly, step):
    inner_loop = "        for _ in run.steps(total_batch):  # range(total_batch)\n"
    edited = (
        f"        sess.run(halve)\n{inner_loop}            if epoch == 1 and _ == 7:\n                break\n"
    )
    halve = (
        "    saver = Saver()",
        "    halve = (W := tf.trainable_variables()[0]).assign(W / 2)\n    saver = Saver()",
    )
    assert_resumes_exactly("mlp", (inner_loop, edited), halve, step=step, options=("--epochs", 3))


@pytest.mark.parametrize("limit", ["MAX_SAVED_LOOPS", "MAX_SAVED_BYTES"])
def test_many_loops_stay_within_the_disk_limit(assert_resumes_exactly, monkeypatch, limit):
    monkeypatch.setattr(loop, limit, 2 if limit == "MAX_SAVED_LOOPS" else 4_000_000)
    outcomes = assert_resumes_exactly("mlp", PLAIN_EPOCHS, step=60, options=("--epochs", 7))
    assert "resuming at step 22," in outcomes[1].out
    assert len(list(outcomes[0].run_dir.glob("checkpoints/*.index"))) == 3  # two loops, and the final model
    first, second = (
        next(outcome.run_dir.glob("ckpt_dir/*05.ckpt.data*")).read_bytes() for outcome in outcomes
    )
    assert first == second


def test_loop_left_by_break_continues_only_if_extended(train_edited):
    run_dir = train_edited("softmax", ADD_BREAK).run_dir
    np.testing.assert_equal(
        read_variables(run_dir), read_variables(train_edited("softmax", options=("--steps", 7)).run_dir)
    )
    assert train_edited("softmax", options=["--resume"], run_dir=run_dir).result["steps"] == 7
    assert train_edited("softmax", options=["--resume", "--steps", 60], run_dir=run_dir).result["steps"] == 60


def test_exception_does_not_finish_the_loop(train_edited, tmp_path):
    error = TRAIN_LINE, f"{TRAIN_LINE}        assert _ != 6\n"
    with pytest.raises(AssertionError):
        train_edited("softmax", error, run_dir=tmp_path / "run")
    assert train_edited("softmax", options=["--resume"], run_dir=tmp_path / "run").result["steps"] == 50


def test_command_that_trains_no_step_leaves_a_finished_run_unchanged(train_edited):
    run_dir = train_edited("softmax").run_dir
    before = read_files(run_dir)
    outcome = train_edited(
        "softmax", ("x: batch_xs", "x: batch_xs / 2"), ADD_PRINT, options=["--resume"], run_dir=run_dir
    )
    assert outcome.result and "added\n" in outcome.out and "the result is unchanged" in outcome.out
    train_edited("softmax", options=["--resume", "--name", "a"], run_dir=run_dir).assert_error("omit --name")
    assert read_files(run_dir) == before


def test_changed_code_resumes_says_so_and_gets_its_own_row(train, train_edited, tmp_path):
    stopped = train_edited("mlp", options=("--epochs", 1), after_step=interrupt_at(3))
    command = shlex.split(stopped.err.splitlines()[1])
    assert command[1:] == [str(tmp_path / "mine.py"), "--resume", "--run-dir", str(stopped.run_dir)]
    train("mlp --resume", run_dir=stopped.run_dir).assert_error("mine.py")
    first_hash = read_json(stopped.run_dir / "progress.json")["edit"]
    change = "inputs=x, activation=tf.nn.relu", "inputs=x, activation=tf.nn.elu"
    resumed = train_edited("mlp", change, options=["--resume", "--conv", "direct"], run_dir=stopped.run_dir)
    second_hash = train_edited("mlp", change, options=("--epochs", 1)).result["edit"]
    assert (resumed.result["steps"], resumed.result["edit"]) == (11, f"{first_hash}+{second_hash}")
    assert "mine.py has changed" in resumed.out
    assert sorted(path.name for path in stopped.run_dir.glob("*.py")) == ["mine.py", "mine.until-step-3.py"]


@pytest.mark.parametrize(
    "change",
    [
        ("GradientDescentOptimizer", "AdagradOptimizer"),
        ("tf.zeros([10])", "tf.zeros([1, 10])"),
        ("tf.Variable(tf.zeros([10]))", "0.0"),
    ],
)
def test_other_variables_are_rejected(train_edited, change):
    run_dir = train_edited("softmax", after_step=interrupt_at(3)).run_dir
    before = read_files(run_dir)
    train_edited("softmax", change, options=["--resume"], run_dir=run_dir).assert_error("variables differ")
    assert read_files(run_dir) == before and read_weights(run_dir)[0].any()


def test_extension_stopped_before_its_loop_repeats_its_option(train_edited):
    run_dir = train_edited("softmax").run_dir
    interrupt = "    for _ in", "    raise KeyboardInterrupt\n    for _ in"
    stopped = train_edited("softmax", interrupt, options=["--resume", "--steps", 70], run_dir=run_dir)
    assert stopped.err.endswith(" --steps 70\n")
