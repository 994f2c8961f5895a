"""Print finished runs in one table, beside the posts' accuracies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tf1_mnist.comparison import table
from tf1_mnist.comparison.groups import Group, Runs, get_group_key, group_runs, load_runs
from tf1_mnist.errors import OptionError, UserError
from tf1_mnist.storage import directory
from tf1_mnist.terminal import console


@console.wrap_command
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
        raise OptionError("--baseline compares means over seeds; omit --per-run")

    roots = list(map(Path, console.expand_globs(args.directories))) or [directory.RUNS]
    runs = load_runs([*roots, args.baseline] if args.baseline else roots)
    groups = group_runs(runs, args.per_run)
    baseline = args.baseline and _find_baseline(groups, runs, args.baseline)
    print(table.format_table(groups, baseline, per_run=args.per_run, markdown=args.markdown))
    if args.csv:
        with _report_write_error(args.csv, ".csv"):
            args.csv.write_bytes(table.format_csv(groups, baseline, args.per_run))
    if args.plot:
        from tf1_mnist.comparison import charts  # NumPy takes longer to import than the table takes to print

        with _report_write_error(args.plot, ".png"):
            if args.plot_by:
                charts.plot_by_setting(groups, args.plot_by.lstrip("-").replace("-", "_"), args.plot)
            else:
                charts.plot_curves(groups, args.plot)


@contextmanager
def _report_write_error(path: Path, suffix: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (OSError, ValueError) as error:
        raise UserError(
            f"cannot write {path} ({error}); name a {suffix} file in a directory that exists"
        ) from None


def _find_baseline(groups: list[Group], runs: Runs, baseline_dir: Path) -> Group:
    run_dirs = {path.resolve() for path in directory.find_run_directories([baseline_dir])}
    keys = {get_group_key(run) for path, run in runs.items() if path.resolve() in run_dirs}
    if len(keys) != 1:
        raise UserError(
            f"--baseline {baseline_dir} has {len(keys)} rows; name one finished run, or the seeds of one"
        )
    return next(group for group in groups if get_group_key(group.first) in keys)


if __name__ == "__main__":
    main()
