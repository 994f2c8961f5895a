"""The schemas of a run's JSON files. Does not import TensorFlow."""

import json
import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from tf1_mnist import posts
from tf1_mnist.errors import UserError
from tf1_mnist.storage import directory, files, migration

FORMAT = 4
Point = dict[str, int | float]  # a step, and its metrics


class DatasetIdentity(Struct):
    name: str
    sha256: str
    train: int
    validation: int
    test: int

    def __str__(self) -> str:
        return f"{self.name} (sha256 {self.sha256[:12]})"


class SliceResult(Struct):
    start: int
    stop: int
    errors: int
    post: float | None = None


class PostComparison(Struct):
    number: int
    accuracy: float
    scored_on: str
    ours: float


class RunRecord(Struct, kw_only=True):
    """The fields of both progress.json and result.json."""

    experiment: str
    edit: str | None = None  # the hashes of the script versions that trained it, joined with "+"
    name: str | None = None
    seed: int
    settings: dict[str, Any]
    dataset: DatasetIdentity
    train_seconds: float = 0.0
    evaluations: list[Point] = []
    validation_curve: list[Point] = []
    curve: list[Point] = []


class LoopState(Struct, kw_only=True):
    """Where one outermost loop was at its last checkpoint."""

    first_step: int  # of the run
    length: int | None  # in iterations; None in formats 1 to 3, which have one checkpoint for all loops
    iteration: int = 0
    inner_steps: int = 0  # of the current iteration
    is_finished: bool = False
    checkpoint: str = ""
    step: int = 0
    images_seen: int = 0


class Progress(RunRecord, kw_only=True):
    """The state that --resume needs, besides the checkpoints that it names."""

    data_dir: str | None
    script: str = ""  # the file name of the stored copy
    checkpoint: str = ""  # the newest one; empty until the first save
    step: int = 0
    read_settings: list[str] = []  # those that the script has read so far
    is_stratified: bool = True  # whether the validation split may be reordered to cover every class
    loops: list[LoopState] = []


class Result(RunRecord, kw_only=True):
    steps: int
    changed_settings: dict[str, Any]
    test_accuracy: float | None  # None without `correct`
    test_errors: int | None
    test_count: int
    test_loss: float | None = None
    validation_accuracy: float | None
    post: PostComparison | None
    slices: list[SliceResult]
    confusion_matrix: list[list[int]] | None = None
    device: str
    tensorflow: str
    numpy: str
    python: str


class SeedSet(Struct):
    seed_count: int
    options: dict[str, Any] = {}  # for each of its runs


Record = TypeVar("Record", Progress, Result, SeedSet)
FILE_NAMES = {Progress: directory.PROGRESS, Result: directory.RESULT, SeedSet: directory.SEEDS}


def write_record(run_dir: Path, record: Progress | Result | SeedSet) -> None:
    """One key per line, with the long curves last, keeps the file readable."""
    contents = {"format": FORMAT} | msgspec.to_builtins(record)
    keys = sorted(contents, key=lambda key: key.endswith(("curve", "evaluations")))
    lines = [f"  {json.dumps(key)}: {json.dumps(contents[key], allow_nan=False)}" for key in keys]
    files.write_atomically(run_dir / FILE_NAMES[type(record)], ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def read_record(run_dir: Path, record_type: type[Record]) -> Record | None:
    """None if the file does not exist."""
    path = run_dir / FILE_NAMES[record_type]
    if not os.path.exists(path):
        return None
    try:
        contents = json.loads(path.read_bytes())
        if (version := contents["format"]) <= FORMAT:
            return msgspec.convert(migration.migrate_record(contents), record_type)
    except (OSError, ValueError, KeyError, TypeError, msgspec.ValidationError):
        raise UserError(
            f"{path} is corrupt or unreadable; copy the run directory again, or train again"
        ) from None
    raise UserError(f"{path} has format {version}, from a later release; upgrade tf1-mnist")


def read_progress(run_dir: Path) -> Progress:
    if progress := read_record(run_dir, Progress):
        return progress
    raise UserError(f"{run_dir} contains no saved run; name a run directory that has a {directory.PROGRESS}")


def is_finished(progress: Progress, result: Result | None) -> bool:
    """Whether `result` describes the checkpoint, with no more steps requested."""
    if result is None:
        return False
    lengths = [name for name in posts.LENGTH_SETTINGS if name in result.settings]
    return progress.step == result.steps and all(
        progress.settings.get(name) == result.settings[name] for name in lengths
    )
