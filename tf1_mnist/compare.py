"""Print finished runs in one table, beside the posts' accuracies."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tf1_mnist.errors import OptionError, UserError
from tf1_mnist.storage import directory
from tf1_mnist.storage.records import Result
from tf1_mnist.terminal import console
from tf1_mnist.training import comparison, table
from tf1_mnist.training.comparison import Group, Runs


@console.command
def main(argv: list[str]) -> None:
    parser = console.Parser(prog="python -m tf1_mnist.compare", description=__doc__)
    add = parser.add_argument
    add("directories", nargs="*", metavar="DIR", help="runs, or directories of runs (default: runs/)")
    add("--baseline", type=Path, metavar="RUN_DIR", help="test each row's difference from this run's row")
    add("--per-run", action="store_true", help="one row for each run, with its directory")
    add("--markdown", action="store_true", help="print the table as Markdown")
    add("--csv", type=Path, metavar="FILE", help="also write the rows as CSV, with a column for each setting")
    add("--plot", type=Path, metavar="FILE", help="draw the learning curves in one plot")
    add("--plot-by", metavar="SETTING", help="make --plot draw test accuracy against this setting")
    args = parser.parse_intermixed_args(argv)
    if args.plot_by and not args.plot:
        raise OptionError("--plot-by needs --plot FILE")
    if args.baseline and args.per_run:
        raise OptionError("--baseline compares means over seeds; leave out --per-run")

    roots = list(map(Path, console.expand_globs(args.directories))) or [directory.RUNS]
    runs = comparison.load_runs([*roots, args.baseline] if args.baseline else roots)
    groups = comparison.group_runs(runs, args.per_run)
    baseline = args.baseline and _find_baseline(groups, runs, args.baseline)
    print(table.format_table(groups, baseline, per_run=args.per_run, markdown=args.markdown))
    if args.csv:
        with _report_write_error(args.csv, ".csv"):
            args.csv.write_bytes(table.format_csv(groups, baseline, args.per_run))
    if args.plot_by:
        plot_by_setting(groups, args.plot_by.lstrip("-").replace("-", "_"), args.plot)
    elif args.plot:
        plot_curves(groups, args.plot)


def plot_curves(groups: list[Group], path: Path) -> None:
    from tf1_mnist.training import charts  # NumPy takes longer to import than the table takes to print

    curves: dict[str, list[Result]] = defaultdict(list)
    for label, runs in groups:
        curves[f"{label.experiment} {label.variant}, {label.steps} steps, {label.dataset}"] += runs.values()
    with _report_write_error(path, ".png"), charts.save_figure(path, 3.6) as figure:
        charts.draw_learning_curves(figure, curves)


def plot_by_setting(groups: list[Group], setting: str, path: Path) -> None:
    """One line for each set of rows that differ only in `setting`."""
    from tf1_mnist.training import charts

    matching = [group for group in groups if setting in group.first.settings]
    if not matching:
        names = sorted({name for group in groups for name in group.first.settings})
        raise UserError(f"no run has the setting {setting}; choose from {', '.join(names)}")
    labels: dict[str, str] = {}
    series: dict[str, dict[Any, list[float]]] = defaultdict(lambda: defaultdict(list))
    for group in sorted(matching, key=lambda group: comparison.to_sort_key(group.first.settings[setting])):
        run, value = group.first, group.first.settings[setting]
        label = comparison.create_label(run, hidden=[setting])
        lengths = [
            f"{run.settings[name]} {name}"
            for name in ("steps", "epochs")
            if name in run.settings.keys() - {setting}
        ]
        text = ", ".join([f"{label.experiment} {label.variant}", *lengths, label.dataset])
        if text in labels.values():  # another set of rows looks the same
            text += f" [{next(iter(group.runs))}]"
        text = labels.setdefault(comparison.get_group_key(run, ignored=[setting]), text)
        series[text][value if isinstance(value, int | float) else str(value)] += group.accuracies
    with _report_write_error(path, ".png"), charts.save_figure(path, 4) as figure:
        charts.draw_accuracy_by_setting(figure, setting, series)


def _find_baseline(groups: list[Group], runs: Runs, baseline_dir: Path) -> Group:
    run_dirs = {path.resolve() for path in directory.find_run_directories([baseline_dir])}
    keys = {comparison.get_group_key(run) for path, run in runs.items() if path.resolve() in run_dirs}
    if len(keys) != 1:
        raise UserError(
            f"--baseline {baseline_dir} has {len(keys)} rows; name one finished run, or the seeds of one"
        )
    return next(group for group in groups if comparison.get_group_key(group.first) in keys)


@contextmanager
def _report_write_error(path: Path, suffix: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise UserError(
            f"cannot write {path} ({error}); name a {suffix} file in a directory that exists"
        ) from None


if __name__ == "__main__":
    main()
