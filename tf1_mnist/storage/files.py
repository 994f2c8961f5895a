"""Atomic, durable file writes."""

import errno
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from tf1_mnist.errors import UserError

T = TypeVar("T")
FILE_RETRY_TIMEOUT_SECONDS: float = 30


def write_atomically(path: Path, contents: bytes) -> None:
    temporary_path = path.with_name(f"{path.name}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.write_bytes(contents)
        sync_file(temporary_path)
        retry_until_timeout(lambda: temporary_path.replace(path), PermissionError)
        sync_directory(path.parent)
    except OSError as error:
        with suppress(OSError):
            temporary_path.unlink()
        raise create_write_error(path, error.strerror or str(error)) from None


def sync_file(path: Path) -> None:
    with retry_until_timeout(lambda: path.open("r+b"), PermissionError) as file:
        os.fsync(file.fileno())


def sync_directory(path: Path) -> None:
    """Make its entries survive a power cut. Windows and some network file systems cannot do this."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def retry_until_timeout(action: Callable[[], T], *retryable_errors: type[Exception]) -> T:
    """Windows cannot replace a file while a virus scanner, or `compare`, has it open."""
    deadline = time.monotonic() + FILE_RETRY_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(*retryable_errors):
            return action()
        time.sleep(0.05)
    return action()


def create_write_error(path: Path, cause: str) -> UserError:
    is_disk_full = any(os.strerror(number) in cause for number in (errno.ENOSPC, errno.EDQUOT))
    hint = "free some disk space" if is_disk_full else "fix the cause"
    return UserError(f"cannot write {path} ({cause}); {hint}, then continue from the last save with --resume")
