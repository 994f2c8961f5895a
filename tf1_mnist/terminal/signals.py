"""Defer Ctrl-C, SIGTERM, a closed terminal and a closed pipe until the run can be saved."""

import ctypes
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from tf1_mnist.terminal import console, notebook

STOP_TIMEOUT_SECONDS = 5  # after this, a second Ctrl-C stops at once, since the step may never end
CTRL_CLOSE_EVENT = 2


class RunInterrupted(KeyboardInterrupt):
    def __init__(self, summary: str, command: str, exit_status: int) -> None:
        super().__init__(f"{summary}; continue with:\n{command}")
        self.summary, self.exit_status = summary, exit_status or console.EXIT_SIGINT

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of the traceback."""
        return str(self).splitlines()


class StopRequest:
    def __init__(self) -> None:
        self._exit_status, self._request_time = 0, 0.0

    @property
    def exit_status(self) -> int:
        """0 until a stop is requested."""
        return self._exit_status or (console.EXIT_SIGPIPE if getattr(sys.stdout, "is_broken", False) else 0)

    @contextmanager
    def handle_signals(self) -> Iterator[None]:
        with ExitStack() as handlers:
            for number in signal.Signals:
                if (
                    number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
                    and signal.getsignal(number) not in (signal.SIG_IGN, None)  # nohup ignores SIGHUP
                    and threading.current_thread() is threading.main_thread()  # no other may handle signals
                ):
                    handlers.callback(signal.signal, number, signal.signal(number, self._on_signal))
            if sys.platform == "win32":
                # Windows ends the process as soon as the handler returns, so it waits for the save.
                saved = threading.Event()

                @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)
                def on_console_event(event: int) -> bool:
                    if event != CTRL_CLOSE_EVENT:
                        return False
                    self._exit_status = console.EXIT_SIGHUP
                    return saved.wait(STOP_TIMEOUT_SECONDS)

                ctypes.windll.kernel32.SetConsoleCtrlHandler(on_console_event, True)
                handlers.callback(ctypes.windll.kernel32.SetConsoleCtrlHandler, on_console_event, False)
                handlers.callback(saved.set)
            yield

    def _on_signal(self, number: int, _frame: FrameType | None) -> None:
        if not self._exit_status:
            self._exit_status, self._request_time = 128 + number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() > self._request_time + STOP_TIMEOUT_SECONDS:
            raise KeyboardInterrupt


def format_resume_command(module: dict[str, Any], run_dir: Path, extra_options: Sequence[str] = ()) -> str:
    """It runs the script in the way that it was started. `module` is the script's globals."""
    options = ["--resume", "--run-dir", str(run_dir), *extra_options]
    name, file = module["__name__"], module.get("__file__")
    if notebook.is_running() or not file:
        return f"{'' if name == '__main__' else f'{name}.'}main({options})"
    spec = module.get("__spec__") if name == "__main__" else None
    arguments = [sys.executable, *(["-m", spec.name] if spec else [os.path.abspath(file)]), *options]
    return subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)
