"""Train every run behind docs/results.md, then rebuild that page's table.

It can be stopped at any time: the next call skips the finished runs and resumes the unfinished one.
"""

import re
import signal
import subprocess
import sys
from pathlib import Path

from tf1_mnist.comparison import charts, groups, table
from tf1_mnist.storage import directory, files
from tf1_mnist.terminal import console

ROOT = Path(__file__).resolve().parent.parent
RUN_DIRECTORIES = ROOT / "runs" / "results"
STORED_RESULTS = ROOT / "docs" / "results"  # only each run's result.json
PAGE = ROOT / "docs" / "results.md"
CURVES = ROOT / "docs" / "curves.png"

# name: (command, seed count)
EXPERIMENTS = {
    "softmax-sgd": ("softmax_mnist.py", 10),
    "softmax-adam": ("softmax_adam_mnist.py", 10),
    "mlp": ("mlp_mnist.py", 5),
    "mlp-scaled": ("mlp_mnist.py --init scaled", 5),
    "cnn-tuned": ("cnn_tuned_mnist.py", 5),
    "cnn-logits": ("cnn_logits_mnist.py", 3),
    "cnn-elu": ("cnn_elu_mnist.py", 3),
    "cnn-relu": ("cnn_mnist.py", 3),
    "cnn-wide": ("cnn_wide_mnist.py", 3),
    "cnn-relu-rounds": ("cnn_mnist.py --rounds", 1),
    "cnn-wide-rounds": ("cnn_wide_mnist.py --rounds", 1),
}
PLOTTED = ("softmax-adam", "mlp", "cnn-relu", "cnn-tuned")


def train_run(name: str, command: str, seed: int) -> None:
    run_dir, stored_path = (
        RUN_DIRECTORIES / f"{name}-{seed}",
        STORED_RESULTS / f"{name}-{seed}" / directory.RESULT,
    )
    if stored_path.exists():
        return
    print(f"{command} --seed {seed}")
    arguments = [*command.split(), "--seed", str(seed), "--run-dir", str(run_dir)]
    if (run_dir / directory.PROGRESS).exists():
        arguments.append("--resume")
    with subprocess.Popen([sys.executable, *arguments], cwd=ROOT, stdout=subprocess.DEVNULL) as script:
        for number in (signal.SIGINT, signal.SIGTERM):  # let the script save, and wait for it
            signal.signal(number, lambda *_: script.terminate())
    if script.returncode:
        raise SystemExit(script.returncode)
    files.write_atomically(stored_path, (run_dir / directory.RESULT).read_bytes())


def load_groups(*directories: Path) -> list[groups.Group]:
    return groups.group_runs(groups.load_runs(directories))


def format_results_table() -> str:
    """Without the time column: benchmarks/speed.py measures time, on an idle machine."""
    return table.format_table(load_groups(STORED_RESULTS), markdown=True, hidden=("data set", "seconds"))


@console.wrap_command
def main(argv: list[str]) -> None:
    console.Parser(description=__doc__).parse_args(argv)
    for name, (command, seed_count) in EXPERIMENTS.items():
        for seed in range(seed_count):
            train_run(name, command, seed)
    page, markdown = PAGE.read_text(encoding="utf-8"), format_results_table()
    PAGE.write_text(
        re.sub(r"^\| experiment .*\n(\|.*\n)*", f"{markdown}\n", page, count=1, flags=re.M), "utf-8"
    )
    charts.plot_curves(load_groups(*(STORED_RESULTS / f"{name}-0" for name in PLOTTED)), CURVES)
    print(markdown)


if __name__ == "__main__":
    main()
