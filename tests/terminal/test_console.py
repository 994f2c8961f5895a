"""A closed pipe or terminal."""

import errno
import io
import os
import signal

import pytest
from helpers import ROOT, read_json, start_python

from tf1_mnist.terminal import console

ENDLESS = ROOT / "softmax_adam_mnist.py", "--steps", 10**6


def test_closed_pipe_and_an_ascii_console(tmp_path):
    process = start_python(*ENDLESS, "--run-dir", "实验", cwd=tmp_path, PYTHONIOENCODING="ascii")
    assert any(line.startswith(r"run directory: \u5b9e\u9a8c") for line in process.stdout)
    process.stdout.close()
    errors = process.stderr.read()
    assert process.wait() == 141 and errors.startswith("stopped and saved") and errors.count("\n") == 2


def test_closed_terminal_saves(tmp_path):
    window, terminal = os.openpty()
    process = start_python(*ENDLESS, "--run-dir", "run", cwd=tmp_path, stdout=terminal, stderr=terminal)
    os.close(terminal)
    with open(window, errors="replace") as screen:
        assert any("step 1000," in line for line in screen)
        process.send_signal(signal.SIGHUP)
    assert process.wait(60) == 129
    assert read_json(tmp_path / "run/progress.json")["step"] > 1000


@pytest.mark.parametrize("number", [errno.EPIPE, errno.EINVAL, errno.EIO])  # Linux, Windows, a terminal
def test_broken_pipe_error_codes(tmp_path, number):
    class Closed(io.TextIOWrapper):
        def write(self, text):
            raise OSError(number, os.strerror(number))

    with open(tmp_path / "out", "wb") as file:
        stream = console.SafeStream(Closed(file))
        print("a line", file=stream)
        assert stream.is_broken
