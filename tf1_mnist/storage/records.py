"""The schemas of a run's JSON files, and their migration. Does not import TensorFlow."""

import json
import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from tf1_mnist.errors import UserError
from tf1_mnist.storage import directory, files

FORMAT = 3
LENGTH_SETTINGS = ("steps", "epochs")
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
    variant: str
    edit: str | None = None  # the script's hash, unless it is a shipped one
    name: str | None = None
    seed: int
    settings: dict[str, Any]
    dataset: DatasetIdentity
    train_seconds: float = 0.0
    evaluations: list[Point] = []
    validation_curve: list[Point] = []
    curve: list[Point] = []


class Progress(RunRecord, kw_only=True):
    """The state that --resume needs, besides the checkpoint that it names."""

    data_dir: str | None
    script: str = ""  # the file name of the stored copy
    graphs: list[str] = []  # a hash for each training op
    built_with: str = ""  # the TensorFlow version and device, on which those hashes depend
    checkpoint: str = ""  # empty until the first save
    step: int = 0
    images_seen: int = 0
    read_settings: list[str] = []  # those that the script has read so far
    resumable: bool = True  # False if `run.steps` did not count all steps
    break_steps: list[int] = []  # where the script left a loop early
    since_last_point: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])  # loss, correct, images
    rounds: list[list[SliceResult]] = []  # the test slices that the script evaluated, call by call


class Result(RunRecord, kw_only=True):
    steps: int
    changed_settings: dict[str, Any]
    test_accuracy: float
    test_errors: int
    test_count: int
    validation_accuracy: float | None
    post: PostComparison | None
    slices: list[SliceResult]
    device: str
    tensorflow: str
    numpy: str
    python: str


class SeedSet(Struct):
    seed_count: int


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
            return msgspec.convert(_migrate(contents), record_type)
    except (OSError, ValueError, KeyError, TypeError, msgspec.ValidationError):
        raise UserError(
            f"{path} is damaged or unreadable; copy the run directory again, or train again"
        ) from None
    raise UserError(f"{path} has format {version}, from a later release; upgrade tf1-mnist")


def read_progress(run_dir: Path) -> Progress:
    if progress := read_record(run_dir, Progress):
        return progress
    raise UserError(f"{run_dir} holds no saved run; name a run directory that has a {directory.PROGRESS}")


def is_finished(progress: Progress, result: Result | None) -> bool:
    """Whether `result` describes the checkpoint, with no more steps requested."""
    if result is None:
        return False
    lengths = [name for name in LENGTH_SETTINGS if name in result.settings]
    return progress.step == result.steps and all(
        progress.settings.get(name) == result.settings[name] for name in lengths
    )


def _migrate(contents: dict[str, Any]) -> dict[str, Any]:
    """Bring either file to the current format. A field that is added with a default needs nothing here."""
    if contents["format"] < 2:
        if contents["experiment"] == "mlp":
            contents["settings"]["conv"] = "fast"
        contents["script"] = f"{contents['experiment']}_mnist.py"
        contents["images_seen"] = contents.get("step", 0) * contents["settings"]["batch_size"]
    if contents["format"] < 3:
        contents["test_count"] = contents["dataset"]["test"]
        contents["read_settings"] = list(contents["settings"])
    return contents
