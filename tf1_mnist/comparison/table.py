"""Groups of runs as a text table, a Markdown table or a CSV file."""

import csv
import io
import json
import unicodedata
from collections.abc import Collection, Iterable
from statistics import fmean, stdev
from typing import Any

from tf1_mnist.comparison.groups import Group, compare_with_baseline
from tf1_mnist.terminal import console

EMPTY = "-"
# With a baseline, the table shows these. It adds the data set and the steps only where they differ.
BASELINE_COLUMNS = {"experiment", "options", "verdict", "difference", "95% interval", "seeds", "accuracy"}
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
MARKDOWN_ESCAPES = str.maketrans({char: f"\\{char}" for char in "\\|<*`"})


def format_table(
    groups: list[Group],
    baseline: Group | None = None,
    *,
    per_run: bool = False,
    markdown: bool = False,
    hidden: Collection[str] = (),
) -> str:
    records = [_format_row(group, baseline, per_run) for group in groups]
    if baseline:
        varying = {name for name in ("data set", "steps") if len({row[name] for row in records}) > 1}
        hidden = records[0].keys() - BASELINE_COLUMNS - varying
    headings = [
        name for name in records[0] if name not in hidden and any(row[name] != EMPTY for row in records)
    ]
    rows = [headings, *([record[name] for name in headings] for record in records)]
    if markdown:
        rows.insert(1, ["---"] * len(headings))
        return "\n".join(
            f"| {' | '.join(cell.translate(MARKDOWN_ESCAPES) for cell in row)} |" for row in rows
        )
    widths = [max(map(_get_display_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [
            cell + " " * (width - _get_display_width(cell)) for cell, width in zip(row, widths, strict=True)
        ]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def format_csv(groups: list[Group], baseline: Group | None, per_run: bool) -> bytes:
    """One column for each setting. Excel needs the byte order mark to read UTF-8."""
    setting_names = dict.fromkeys(name for group in groups for name in group.first.settings)
    rows = []
    for group in groups:
        run, statistics = group.first, _compute_statistics(group, baseline, per_run)
        row = {"experiment": run.experiment, "name": run.name, "edit": run.edit and f"edit {run.edit}"}
        row["data set"] = group.label.dataset
        for name in setting_names:
            row[f"setting {name}" if name in row or name in statistics else name] = run.settings.get(name)
        rows.append(row | statistics)
    text = io.StringIO()
    cells = [list(rows[0]), *(row.values() for row in rows)]
    csv.writer(text).writerows([_format_csv_cell(value) for value in row] for row in cells)
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def _compute_statistics(group: Group, baseline: Group | None, per_run: bool) -> dict[str, Any]:
    runs, post, accuracies = group.runs.values(), group.first.post, group.accuracies
    difference, interval, verdict = compare_with_baseline(group, baseline) if baseline else (None, None, None)
    low, high = interval or (None, None)

    def average(values: Iterable[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return fmean(known) if known else None

    return {
        "total steps": round(fmean(run.steps for run in runs)) or None,  # a plain `range` is not counted
        **({"seed": group.first.seed} if per_run else {"seeds": len(runs)}),
        "accuracy": average(accuracies),
        "std": stdev(accuracies) if len(accuracies) > 1 else None,
        "min": min(accuracies, default=None),
        "max": max(accuracies, default=None),
        "errors": average(run.test_errors for run in runs),
        "test loss": None if accuracies else average(run.test_loss for run in runs),
        "seconds": fmean(run.train_seconds for run in runs),
        "reported accuracy": post and post.accuracy,
        "subset accuracy": average(run.post.ours for run in runs if run.post),
        **({"difference": difference, "low": low, "high": high, "verdict": verdict} if baseline else {}),
        **({"directory": str(next(iter(group.runs)))} if per_run else {}),
    }


def _format_row(group: Group, baseline: Group | None, per_run: bool) -> dict[str, str]:
    values, post = _compute_statistics(group, baseline, per_run), group.first.post

    def format_cell(template: str, name: str) -> str:
        return EMPTY if values.get(name) is None else template.format(values[name], **values)

    return {
        "experiment": group.label.experiment,
        "options": group.label.options or EMPTY,
        "verdict": format_cell("{}", "verdict"),
        "difference": format_cell("{:+.4f}", "difference"),
        "95% interval": format_cell("{low:+.4f} to {high:+.4f}", "low"),
        "data set": group.label.dataset,
        "steps": format_cell("{}", "total steps"),
        "seed": format_cell("{}", "seed"),
        "seeds": format_cell("{}", "seeds"),
        "accuracy": format_cell("{:.4f}", "accuracy"),
        "std": format_cell("{:.4f}", "std"),
        "range": format_cell("{min:.4f} to {max:.4f}", "std"),
        "errors": format_cell("{:.1f}", "errors").removesuffix(".0"),
        "test loss": format_cell("{:.4g}", "test loss"),
        "seconds": format_cell("{:.1f}", "seconds"),
        "reported accuracy": f"{post.accuracy} (post {post.number})" if post else EMPTY,
        "test subset": post.scored_on if post else EMPTY,
        "subset accuracy": format_cell("{:.4f}", "subset accuracy"),
        "directory": console.escape_controls(format_cell("{}", "directory")),
    }


def _format_csv_cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from evaluating text as a formula."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and value.startswith(FORMULA_PREFIXES):
        return f"'{value}"
    return f"{value:.10g}" if isinstance(value, float) else value


def _get_display_width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(char) in "WF" for char in text)
