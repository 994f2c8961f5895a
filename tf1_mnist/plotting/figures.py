"""What a run's plots and compare's charts share: figures, legends and learning curves.

They use no pyplot, so they need no display.
"""

from __future__ import annotations

import importlib
import logging
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tf1_mnist.terminal import notebook

if TYPE_CHECKING:  # matplotlib is slow to import, so functions import it on first use
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from tf1_mnist.storage.records import Point, Result

WIDTH_INCHES = 8  # 800 pixels, the width of a README
LEGEND_LINE_LENGTH = 56  # characters; even wide ones then fit
DEFAULT_FONT = "DejaVu Sans"


def import_matplotlib() -> None:
    notebook.unset_inherited_backend()
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it logs its font cache on first use
    importlib.import_module("matplotlib.figure")


@contextmanager
def save_figure(path: Path, height_inches: float) -> Iterator[Figure]:
    import_matplotlib()
    from matplotlib.figure import Figure

    figure = Figure(figsize=(WIDTH_INCHES, height_inches), dpi=100, layout="constrained")
    yield figure
    figure.savefig(path)
    if path.suffix.lower() == ".png":
        notebook.display_image(path)


def draw_learning_curves(figure: Figure, groups: Mapping[str, Sequence[Result]]) -> None:
    """One color for each named group of runs: opaque for validation, and pale for training."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    points = [point for runs in groups.values() for run in runs for point in run.curve]
    metrics = [name for name in ("loss", "accuracy") if any(name in point for point in points)] or ["loss"]
    for axes, metric in zip(figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True):
        for index, runs in enumerate(groups.values()):
            for run in runs:
                marker = "." if len(run.curve) < 10 else ""
                _draw_points(axes, run.curve, metric, alpha=0.3, marker=marker, **get_style(index))
                _draw_points(
                    axes, _get_validation_curve(run), metric, marker=".", zorder=3, **get_style(index)
                )
        low, high = axes.dataLim.intervaly
        if metric == "accuracy":  # the first steps would squeeze the rest against the top
            lowest = min(np.quantile(line.get_ydata(), 0.1) for line in axes.lines)
            axes.set_ylim(max(0, lowest - 0.02), 1.002)
        elif 0 < 5 * low < high:
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
            axes.yaxis.set_minor_formatter(NullFormatter())
        axes.set_title(f"{metric.capitalize()}: validation (dots), training (pale)", fontsize=10)
        axes.set_xlabel("step")
        axes.locator_params(axis="x", nbins=5, integer=True)
        axes.grid(alpha=0.3)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(
                FuncFormatter(lambda value, _: np.format_float_positional(value, 12, trim="-"))
            )
    add_legend(figure, list(groups))


def get_style(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "linestyle": ("-", "--", ":")[index // 10 % 3]}


def _draw_points(axes: Axes, points: list[Point], metric: str, **style: Any) -> None:
    if points := [point for point in points if metric in point]:
        axes.plot([point["step"] for point in points], [point[metric] for point in points], **style)


def _get_validation_curve(run: Result) -> list[Point]:
    """A run of format 1 has only the accuracies that its post prints, and the final one."""
    if run.validation_curve or run.validation_accuracy is None:
        return run.validation_curve
    points = [*run.evaluations, {"step": run.steps, "validation_accuracy": run.validation_accuracy}]
    return [
        {"step": point["step"], "accuracy": point["validation_accuracy"]}
        for point in points
        if "validation_accuracy" in point
    ]


def add_legend(figure: Figure, names: list[str]) -> None:
    """Below the axes. The figure grows to make room for it."""
    from matplotlib.lines import Line2D

    labels, fonts = prepare_labels(names)
    labels = [textwrap.fill(label, LEGEND_LINE_LENGTH) for label in labels]
    handles = [Line2D([], [], **get_style(index)) for index in range(len(labels))]
    legend = figure.legend(handles, [""] * len(labels), loc="outside lower center", frameon=False)
    # Set afterwards, so that a name stays text: no $math$, and a leading _ does not hide it.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False, fontsize=9, fontfamily=fonts)
    figure.set_figheight(figure.get_figheight() + 0.2 * sum(label.count("\n") + 1 for label in labels))


def prepare_labels(labels: list[str]) -> tuple[list[str], list[str]]:
    """The labels, and installed fonts that cover them. A character that no font has is escaped."""
    from matplotlib import font_manager

    fonts, missing = [DEFAULT_FONT], {char for char in "".join(labels) if not char.isascii()}
    for path in (
        [font_manager.findfont(DEFAULT_FONT), *sorted(font_manager.findSystemFonts())] if missing else []
    ):
        with suppress(OSError, RuntimeError):  # FreeType cannot open every font
            font = font_manager.get_font(path)
            if covered := {char for char in missing if ord(char) in font.get_charmap()}:
                font_manager.fontManager.addfont(path)
                fonts.append(font.family_name)
                missing -= covered
        if not missing:
            break
    if missing:
        print(
            f"warning: no installed font has {''.join(sorted(missing))}; install one, such as Noto Sans CJK",
            file=sys.stderr,
        )
    escapes = {ord(char): ascii(char)[1:-1] for char in missing}
    return [label.translate(escapes) for label in labels], fonts
