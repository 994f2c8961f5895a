"""Load finished runs, group them by everything but the seed, and test differences between groups."""

import json
import math
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean, variance
from typing import Any, NamedTuple

from tf1_mnist.errors import UserError
from tf1_mnist.posts import LENGTH_SETTINGS
from tf1_mnist.storage import directory, records
from tf1_mnist.storage.records import Result
from tf1_mnist.terminal import console
from tf1_mnist.training.options import format_option

CONFIDENCE_LEVEL = 0.95
Runs = dict[Path, Result]


class Label(NamedTuple):
    experiment: str  # with the run's name
    options: str  # the changed settings
    dataset: str
    steps: int

    @property
    def title(self) -> str:
        return f"{self.experiment} {self.options}".strip()


class Group(NamedTuple):
    label: Label
    runs: Runs

    @property
    def first(self) -> Result:
        return next(iter(self.runs.values()))

    @property
    def accuracies(self) -> list[float]:
        return [run.test_accuracy for run in self.runs.values() if run.test_accuracy is not None]


class Difference(NamedTuple):
    mean: float | None
    interval: tuple[float, float] | None
    verdict: str


def load_runs(roots: Sequence[Path]) -> Runs:
    """The finished runs at or below `roots`. The others are named on standard error."""
    runs = {}
    for root in roots:
        if not root.is_dir():
            _warn(f"skipped: {root} is not a directory")
    for run_dir in directory.find_run_directories(roots):
        try:
            if not (result := records.read_record(run_dir, Result)):
                raise UserError(f"{run_dir} is unfinished")
        except UserError as error:
            _warn(f"skipped: {error}")
            continue
        runs[run_dir] = result
        with suppress(UserError):  # the table needs no progress.json
            if not records.is_finished(records.read_progress(run_dir), result):
                _warn(f"note: {run_dir} has an unfinished extension; its row is for step {result.steps}")
    if not runs:
        raise UserError(
            f"no finished run in {', '.join(map(str, roots))}; train one, or name another directory"
        )
    return runs


def get_group_key(run: Result, ignored: Collection[str] = ()) -> str:
    """Equal for runs that differ only in their seed, and in the settings `ignored`."""
    settings = {name: value for name, value in run.settings.items() if name not in ignored}
    return json.dumps([run.experiment, run.name, run.edit, run.dataset.sha256, settings], sort_keys=True)


def group_runs(runs: Runs, per_run: bool = False) -> list[Group]:
    """Sorted by value. With `per_run`, each run is a group."""
    by_key: dict[str, dict[int, Path]] = defaultdict(dict)
    for run_dir, run in runs.items():
        counted = by_key[str(run_dir) if per_run else get_group_key(run)].setdefault(run.seed, run_dir)
        if counted != run_dir:
            _warn(
                f"skipped: {run_dir} repeats {counted}, with the same settings and seed; --per-run lists both"
            )
    members = [{run_dir: runs[run_dir] for run_dir in seeds.values()} for seeds in by_key.values()]
    groups = [Group(create_label(next(iter(group.values()))), group) for group in members]
    _disambiguate_labels(groups, lambda group: f"(code {group.first.edit or 'unmodified'})")
    if not per_run:
        _disambiguate_labels(groups, lambda group: f"[{console.escape_controls(next(iter(group.runs)))}]")
    return sorted(groups, key=_get_sort_key)


def _disambiguate_labels(groups: list[Group], get_suffix: Callable[[Group], str]) -> None:
    """Add the suffix to the rows that look alike, if it differs between them."""
    suffixes = defaultdict(set)
    for group in groups:
        suffixes[group.label].add(get_suffix(group))
    for index, group in enumerate(groups):
        if len(suffixes[group.label]) > 1:
            experiment = f"{group.label.experiment} {get_suffix(group)}"
            groups[index] = Group(group.label._replace(experiment=experiment), group.runs)


def create_label(run: Result, hidden: Collection[str] = ()) -> Label:
    changed = [item for item in run.changed_settings.items() if item[0] not in (*LENGTH_SETTINGS, *hidden)]
    return Label(
        console.escape_controls(f'{run.experiment} "{run.name}"' if run.name else run.experiment),
        console.escape_controls(" ".join(format_option(*item) for item in changed)),
        "MNIST" if run.dataset.name == "MNIST" else f"{run.dataset.name} {run.dataset.sha256[:8]}",
        run.steps,
    )


def compare_with_baseline(group: Group, baseline: Group) -> Difference:
    """The difference of mean test accuracies, with Welch's confidence interval over seeds."""
    from scipy import stats  # slow to import

    if group is baseline:
        return Difference(None, None, "baseline")
    if (group.first.dataset.sha256, group.first.test_count) != (
        baseline.first.dataset.sha256,
        baseline.first.test_count,
    ):
        return Difference(None, None, "other test images")
    samples = group.accuracies, baseline.accuracies
    if not all(samples):
        return Difference(None, None, "no accuracy")
    mean = fmean(samples[0]) - fmean(samples[1])
    # Seeds that all tie give no estimate of the variance.
    if min(map(len, samples)) < 2 or not any(map(variance, samples)):
        return Difference(mean, None, "more seeds needed")
    terms = [(variance(sample) / len(sample), len(sample) - 1) for sample in samples]
    mean_variance = sum(term for term, _ in terms)
    degrees_of_freedom = mean_variance**2 / sum(term**2 / count for term, count in terms)
    low, high = map(float, stats.t.interval(CONFIDENCE_LEVEL, degrees_of_freedom, mean, mean_variance**0.5))
    if low <= 0 <= high:
        return Difference(mean, (low, high), "not distinguishable")
    return Difference(mean, (low, high), "better" if mean > 0 else "worse")


def _get_sort_key(group: Group) -> list[Any]:
    run = group.first
    settings = [[name, value] for name, value in sorted(run.settings.items()) if name not in LENGTH_SETTINGS]
    fields = [
        run.experiment,
        run.name or "",
        group.label.dataset,
        settings,
    ]
    return to_sort_key([*fields, run.steps, run.edit or "", run.seed, str(next(iter(group.runs)))])


def to_sort_key(value: Any) -> Any:
    """Orders any JSON values. Numbers sort by value, also inside text: "width 32" precedes "width 128"."""
    if isinstance(value, list):
        return 2, [to_sort_key(item) for item in value]
    if isinstance(value, int | float) and not math.isnan(value):
        return 0, value
    parts = re.split(r"(\d+(?:\.\d+)?(?:e-\d+)?)", str(value))
    return 1, [float(part) if index % 2 else part for index, part in enumerate(parts)]


def _warn(message: str) -> None:
    print(console.escape_controls(message), file=sys.stderr)
