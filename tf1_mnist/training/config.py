"""Resolve a command line into a run's settings, data and initial progress."""

import copy
import math
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from tf1_mnist import posts
from tf1_mnist.datasets import dataset, discovery
from tf1_mnist.datasets.contents import Contents, stratify_validation
from tf1_mnist.errors import UserError
from tf1_mnist.storage.records import DatasetIdentity, Progress
from tf1_mnist.training.options import Settings, format_option, get_defaults, to_json_settings
from tf1_mnist.training.provenance import Script


class Instrumentation(NamedTuple):
    """For tests and benchmarks: `main(argv, instrumentation=...)`."""

    clock: Callable[[], float] = time.perf_counter
    after_step: Callable[[int], object] = lambda step: None
    has_curves: bool = True
    has_plots: bool = True


class Experiment(NamedTuple):
    main: Callable
    script: Script
    settings: Settings  # the keywords of `@experiment`
    extendable: bool
    instrumentation: Instrumentation

    def get_label(self, cli_options: Settings) -> str:
        return "-".join(filter(None, [self.script.experiment, cli_options.get("name")]))


class TrackedArgs(Namespace):
    """Records which settings the script reads. `vars(args)` reads all of them."""

    __slots__ = ("_read_names",)

    def __init__(self, values: Settings, read_names: list[str]) -> None:
        self._read_names = set(read_names)
        super().__init__(**values)

    def __getattribute__(self, name: str) -> Any:
        super().__getattribute__("_read_names").add(name)
        return super().__getattribute__(name)

    def __reduce__(self) -> tuple:
        """A copy is a plain Namespace."""
        return Namespace, (), vars(self)

    def select_read(self, settings: Settings) -> dict[str, Any]:
        return {name: value for name, value in settings.items() if {name, "__dict__"} & self._read_names}


class RunConfig(NamedTuple):
    script: Script
    args: TrackedArgs  # every setting, and the seed
    changed_settings: dict[str, Any]  # those that differ from the script's defaults
    contents: Contents
    data: dataset.Datasets
    progress: Progress
    saved: Progress | None  # as --resume found it
    instrumentation: Instrumentation

    @property
    def is_script_changed(self) -> bool:
        """Formats 1 to 3 have no hash for an unmodified script."""
        return bool(self.saved and self.saved.edit and self.saved.edit != self.progress.edit)


def resolve_config(cli_options: Settings, experiment: Experiment, saved: Progress | None) -> RunConfig:
    """`cli_options` override `saved`, which overrides the script's defaults."""
    script, defaults = experiment.script, to_json_settings(experiment.settings)
    if saved:
        _check_resume_options(cli_options, saved, experiment)
    chosen = {"seed": 0, **defaults, **(get_options(saved) if saved else {}), **cli_options}
    seed, data_dir = chosen["seed"], chosen.get("data_dir") and Path(chosen["data_dir"])
    settings = {name: chosen[name] for name in defaults if name != "seed"}
    changed_settings = {name: value for name, value in settings.items() if value != defaults[name]}

    contents = discovery.load_directory(data_dir) if data_dir else discovery.load_bundled()
    # A smaller data set holds out the same fraction as MNIST does.
    validation_size = min(dataset.VALIDATION_SIZE, math.ceil(len(contents.train_images) / 12))
    if not saved or saved.is_stratified:
        contents = stratify_validation(contents, validation_size)
    data = dataset.split_contents(contents, validation_size, seed)
    identity = DatasetIdentity(contents.name, contents.sha256, *(split.num_examples for split in data))
    if (batch_size := settings.get(posts.BATCH_SIZE_SETTING, 1)) > identity.train:
        raise UserError(f"--batch-size {batch_size} exceeds the {identity.train} training images; reduce it")
    if saved and saved.dataset.sha256 != identity.sha256:
        raise UserError(
            f"this run was trained on {saved.dataset}, not {identity}; point --data-dir at the same data"
        )

    progress = copy.deepcopy(saved) or Progress(
        experiment=script.experiment, seed=seed, settings={}, dataset=identity, data_dir=None
    )
    progress.settings, progress.name, progress.script = settings, chosen.get("name"), script.file_name
    progress.data_dir = str(data_dir.resolve()) if data_dir else None
    # Keep the hash of every script version that trained this run.
    hashes = (progress.edit or "unmodified").split("+") if progress.checkpoint else []
    progress.edit = "+".join(hashes if hashes[-1:] == [script.script_hash] else [*hashes, script.script_hash])
    # An unchanged default reaches the script as it was written: a tuple, say, or a function.
    values = {**get_defaults(experiment.settings), **changed_settings, "seed": seed}
    args = TrackedArgs(values, progress.read_settings)
    return RunConfig(
        script, args, changed_settings, contents, data, progress, saved, experiment.instrumentation
    )


def get_options(progress: Progress) -> dict[str, Any]:
    """The options that would start this run again."""
    return dict(progress.settings, seed=progress.seed, name=progress.name, data_dir=progress.data_dir)


def _check_resume_options(cli_options: Settings, saved: Progress, experiment: Experiment) -> None:
    if saved.experiment != experiment.script.experiment:
        raise UserError(
            f"{cli_options['run_dir']} contains a run of {saved.script}; resume it with that script"
        )
    changeable = ["name", "data_dir", posts.REWRITE_SETTING, *posts.LENGTH_SETTINGS * experiment.extendable]
    for name, saved_value in get_options(saved).items():
        if name not in changeable and cli_options.get(name, saved_value) != saved_value:
            raise UserError(
                f"{format_option(name, cli_options[name])} conflicts with this run, which has "
                f"{name} = {saved_value}; omit it, or start a new run"
            )
