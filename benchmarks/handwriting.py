"""How many rendered test digits `tf1_mnist.predict` reads correctly with a given run, form by form."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import renderings
from tf1_mnist.datasets import discovery
from tf1_mnist.terminal import console

# Rows and columns, and the gaps as fractions of the height.
NUMBERS = {"two rows of three": ((2, 3), (0.15, 0.6)), "two that overlap": ((1, 2), (-0.25, -0.1))}


@console.wrap_command
def main(argv: list[str]) -> None:
    parser = console.Parser(description=__doc__)
    parser.add_argument("run_dir", metavar="RUN_DIR")
    parser.add_argument("--digits", type=int, default=300, help="from the start of the set (default: 300)")
    parser.add_argument("--validation", action="store_true", help="for tuning: do not use the test digits")
    args = parser.parse_args(argv)
    data = discovery.load_bundled()
    images, labels = data[:2] if args.validation else data[2:4]

    def evaluate(name: str, paths: list[Path], labels: list[str]) -> None:
        command = [sys.executable, "-m", "tf1_mnist.predict", args.run_dir, *map(str, paths)]
        lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        answers = dict(line.split("\t")[:2] for line in lines)
        correct = sum(answers.get(str(path)) == label for path, label in zip(paths, labels, strict=True))
        print(
            f"| {name} | {len(paths)} | {correct} | {len(paths) - len(answers)} | {len(answers) - correct} |"
        )

    print("| form | images | correct | rejected | wrong |\n| --- | --- | --- | --- | --- |")
    images, labels = images[: args.digits], labels[: args.digits].astype(str)
    with tempfile.TemporaryDirectory() as directory:
        for form in renderings.FORMS:
            evaluate(form, renderings.write_images(form, images, Path(directory)), list(labels))
        for name, (shape, gap) in NUMBERS.items():
            rng = np.random.default_rng(0)
            numbers = rng.integers(len(images), size=(len(images) // 3, *shape))
            paths = [Path(directory, f"{count}.jpg") for count in range(len(numbers))]
            for number, path in zip(numbers, paths, strict=True):
                renderings.render_number(images[number], rng, gap).save(path)
            evaluate(name, paths, [" ".join(map("".join, labels[number])) for number in numbers])


if __name__ == "__main__":
    main()
