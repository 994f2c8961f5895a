"""Run directories: their contents, creating and locking one, and finding them."""

import errno
import itertools
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from tf1_mnist.errors import UserError

RUNS = Path("runs")
RESULT = "result.json"
PROGRESS = "progress.json"
SEEDS = "seeds.json"  # in the parent directory of the runs of --seeds
CHECKPOINTS = "checkpoints"
TENSORBOARD = "tensorboard"
LOCK = ".lock"
RUN_MARKERS = (RESULT, PROGRESS, CHECKPOINTS, TENSORBOARD)


@contextmanager
def lock_run_directory(requested: Path | None, label: str, resume: bool) -> Iterator[Path]:
    """Create the directory if necessary, and lock it. Without `requested`, it is named after `label`."""
    run_dir = requested or RUNS
    try:
        run_dir.mkdir(parents=True, exist_ok=True)
        run_dir = requested or _create_unique_directory(label)
        if not os.access(run_dir, os.W_OK):
            raise PermissionError(errno.EACCES, "Permission denied")
        lock = filelock.FileLock(run_dir.absolute() / LOCK, timeout=0)
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"{run_dir} is in use; stop that run, or choose another --run-dir") from None
    except OSError as error:
        raise UserError(f"cannot write in {run_dir} ({error.strerror}); choose another --run-dir") from None
    absolute_path = run_dir.absolute()  # the script may change the working directory
    try:
        if not resume and _contains_run(run_dir):
            raise UserError(f"{run_dir} already contains a run; add --resume, or choose another --run-dir")
        yield run_dir
    finally:
        lock.release()
        if not requested and not _contains_run(absolute_path):  # the script failed before it trained
            with suppress(OSError):
                (absolute_path / LOCK).unlink(missing_ok=True)
                absolute_path.rmdir()


def find_run_directories(roots: Sequence[Path]) -> Iterator[Path]:
    """The runs at or below `roots`. Each is yielded once, however many symlinks lead to it."""
    visited = set()
    for root in roots:
        for path, subdirectories, file_names in os.walk(root, followlinks=True):
            if (real_path := os.path.realpath(path)) in visited:
                subdirectories.clear()
                continue
            visited.add(real_path)
            if not set(RUN_MARKERS).isdisjoint(file_names + subdirectories):
                yield Path(path)
            subdirectories[:] = sorted(
                name for name in subdirectories if name not in RUN_MARKERS and not name.startswith(".")
            )


def _contains_run(directory: Path) -> bool:
    return any((directory / name).exists() for name in (*RUN_MARKERS, SEEDS))


def _create_unique_directory(label: str) -> Path:
    name = re.sub(r'[\s<>:"/\\|?*\x00-\x1f]', "_", label) + time.strftime("-%Y%m%d-%H%M%S")
    for attempt in itertools.count(1):
        directory = RUNS / (name if attempt == 1 else f"{name}-{attempt}")
        with suppress(FileExistsError):
            directory.mkdir()
            break
    return directory
