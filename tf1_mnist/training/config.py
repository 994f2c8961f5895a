"""Resolve a command line into a run's settings, data and initial progress."""

import copy
import math
import time
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tf1_mnist.datasets import dataset, discovery
from tf1_mnist.errors import UserError
from tf1_mnist.runtime import gpu
from tf1_mnist.storage.records import LENGTH_SETTINGS, DatasetIdentity, Progress
from tf1_mnist.training import provenance
from tf1_mnist.training.options import Settings, format_option, to_json_settings
from tf1_mnist.training.provenance import Script


class Instrumentation(NamedTuple):
    """The seam for tests and benchmarks: `main(argv, instrumentation=...)`."""

    clock: Callable[[], float] = time.perf_counter
    after_step: Callable[[int], object] = lambda step: None
    has_validation_curve: bool = True
    has_plots: bool = True


class Experiment(NamedTuple):
    script: Script
    variants: Mapping[str, Settings]
    extendable: bool = True
    instrumentation: Instrumentation = Instrumentation()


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

    def __contains__(self, name: str) -> bool:
        return name in super().__getattribute__("__dict__")

    def select_read(self, settings: Settings) -> dict[str, Any]:
        return {name: value for name, value in settings.items() if {name, "__dict__"} & self._read_names}


class RunConfig(NamedTuple):
    script: Script
    args: TrackedArgs  # every setting, the variant and the seed
    changed_settings: dict[str, Any]  # those that differ from the script's table
    contents: discovery.Contents
    data: dataset.Datasets
    progress: Progress
    saved: Progress | None  # as --resume found it
    instrumentation: Instrumentation


def resolve_config(options: Settings, experiment: Experiment, saved: Progress | None) -> RunConfig:
    """`options` are those that were given. They override `saved`, which overrides the script's defaults."""
    script, variants = experiment.script, experiment.variants
    given = {name: value for name, value in options.items() if name not in ("run_dir", "data_dir", "name")}
    chosen = {"variant": next(iter(variants)), **(get_options(saved) if saved else {}), **options}
    if saved:
        _check_resume_options(given, saved, experiment, options["run_dir"])
    variant = chosen["variant"]
    if variant not in variants:
        raise UserError(
            f"{script.file_name} no longer has the variant {variant}; restore it, or start a new run"
        )
    defaults = to_json_settings(variants[variant])
    seed = chosen.get("seed", defaults.pop("seed", 0))
    settings = _merge_settings(defaults, saved.settings if saved else {}, given, variant)
    changed_settings = {
        name: settings[name] for name, default in defaults.items() if settings[name] != default
    }

    data_dir = chosen.get("data_dir")
    contents = discovery.load_directory(data_dir) if data_dir else discovery.load_bundled()
    data, identity = _split_data(contents, seed, settings.get("batch_size", 1))
    if saved and saved.dataset.sha256 != identity.sha256:
        raise UserError(
            f"this run was trained on {saved.dataset}, not {identity}; point --data-dir at the same data"
        )

    progress = copy.deepcopy(saved) or Progress(
        experiment=script.experiment, variant=variant, seed=seed, settings={}, dataset=identity, data_dir=None
    )
    progress.settings, progress.name, progress.script = settings, chosen.get("name"), script.file_name
    progress.data_dir = str(data_dir.resolve()) if data_dir else None
    progress.edit = script.edit or progress.edit  # a run that edited code has trained stays an edited one
    if progress.built_with != provenance.describe_build():
        progress.graphs, progress.built_with = [], provenance.describe_build()
    # An unchanged default reaches the script as it was written: a tuple, say, or a function.
    values = {**settings, **variants[variant], **changed_settings, "variant": variant, "seed": seed}
    args = TrackedArgs(values, progress.read_settings)
    return RunConfig(
        script, args, changed_settings, contents, data, progress, saved, experiment.instrumentation
    )


def get_options(progress: Progress) -> dict[str, Any]:
    """The options that would start this run again."""
    data_dir = Path(progress.data_dir) if progress.data_dir else None
    return dict(
        progress.settings, variant=progress.variant, seed=progress.seed, name=progress.name, data_dir=data_dir
    )


def _merge_settings(defaults: Settings, saved: Settings, given: Settings, variant: str) -> dict[str, Any]:
    overrides = {name: value for name, value in given.items() if name not in ("variant", "seed")}
    if unknown := overrides.keys() - defaults.keys():
        raise UserError(f"--variant {variant} has no {format_option(min(unknown))}; leave it out")
    if "conv" in defaults and gpu.is_available():
        overrides.setdefault("conv", "direct")
    return {**defaults, **saved, **overrides}


def _split_data(
    contents: discovery.Contents, seed: int, batch_size: int
) -> tuple[dataset.Datasets, DatasetIdentity]:
    # A smaller data set holds out the same fraction as MNIST does.
    validation_size = min(dataset.VALIDATION_SIZE, math.ceil(len(contents.train_images) / 12))
    data = dataset.split_contents(contents, validation_size, seed)
    if batch_size > data.train.num_examples:
        raise UserError(
            f"--batch-size {batch_size} exceeds the {data.train.num_examples} training images; reduce it"
        )
    return data, DatasetIdentity(contents.name, contents.sha256, *(split.num_examples for split in data))


def _check_resume_options(given: Settings, saved: Progress, experiment: Experiment, run_dir: Path) -> None:
    if saved.experiment != experiment.script.experiment:
        raise UserError(f"{run_dir} holds a run of {saved.script}; resume it with that script")
    saved_options = get_options(saved)
    for name, value in given.items():
        if name == "conv" or value == saved_options.get(name, value):
            continue
        conflict = f"{format_option(name, value)} conflicts with this run"
        if name not in LENGTH_SETTINGS or not experiment.extendable or saved.settings.get("rounds"):
            raise UserError(
                f"{conflict}, which has {name} = {saved_options[name]}; leave it out, or start a new run"
            )
        steps_per_unit = saved.dataset.train // saved.settings.get("batch_size", 1) if name == "epochs" else 1
        if value < (minimum := math.ceil(saved.step / steps_per_unit)):
            raise UserError(f"{conflict}, which is already at step {saved.step}; give {minimum} or more")
