"""Execute a script's `main` once, in a locked run directory and a fresh graph."""

import os
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import asdict

from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import TF_KERAS_HINT, tf
from tf1_mnist.runtime import gpu
from tf1_mnist.storage import directory, records
from tf1_mnist.terminal import signals
from tf1_mnist.training import report
from tf1_mnist.training.config import Experiment, resolve_config
from tf1_mnist.training.finished import FinishedRun
from tf1_mnist.training.options import Settings, format_option
from tf1_mnist.training.run import Run


def run_once(experiment: Experiment, cli_options: Settings, resume: bool) -> FinishedRun | None:
    with ExitStack() as resources:
        run_dir = cli_options.get("run_dir")
        if resume and run_dir:
            records.read_progress(run_dir)  # so that a mistyped name creates no directory
            resources.enter_context(directory.lock_run_directory(run_dir, "", resume))
            config = resolve_config(cli_options, experiment, records.read_progress(run_dir))
        else:
            config = resolve_config(cli_options, experiment, None)
            label = experiment.get_label(cli_options)
            run_dir = resources.enter_context(directory.lock_run_directory(run_dir, label, resume))
        report.print_header(config, run_dir)
        run_dir, progress = Path(os.path.abspath(run_dir)), config.progress

        result = records.read_record(run_dir, records.Result)
        if result and records.is_finished(progress, result) and not config.is_script_changed:
            if result.name != progress.name:
                raise UserError(f"{run_dir} is finished, so its name cannot change; omit --name")
            report.print_closing_block(result)
            return FinishedRun(**asdict(result), folder=run_dir)
        if progress.checkpoint and not progress.loops:
            raise UserError(
                f"{run_dir} cannot be resumed: it trained outside run.steps, or an earlier release "
                "stopped it after its first round; start a new run"
            )

        resources.enter_context(gpu.use_deterministic_float32())
        resources.enter_context(tf.Graph().as_default())
        tf.set_random_seed(progress.seed)
        run = Run(config, run_dir, resources)
        try:
            experiment.main(run)
        except KeyboardInterrupt:
            saved = records.read_record(run_dir, records.Progress)
            if not saved:
                raise
            unsaved = [item for item in cli_options.items() if saved.settings.get(*item) != item[1]]
            options = [word for item in unsaved for word in format_option(*item).split()]
            raise signals.RunInterrupted(
                f"stopped and saved at step {saved.step}",
                signals.format_resume_command(experiment.main.__globals__, run_dir, options),
                run.stop_request.exit_status,
            ) from None
        except tf.errors.ResourceExhaustedError as error:
            if "OOM" not in error.message:
                raise
            raise UserError("TensorFlow ran out of memory; start again with a smaller batch size") from None
        except tf.errors.UnimplementedError as error:
            if "determinis" not in error.message.lower():
                raise
            raise UserError("an op has no deterministic GPU kernel; set TF_DETERMINISTIC_OPS=0") from None
        except AttributeError as error:
            if "with Keras 3" not in str(error):
                raise
            raise UserError(f"tf.layers and RNN cells need tf-keras; {TF_KERAS_HINT}") from None
        return FinishedRun(**asdict(run.result), folder=run_dir) if run.result else None
