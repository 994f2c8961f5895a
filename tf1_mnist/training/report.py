"""What a run prints: its header and its closing block."""

import math
from pathlib import Path

from tf1_mnist import posts
from tf1_mnist.datasets.contents import HELD_OUT_NOTE
from tf1_mnist.runtime import gpu, machine
from tf1_mnist.storage.records import Result
from tf1_mnist.storage.signature import BATCH_SIZE
from tf1_mnist.training.config import RunConfig


def is_finite(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def format_accuracy(error_count: int, count: int) -> str:
    return f"accuracy {(count - error_count) / count:.4f}  ({error_count} errors in {count})"


def describe_device() -> str:
    return "GPU" if gpu.is_available() else f"CPU ({machine.describe_cpu()})"


def print_header(config: RunConfig, run_dir: Path) -> None:
    print(f"device: {describe_device()}")
    if hint := gpu.get_setup_hint():
        print(f"note: {hint}")
    print(f"data set: {config.progress.dataset}")
    if config.contents.is_test_held_out:
        print(HELD_OUT_NOTE)
    print(f"run directory: {run_dir}")
    if config.progress.checkpoint:
        print(f"resuming at step {config.progress.step}, with TensorFlow's variables; Python's start again")
    if config.is_script_changed:
        print(f"note: {config.script.file_name} has changed since it trained this run")


def print_closing_block(result: Result, *first_lines: str) -> None:
    reference = posts.get_reference(result.experiment, result.dataset.name, result.changed_settings)
    if reference.post and not result.post:  # the script did not evaluate the post's test subset
        reference = posts.Reference()
    scope = f" on test[0:{reference.image_count}]" if reference.image_count else ""
    scope += f" at step {reference.step}" if reference.step else ""

    def format_reported(accuracy: float | None) -> str:
        return f"   post {reference.post} reports {accuracy}" if accuracy else ""

    print("", *filter(None, first_lines), sep="\n")
    if result.test_errors is None:
        if result.test_loss is not None:
            print(f"test loss {result.test_loss:.6g}  (mean over batches of {BATCH_SIZE} images)")
        return
    if result.settings.get(posts.ROUNDS_SETTING) and result.slices:
        for part in result.slices:
            accuracy = format_accuracy(part.errors, part.stop - part.start)
            print(f"test[{part.start}:{part.stop}] {accuracy}{format_reported(part.post)}")
        image_count = sum(part.stop - part.start for part in result.slices)
        mean = 1 - sum(part.errors for part in result.slices) / image_count
        print(f"weighted mean {mean:.5f}{format_reported(reference.accuracy)}")
    if reference.seed_range:
        seed_count, low, high = reference.seed_range
        print(
            f"with {seed_count} seeds, the unmodified script gives {low:.4f} to {high:.4f}{scope}; "
            f"this run gives {result.post.ours if result.post else result.test_accuracy:.4f}"
        )
    line = f"test {format_accuracy(result.test_errors, result.test_count)}"
    print(line + format_reported(reference.accuracy) + scope + (" only" if reference.image_count else ""))
