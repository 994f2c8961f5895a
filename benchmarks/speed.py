"""Time our scripts beside the posts' code, Keras and PyTorch. Run it on an idle Linux or macOS machine."""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from statistics import median

from benchmarks import renderings, trials
from benchmarks.workloads import WORKLOADS
from tf1_mnist.datasets import discovery
from tf1_mnist.runtime import machine
from tf1_mnist.storage import records
from tf1_mnist.terminal import console

OURS, DIRECT, AS_TF1, POSTS = "ours", "`--conv direct`", "`as_tf1`", "posts' code"
PEERS = (POSTS, "Keras", "PyTorch")
IMAGE_COUNT = 1000
ONE_THREAD = {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1", "OMP_NUM_THREADS": "1"}
# Without it, glibc gives PyTorch's buffers back to the system after every step.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": "2000000000", "MALLOC_MMAP_THRESHOLD_": "2000000000"}


def get_commands(name: str) -> dict[str, trials.Command]:
    """A peer with two settings runs twice, and the faster one counts."""
    workload = WORKLOADS[name]

    def create_command(implementation: str, *arguments: str, **variables: str) -> trials.Command:
        return ["-m", "benchmarks.worker", implementation, name, *arguments], variables

    commands = {OURS: create_command("ours", *workload.script.split()), POSTS: create_command("posts")}
    commands["PyTorch"] = create_command("torch", **KEEP_MEMORY)
    if workload.width:
        commands["Keras"] = create_command("keras", TF_ENABLE_ONEDNN_OPTS="1")
    else:
        commands["Keras"], commands["Keras, one thread"] = (
            create_command("keras"),
            create_command("keras", **ONE_THREAD),
        )
        commands["PyTorch, one thread"] = create_command("torch", **ONE_THREAD, **KEEP_MEMORY)
    commands[AS_TF1] = create_command("as_tf1")
    if name in ("relu", "wide", "mlp"):
        commands[DIRECT] = create_command("ours", *workload.script.split(), "--conv", "direct")
    return commands


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def format_number(value: float) -> str:
    """To two digits, since this kind of machine drifts by more than a percent."""
    value = float(f"{value:.2g}")
    return f"{value:.{max(0, 1 - math.floor(math.log10(value)))}f}"


def time_steps(names: Sequence[str], trials_per_block: int) -> None:
    columns = [OURS, DIRECT, AS_TF1, *PEERS]
    print_row("ms per step", *columns, "posts' / ours", "fastest peer / ours", "`as_tf1` / ours")
    print_row(*["---"] * (len(columns) + 4))
    for name in names:
        blocks = trials.run_trials(get_commands(name), trials_per_block)
        for peer in PEERS:
            blocks[peer] = min((times for key, times in blocks.items() if key.startswith(peer)), key=median)
        fastest = min((blocks[peer] for peer in PEERS), key=median)
        times = [format_number(1000 * median(blocks[key])) if key in blocks else "-" for key in columns]
        others = (blocks[POSTS], fastest, blocks.get(AS_TF1))
        print_row(
            name, *times, *(trials.format_ratio(other, blocks[OURS]) if other else "-" for other in others)
        )


def time_command(arguments: Sequence[object]) -> tuple[float, float]:
    """Seconds, and the peak memory in GB."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, cwd=trials.ROOT, stdout=subprocess.PIPE) as process:
        lines = list(process.stdout or ())
        _, status, usage = os.wait4(process.pid, 0)
    if status and len(lines) < 0.95 * IMAGE_COUNT:  # `predict` may reject a few
        raise SystemExit(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def time_commands(repeats: int) -> None:
    samples = defaultdict(list)
    scripts = [
        "softmax_mnist.py",
        "softmax_mnist.py --seeds 10",
        "softmax_adam_mnist.py",
        "mlp_mnist.py",
    ]
    scripts += ["cnn_mnist.py --steps 1", "cnn_wide_mnist.py --steps 1", "cnn_tuned_mnist.py"]
    with tempfile.TemporaryDirectory() as temporary:
        (images := Path(temporary, "images")).mkdir()
        paths = renderings.write_images(
            "paint.png", discovery.load_bundled().train_images[:IMAGE_COUNT], images
        )
        for repeat in range(repeats):
            samples["`import tf1_mnist.import_tf`"].append(
                (*time_command(["-c", "import tf1_mnist.import_tf"]), 0.0)
            )
            for index, script in enumerate(scripts):
                run_dir = Path(temporary, f"{repeat}-{index}")
                whole = time_command([*script.split(), "--run-dir", run_dir])
                result = records.read_record(run_dir, records.Result)
                samples[f"`{script}`"].append((*whole, result.train_seconds if result else 0.0))
            for name, argument in (("1 image", paths[0]), (f"{IMAGE_COUNT:,} images of 400x300", images)):
                samples[f"`predict`, {name}"].append(
                    (*time_command(["-m", "tf1_mnist.predict", run_dir, argument]), 0.0)
                )
    print("\n| command | seconds | range | of which training | peak GB |\n| --- | --- | --- | --- | --- |")
    for name, rows in samples.items():
        seconds, peaks, training = zip(*rows, strict=True)
        spread = f"{format_number(min(seconds))} to {format_number(max(seconds))}"
        print_row(
            name,
            format_number(median(seconds)),
            spread,
            format_number(median(training)) if training[0] else "-",
            format_number(median(peaks)),
        )


@console.wrap_command
def main(argv: list[str]) -> None:
    parser = console.Parser(description=__doc__)
    choices = [*WORKLOADS, "commands"]
    parser.add_argument("--only", nargs="+", choices=choices, default=choices)
    parser.add_argument(
        "--repeats", type=int, default=3, help="trials in each block, and runs of each command"
    )
    args = parser.parse_args(argv)
    versions = ", ".join(f"{package} {version(package)}" for package in ("tensorflow", "keras", "torch"))
    print(f"{machine.describe_cpu()}; Python {python_version()}, {versions}\n")
    time_steps([name for name in args.only if name in WORKLOADS], args.repeats)
    if "commands" in args.only:
        time_commands(args.repeats)


if __name__ == "__main__":
    main()
