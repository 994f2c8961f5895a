"""Time several trainings in short interleaved trials, so that drift affects all of them equally."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean, median
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
WARMUP_TRIAL_COUNT = 2  # not timed: they include each worker's tracing and graph optimization
BLOCK_COUNT = 5
Command = tuple[Sequence[str], Mapping[str, str]]  # Python's arguments, and environment variables


class TrialTimer:
    """The worker's side. It trains until EOFError, and calls `count_steps` after its steps."""

    def __init__(self, steps_per_trial: int) -> None:
        self._steps_per_trial, self._step_count = steps_per_trial, 0
        self._paused_seconds, self._start_time = 0.0, time.perf_counter()
        self._coordinator = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    def read_clock(self) -> float:
        """Paused during the other workers' trials."""
        return time.perf_counter() - self._paused_seconds

    def count_steps(self, count: int = 1) -> None:
        self._step_count += count
        if self._step_count >= self._steps_per_trial:
            now = self.read_clock()
            print((now - self._start_time) / self._step_count, file=self._coordinator)
            if not sys.stdin.readline():
                raise EOFError  # no more trials
            self._paused_seconds, self._start_time, self._step_count = time.perf_counter() - now, now, 0


def run_trials(commands: Mapping[str, Command], trials_per_block: int) -> dict[str, list[float]]:
    """Each worker's mean seconds per step, in each of the blocks."""
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(
                subprocess.Popen(
                    [sys.executable, *arguments],
                    cwd=ROOT,
                    env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", **variables},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    text=True,
                    bufsize=1,
                )
            )
            for name, (arguments, variables) in commands.items()
        }

        def run_trial(name: str, is_paused: bool = True) -> float:
            process: Any = processes[name]
            if is_paused:
                time.sleep(0.02)  # lets the last worker's threads stop spinning
                process.stdin.write("\n")
            if not (line := process.stdout.readline()):
                raise SystemExit(f"{name} failed:\n{process.stderr.read()}")
            return float(line)

        for index in range(WARMUP_TRIAL_COUNT):
            for name in commands:
                run_trial(name, is_paused=index > 0)
        rounds = [{name: run_trial(name) for name in commands} for _ in range(BLOCK_COUNT * trials_per_block)]
        for name, process in processes.items():  # a peer now checks that it has learned
            errors = process.communicate()[1]
            if process.returncode:
                raise SystemExit(f"{name} failed:\n{errors}")
    blocks = [rounds[start : start + trials_per_block] for start in range(0, len(rounds), trials_per_block)]
    return {name: [fmean(times[name] for times in block) for block in blocks] for name in commands}


def format_ratio(theirs: Sequence[float], ours: Sequence[float]) -> str:
    """The median over the blocks, and the range. It has two decimals only if the range is that narrow."""
    ratios = sorted(their / our for their, our in zip(theirs, ours, strict=True))
    digits = 2 if ratios[-1] - ratios[0] < 0.1 else 1
    return f"{median(ratios):.{digits}f} ({ratios[0]:.{digits}f} to {ratios[-1]:.{digits}f})"
