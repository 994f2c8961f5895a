"""What a script imports: `@experiment` gives its `main` a command line, a fresh graph and a `Run`."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from tf1_mnist.errors import OptionError, UserError
from tf1_mnist.import_tf import tf
from tf1_mnist.runtime import gpu
from tf1_mnist.storage import directory, records
from tf1_mnist.storage.saver import Saver
from tf1_mnist.terminal import console, signals
from tf1_mnist.training import comparison, options, report, table
from tf1_mnist.training.config import Experiment, Instrumentation, get_options, resolve_config
from tf1_mnist.training.finished import FinishedRun
from tf1_mnist.training.plots import plot_images_labels_prediction
from tf1_mnist.training.provenance import Script
from tf1_mnist.training.run import Run

__all__ = ["Run", "Saver", "experiment", "plot_images_labels_prediction", "stable_log"]

Main = Callable[[Run], None]


def stable_log(y: tf.Tensor) -> tf.Tensor:
    """`tf.log(y)`. For a softmax it is computed from the logits, so that it never gives -inf."""
    if y.op.type == "Softmax":
        return tf.nn.log_softmax(y.op.inputs[0])
    return tf.log(y)


def experiment(
    variants: Mapping[str, options.Settings], *, extendable: bool = True
) -> Callable[[Main], Callable]:
    """Each setting in `variants` becomes an option, and the first variant is the default.

    `extendable` lets --resume change the number of steps or epochs.
    """

    def decorate(main: Main) -> Callable:
        imported_script = Script.from_function(main)

        def run_command(
            argv: list[str], instrumentation: Instrumentation | None = None
        ) -> FinishedRun | list[FinishedRun | None] | None:
            defaults = {variant: options.to_json_settings(settings) for variant, settings in variants.items()}
            script = replace(imported_script, defaults=defaults)
            given = options.parse_options(
                argv, script.file_name, [script.source, *script.modules.values()], variants
            )
            resume = given.pop("resume", False)
            if resume and "run_dir" not in given:
                raise UserError("--resume needs --run-dir, the directory of the run to continue")
            seed_count = (
                None if any("seeds" in table for table in defaults.values()) else given.pop("seeds", None)
            )
            if resume and (seed_set := records.read_record(given["run_dir"], records.SeedSet)):
                seed_count = seed_count or seed_set.seed_count
            elif resume and seed_count:
                raise UserError(f"{given['run_dir']} was not started with --seeds; leave that option out")
            definition = Experiment(script, variants, extendable, instrumentation or Instrumentation())
            if seed_count:
                return _run_seeds(main, definition, given, resume, seed_count)
            return _run_once(main, definition, given, resume)

        return console.command(run_command, main.__globals__)

    return decorate


def _run_seeds(
    main: Main, experiment: Experiment, given: dict[str, Any], resume: bool, seed_count: int
) -> list[FinishedRun | None]:
    if "seed" in given:
        raise OptionError("--seeds trains seeds 0 to N-1; leave out --seed")
    if not resume:
        resolve_config(given, experiment, None)  # so that an invalid option creates no directory
    with directory.lock_run_directory(given.get("run_dir"), _get_label(experiment, given), resume) as parent:
        records.write_record(parent, records.SeedSet(seed_count))
        runs, parent = [], Path(os.path.abspath(parent))
        for seed in range(seed_count):
            run_dir = parent / f"seed-{seed}"
            is_started = (run_dir / directory.PROGRESS).exists()
            inherited = (
                get_options(records.read_progress(parent / "seed-0")) if seed and not is_started else {}
            )
            seed_options = inherited | given | {"seed": seed, "run_dir": run_dir}
            runs.append(_run_once(main, experiment, seed_options, resume and is_started, parent))
            print()
    print(table.format_table(comparison.group_runs(comparison.load_runs([parent]))))
    return runs


def _run_once(
    main: Main, experiment: Experiment, given: dict[str, Any], resume: bool, resume_dir: Path | None = None
) -> FinishedRun | None:
    with ExitStack() as resources:
        run_dir = given.get("run_dir")
        if resume and run_dir:
            records.read_progress(run_dir)  # so that a mistyped name creates no directory
            resources.enter_context(directory.lock_run_directory(run_dir, "", resume))
            config = resolve_config(given, experiment, records.read_progress(run_dir))
        else:
            config = resolve_config(given, experiment, None)
            run_dir = resources.enter_context(
                directory.lock_run_directory(run_dir, _get_label(experiment, given), resume)
            )
        report.print_header(config.progress, run_dir)
        run_dir = Path(os.path.abspath(run_dir))

        result = records.read_record(run_dir, records.Result)
        if result and records.is_finished(config.progress, result):
            if (result.edit, result.name) == (experiment.script.edit, config.progress.name):
                report.print_closing_block(result)
                return FinishedRun(**asdict(result), folder=run_dir)
        if not config.progress.resumable:
            raise UserError(
                f"{run_dir} cannot be resumed, because run.steps did not count its steps; start a new run"
            )

        resources.enter_context(gpu.use_deterministic_float32())
        resources.enter_context(tf.Graph().as_default())
        tf.set_random_seed(config.progress.seed)
        run = Run(config, run_dir, resources)
        try:
            main(run)
        except KeyboardInterrupt:
            saved = records.read_record(run_dir, records.Progress)
            if not saved or not saved.resumable:
                raise
            command = signals.format_command(
                main.__globals__, ["--resume", "--run-dir", str(resume_dir or run_dir)]
            )
            message = f"stopped and saved at step {saved.step}; continue with:\n{command}"
            raise signals.RunInterrupted(
                message, run.stop_request.exit_status or console.EXIT_SIGINT
            ) from None
        except tf.errors.ResourceExhaustedError as error:
            if "OOM" not in error.message:
                raise
            raise UserError("TensorFlow ran out of memory; start again with a smaller --batch-size") from None
        return FinishedRun(**asdict(run.result), folder=run_dir) if run.result else None


def _get_label(experiment: Experiment, given: dict[str, Any]) -> str:
    return "-".join(filter(None, [experiment.script.experiment, given.get("name")]))
