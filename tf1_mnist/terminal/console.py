"""Console I/O for commands: line-buffered, safe in any code page and on a closed pipe."""

import argparse
import glob
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, NoReturn, TextIO, TypeVar

from tf1_mnist.errors import OptionError, UserError
from tf1_mnist.terminal import notebook

T = TypeVar("T")
Arguments = Sequence[object] | None  # command-line arguments; numbers and paths are converted to strings
# Shells report 128 plus the signal number. Windows has no names for SIGHUP (1) and SIGPIPE (13).
EXIT_SIGINT, EXIT_SIGHUP, EXIT_SIGPIPE = 128 + signal.SIGINT, 128 + 1, 128 + 13
CONTROL_CHARACTERS = {*map(chr, range(32)), "\x85", "\u2028", "\u2029"}


class SafeStream:
    """A text stream that records a broken pipe, as with `| head`, and does not raise."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.is_broken = False
        self.before_line: Callable[[], object] = lambda: None  # clears the progress bar
        self._at_line_start = True

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"
        if self._at_line_start:
            self.before_line()
        self._at_line_start = text.endswith("\n")
        self._call_safely(self._stream.write, text.encode(encoding, "backslashreplace").decode(encoding))
        if "\n" in text:
            self.flush()
        return len(text)

    def flush(self) -> None:
        self._call_safely(self._stream.flush)

    def _call_safely(self, method: Callable[..., object], *arguments: str) -> None:
        try:
            method(*arguments)
        except OSError:  # EPIPE for a closed pipe, but EINVAL on Windows, and EIO for a closed terminal
            self.is_broken = True
            # Python flushes the stream again at exit, which must not fail.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Parser(argparse.ArgumentParser):
    """Reports an invalid option in one line, without argparse's usage text."""

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message} (see --help)")


def print_error(message: object) -> None:
    print(f"error: {message}", file=sys.stderr)


def escape_controls(text: object) -> str:
    """For a table cell: a tab becomes \\t, a newline \\n, and so on."""
    return "".join(ascii(char)[1:-1] if char in CONTROL_CHARACTERS else char for char in str(text))


def expand_globs(patterns: Sequence[str]) -> list[str]:
    """Windows shells and notebooks leave wildcard expansion to the program."""
    paths = []
    for pattern in patterns:
        matches = [] if os.path.exists(pattern) else sorted(glob.glob(pattern.replace("[", "[[]")))
        paths += matches or [pattern]
    return paths


@contextmanager
def report_errors() -> Iterator[None]:
    """Turn a UserError into one line and a non-zero exit status. In a notebook it ends only the cell."""
    if notebook.is_running():
        yield
        return
    with redirect_stdout(SafeStream(sys.stdout)), redirect_stderr(SafeStream(sys.stderr)):
        try:
            yield
        except UserError as error:
            print_error(error)
            raise SystemExit(error.exit_status) from None
        except KeyboardInterrupt as interrupt:
            if interrupt.args:
                print(interrupt, file=sys.stderr)
            raise SystemExit(getattr(interrupt, "exit_status", EXIT_SIGINT)) from None


def wrap_command(main: Callable[..., T], namespace: dict[str, Any] | None = None) -> Callable[..., T]:
    """Decorate a `main`. Called without arguments, it reads sys.argv only if its file is the entry point."""
    module = namespace or main.__globals__
    is_entry_point = module["__name__"] == "__main__" and "__file__" in module

    def run_command(argv: Arguments = None, **keywords: Any) -> T:
        if argv is None:
            argv = sys.argv[1:] if is_entry_point else []
        with report_errors():
            if isinstance(argv, str):
                raise OptionError(f"give the options as a list, such as {argv.split()}")
            return main([str(argument) for argument in argv], **keywords)

    return run_command
