"""What a script imports: `@experiment` gives its `main` a command line, a fresh graph and a `Run`."""

import threading
from collections.abc import Callable
from typing import Any

from tf1_mnist.datasets import discovery

# Decompression releases the GIL, so it runs on another core while TensorFlow is imported.
threading.Thread(target=discovery.load_bundled, daemon=True).start()

# ruff: noqa: E402
from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import tf
from tf1_mnist.plotting.plots import plot_images_labels_prediction
from tf1_mnist.storage import records
from tf1_mnist.storage.saver import Saver
from tf1_mnist.terminal import console
from tf1_mnist.training import launch, options
from tf1_mnist.training.config import Experiment, Instrumentation
from tf1_mnist.training.options import Choice
from tf1_mnist.training.provenance import Script
from tf1_mnist.training.run import Run

__all__ = ["Choice", "Run", "Saver", "experiment", "plot_images_labels_prediction", "stable_log"]


def stable_log(y: tf.Tensor) -> tf.Tensor:
    """`tf.log(y)`. For a softmax it is computed from the logits, so that it never gives -inf."""
    if y.op.type == "Softmax":
        return tf.nn.log_softmax(y.op.inputs[0])
    return tf.log(y)


def experiment(*, extendable: bool = True, **settings: Any) -> Callable[[Callable[[Run], None]], Callable]:
    """Each setting becomes an option. `extendable` lets --resume change the number of steps or epochs."""

    def decorate(main: Callable[[Run], None]) -> Callable:
        script = Script.from_function(main)

        def run_command(argv: list[str], instrumentation: Instrumentation | None = None) -> Any:
            cli_options = options.parse_options(argv, script.file_name, main.__globals__["__doc__"], settings)
            definition = Experiment(main, script, settings, extendable, instrumentation or Instrumentation())
            resume, seed_count = cli_options.pop("resume", False), cli_options.pop("seeds", None)
            if resume and "run_dir" not in cli_options:
                raise UserError("--resume needs --run-dir, the directory of the run to continue")
            seed_set = records.read_record(cli_options["run_dir"], records.SeedSet) if resume else None
            if not seed_count and not seed_set:
                return launch.run_once(definition, cli_options, resume)
            if resume and not seed_set:
                raise UserError(f"{cli_options['run_dir']} was not started with --seeds; omit that option")
            from tf1_mnist.comparison import seeds  # a plain run needs no comparison

            return seeds.run_seeds(definition, cli_options, seed_count, seed_set)

        return console.wrap_command(run_command, main.__globals__)

    return decorate
