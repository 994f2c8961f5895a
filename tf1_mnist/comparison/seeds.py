"""Train the runs of --seeds, and print their row."""

import os
from pathlib import Path

from tf1_mnist.comparison import groups, table
from tf1_mnist.errors import OptionError
from tf1_mnist.storage import directory, records
from tf1_mnist.terminal import signals
from tf1_mnist.training import launch
from tf1_mnist.training.config import Experiment, get_options, resolve_config
from tf1_mnist.training.finished import FinishedRun
from tf1_mnist.training.options import Settings


def run_seeds(
    experiment: Experiment, cli_options: Settings, seed_count: int | None, saved: records.SeedSet | None
) -> list[FinishedRun | None]:
    """`saved` is the set that --resume continues."""
    if "seed" in cli_options:
        raise OptionError("--seeds trains seeds 0 to N-1; omit --seed")
    parent, first = cli_options.get("run_dir"), None
    if saved and parent:
        first = records.read_record(parent / "seed-0", records.Progress)
        cli_options = {**(get_options(first) if first else {}), **saved.options, **cli_options}
    options = get_options(resolve_config(cli_options, experiment, first).progress)  # before any write
    seed_set = records.SeedSet(seed_count or (saved.seed_count if saved else 0), options)
    with directory.lock_run_directory(parent, experiment.get_label(options), bool(saved)) as parent:
        runs, parent = [], Path(os.path.abspath(parent))
        records.write_record(parent, seed_set)
        try:
            for seed in range(seed_set.seed_count):
                run_dir = parent / f"seed-{seed}"
                resume = (run_dir / directory.PROGRESS).exists()
                runs.append(launch.run_once(experiment, options | {"seed": seed, "run_dir": run_dir}, resume))
                print()
        except KeyboardInterrupt as interrupt:
            raise signals.RunInterrupted(
                getattr(interrupt, "summary", "stopped"),
                signals.format_resume_command(experiment.main.__globals__, parent),
                getattr(interrupt, "exit_status", 0),
            ) from None
    print(table.format_table(groups.group_runs(groups.load_runs([parent]))))
    return runs
