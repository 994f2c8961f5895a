"""Read your own handwritten digits with a trained run. Prints path, digits and confidence."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from tf1_mnist.errors import UserError
from tf1_mnist.handwriting import decoding, preprocessing
from tf1_mnist.storage import directory, records
from tf1_mnist.terminal import console


@console.wrap_command
def main(argv: list[str]) -> None:
    parser = console.Parser(prog="python -m tf1_mnist.predict", description=__doc__)
    parser.add_argument(
        "run_dir", type=Path, metavar="RUN_DIR", help="the directory of a run of any experiment"
    )
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="an image, or a directory of images")
    parser.add_argument("--save-inputs", type=Path, metavar="DIR", help="save the network's 28x28 inputs")
    args = parser.parse_intermixed_args(argv)
    records.read_progress(args.run_dir)  # fails before any image is decoded
    error_count = 0

    @contextmanager
    def continue_on_error() -> Iterator[None]:
        nonlocal error_count
        try:
            yield
        except UserError as error:
            console.print_error(console.escape_controls(error))
            error_count += 1

    paths = []
    for name in console.expand_globs(args.images):
        with continue_on_error():
            paths += decoding.list_images(Path(name)) if os.path.isdir(name) else [name]
    with _extract_in_background(paths) as extractions:
        from tf1_mnist.storage import checkpoints  # TensorFlow loads while the images are processed

        with checkpoints.load_run(args.run_dir) as (sess, progress):
            signature = checkpoints.load_signature(args.run_dir)
            _warn_if_unfinished(args.run_dir, progress)
            for path, digits in zip(paths, extractions, strict=True):
                with continue_on_error():
                    if isinstance(digits, UserError):
                        raise digits
                    probabilities = signature.predict_probabilities(sess, digits.images / np.float32(255))
                    text = preprocessing.format_prediction(path, digits, probabilities)
                    print(f"{console.escape_controls(path)}\t{text}\t{probabilities.max(axis=1).min():.4f}")
                    for image in digits.images if args.save_inputs else ():
                        _save_input(image, args.save_inputs, Path(path).stem)
    if error_count:
        raise SystemExit(1)


@contextmanager
def _extract_in_background(paths: list[str]) -> Iterator[Iterator[preprocessing.Digits | UserError]]:
    """NumPy, SciPy and Pillow release the GIL, so threads use all cores."""

    def extract_digits(path: decoding.ImagePath) -> preprocessing.Digits | UserError:
        try:
            return preprocessing.extract_digits(path)
        except UserError as error:
            return error

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        yield pool.map(extract_digits, map(decoding.ImagePath, paths))
    finally:
        pool.shutdown(cancel_futures=True)


def _warn_if_unfinished(run_dir: Path, progress: records.Progress) -> None:
    result = records.read_record(run_dir, records.Result)
    if not result:
        print(f"warning: {run_dir} is unfinished; using its step {progress.step}", file=sys.stderr)
    elif not records.is_finished(progress, result):
        print(
            f"warning: {run_dir} has an unfinished extension; using its step {progress.step}, "
            f"while {directory.RESULT} is for step {result.steps}",
            file=sys.stderr,
        )


def _save_input(image: np.ndarray, output_directory: Path, stem: str) -> None:
    """Never overwrites: a file may hold several digits, and two files may share a name."""
    path, copy_number = output_directory / f"{stem}-28x28.png", 1
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        while path.exists():
            copy_number += 1
            path = output_directory / f"{stem}-28x28-{copy_number}.png"
        Image.fromarray(image).save(path)
    except OSError as error:
        raise UserError(f"cannot write {path} ({error.strerror}); choose another --save-inputs") from None


if __name__ == "__main__":
    main()
