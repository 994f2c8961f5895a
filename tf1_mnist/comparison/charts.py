"""compare's charts: learning curves, and test accuracy against a setting."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tf1_mnist import posts
from tf1_mnist.comparison.groups import Group, create_label, get_group_key, to_sort_key
from tf1_mnist.errors import UserError
from tf1_mnist.plotting import figures
from tf1_mnist.storage.records import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_curves(groups: list[Group], path: Path) -> None:
    curves: dict[str, list[Result]] = defaultdict(list)
    for label, runs in groups:
        curves[f"{label.title}, {label.steps} steps, {label.dataset}"] += runs.values()
    with figures.save_figure(path, 3.6) as figure:
        figures.draw_learning_curves(figure, curves)


def plot_by_setting(groups: list[Group], setting: str, path: Path) -> None:
    """One line for each set of rows that differ only in `setting`."""
    matching = [group for group in groups if setting in group.first.settings and group.accuracies]
    if not matching:
        names = sorted({name for group in groups for name in group.first.settings})
        raise UserError(f"no run with an accuracy has the setting {setting}; choose from {', '.join(names)}")
    labels: dict[str, str] = {}
    series: dict[str, dict[Any, list[float]]] = defaultdict(lambda: defaultdict(list))
    for group in sorted(matching, key=lambda group: to_sort_key(group.first.settings[setting])):
        run, value = group.first, group.first.settings[setting]
        label = create_label(run, hidden=[setting])
        names = [name for name in posts.LENGTH_SETTINGS if name in run.settings.keys() - {setting}]
        text = ", ".join([label.title, *(f"{run.settings[name]} {name}" for name in names), label.dataset])
        if text in labels.values():  # another set of rows looks the same
            text += f" [{next(iter(group.runs))}]"
        text = labels.setdefault(get_group_key(run, ignored=[setting]), text)
        series[text][value if isinstance(value, int | float) else str(value)] += group.accuracies
    with figures.save_figure(path, 4) as figure:
        _draw_accuracy_by_setting(figure, setting, series)


def _draw_accuracy_by_setting(
    figure: "Figure", setting: str, series: Mapping[str, Mapping[Any, list[float]]]
) -> None:
    """Each series maps the setting's values, in order, to the test accuracies of their seeds."""
    axes = figure.subplots()
    values = list(dict.fromkeys(value for points in series.values() for value in points))
    is_numeric = all(type(value) in (int, float) for value in values)
    positions = {value: value if is_numeric else index for index, value in enumerate(values)}
    for index, points in enumerate(series.values()):
        means = [np.mean(accuracies) for accuracies in points.values()]
        deviations = [
            np.std(accuracies, ddof=1) if len(accuracies) > 1 else np.nan for accuracies in points.values()
        ]
        axes.errorbar(
            [positions[value] for value in points],
            means,
            np.array(deviations),
            marker="o",
            capsize=4,
            **figures.get_style(index),
        )
    if is_numeric and 0 < 8 * min(values) <= max(values):
        axes.set_xscale("log")
        axes.minorticks_off()
    labels, fonts = figures.prepare_labels([str(value) for value in values])
    axes.set_xticks(list(positions.values()), labels, fontfamily=fonts, parse_math=False)
    axes.set(xlabel=setting, ylabel="test accuracy", title="Mean and standard deviation over seeds")
    axes.grid(alpha=0.3)
    figures.add_legend(figure, list(series))
