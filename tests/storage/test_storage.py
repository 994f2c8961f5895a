"""Run directories, atomic writes and the saver, without training."""

import errno
import os
import stat
import time
from pathlib import Path

import pytest
import tensorflow.compat.v1 as tf

from tf1_mnist.errors import UserError
from tf1_mnist.storage import directory, files, records
from tf1_mnist.storage.checkpoints import Checkpoints, read_variables
from tf1_mnist.storage.saver import Saver


@pytest.fixture
def sess(graph):
    tf.Variable(3.0, name="weight")
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        yield sess


def test_runs_started_in_one_second_get_distinct_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(time, "strftime", lambda _: "-now")
    with (
        directory.lock_run_directory(None, "mlp", False) as first,
        directory.lock_run_directory(None, "mlp", False) as second,
    ):
        assert (first.name, second.name) == ("mlp-now", "mlp-now-2")
    assert not any((tmp_path / "runs").iterdir())


def test_later_format_is_rejected(tmp_path):
    (tmp_path / "result.json").write_text(f'{{"format": {records.FORMAT + 1}}}')
    with pytest.raises(UserError, match="upgrade"):
        records.read_record(tmp_path, records.Result)


def test_write_retries_a_sharing_violation(tmp_path, monkeypatch):
    replace, failures = Path.replace, [PermissionError(errno.EACCES, "Access is denied")] * 3

    def replace_after_failures(source, target):
        if failures:
            raise failures.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_after_failures)
    files.write_atomically(tmp_path / "file", b"new")
    assert (tmp_path / "file").read_bytes() == b"new" and not failures


def test_full_disk_keeps_the_old_file(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    (tmp_path / "file.part").symlink_to("/dev/full")
    with pytest.raises(UserError, match=r"No space left.*free some disk space"):
        files.write_atomically(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_saver_retries_a_sharing_violation_then_reports_it(sess, tmp_path, monkeypatch):
    run, saver, failures = sess.run, Saver(), [1, 2]

    def run_after_failures(*arguments):
        if failures and failures.pop():
            raise tf.errors.FailedPreconditionError(None, None, "Failed to rename: a to: b; Broken pipe")
        return run(*arguments)

    sess.run = run_after_failures
    assert tf.train.load_variable(saver.save(sess, tmp_path / "model"), "weight") == 3
    monkeypatch.setattr(files, "FILE_RETRY_TIMEOUT_SECONDS", 0)
    failures.append(1)
    with pytest.raises(UserError, match=r"cannot write .*model \(Broken pipe\)"):
        saver.save(sess, tmp_path / "model")


def test_saver_reports_an_uninitialized_variable_as_tensorflow_does(sess, tmp_path):
    tf.Variable(1.0)
    with pytest.raises(tf.errors.FailedPreconditionError):
        Saver().save(sess, tmp_path / "model")


def test_directories_are_synced_before_the_old_checkpoint_is_removed(sess, tmp_path, monkeypatch):
    identity = records.DatasetIdentity("other", "", 1, 1, 1)
    progress = records.Progress(experiment="a", seed=0, settings={}, dataset=identity, data_dir=None, step=1)
    checkpoints, synced = Checkpoints(tmp_path, progress), set()
    checkpoints.commit(checkpoints.write(sess, read_variables(sess)))
    (old_index,) = tmp_path.glob("checkpoints/*.index")

    def record_sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode) and old_index.exists():
            synced.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", record_sync)
    progress.step = 2
    checkpoints.commit(checkpoints.write(sess, read_variables(sess)))
    assert synced == {tmp_path.stat().st_ino, old_index.parent.stat().st_ino} and not old_index.exists()


@pytest.mark.oldest
def test_saver_removes_what_tensorflows_saver_removes(sess, tmp_path):
    remaining = []
    for saver_type in (Saver, tf.train.Saver):
        root, first, second = (
            tmp_path / saver_type.__module__,
            saver_type(max_to_keep=2),
            saver_type(max_to_keep=1),
        )
        for saver, name in [
            (saver_type(), "a/pretrained"),
            (first, "a/1"),
            (first, "a/2"),
            (first, "b/1"),
            (first, "b/2"),
            (first, "b/3"),
            (second, "b/best"),
        ]:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            saver.save(sess, str(root / name))
        remaining.append(sorted(path.relative_to(root).as_posix() for path in root.glob("*/*")))
    assert remaining[0] == remaining[1] and {"a/pretrained.index", "b/2.meta"} < set(remaining[0])
