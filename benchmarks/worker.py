"""One implementation in the benchmark: `python -m benchmarks.worker IMPLEMENTATION WORKLOAD [SCRIPT ...]`."""

import importlib
import runpy
import sys
import tempfile
from contextlib import suppress

from benchmarks.trials import TrialTimer
from benchmarks.workloads import WORKLOADS, Workload
from tf1_mnist.datasets import dataset, discovery

MIN_PEER_ACCURACY = 0.3


def run_script(workload: Workload, timer: TrialTimer, script: str, *options: str) -> None:
    """The real script. Its time is that of `train_seconds`, which excludes the curves."""
    from tf1_mnist.training.config import Instrumentation

    instrumentation = Instrumentation(timer.read_clock, lambda _: timer.count_steps(), has_curves=False)
    length_option = "--epochs" if workload.model == "mlp" else "--steps"
    with tempfile.TemporaryDirectory() as run_dir, suppress(EOFError):
        argv = [*options, length_option, 1_000_000, "--batch-size", workload.batch_size, "--run-dir", run_dir]
        runpy.run_path(script)["main"](argv, instrumentation=instrumentation)


def run_peer(name: str, workload: Workload, timer: TrialTimer) -> None:
    # A CNN peer is evaluated only to show that it learned, and a few images are enough for that.
    validation_size = 400 if workload.width else dataset.VALIDATION_SIZE
    mnist = dataset.split_contents(discovery.load_bundled(), validation_size, seed=0)
    if name == "as_tf1":
        importlib.import_module("tf1_mnist.as_tf1").enable()
    module = importlib.import_module(f"benchmarks.peer_{'posts' if name == 'as_tf1' else name}")
    train, evaluate = module.build_model(workload, mnist, timer)
    with suppress(EOFError):
        train()
    if (accuracy := evaluate()) < MIN_PEER_ACCURACY and workload.batch_size > 1:
        raise SystemExit(f"{name} did not learn: validation accuracy {accuracy}")


def main(implementation: str, workload_name: str, *script_command: str) -> None:
    workload = WORKLOADS[workload_name]
    timer = TrialTimer(workload.steps_per_trial)
    if implementation == "ours":
        run_script(workload, timer, *script_command)
    else:
        run_peer(implementation, workload, timer)


if __name__ == "__main__":
    main(*sys.argv[1:])
