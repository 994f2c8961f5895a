"""The plots in a run directory."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tf1_mnist.datasets.dataset import DataSet
from tf1_mnist.plotting import figures
from tf1_mnist.storage.records import Result
from tf1_mnist.storage.signature import to_probabilities

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_MISTAKES_SHOWN = 24
MAX_CLASSES_WITH_COUNTS = 30


def draw_run(
    run_dir: Path, result: Result, test: DataSet, outputs: np.ndarray | None, first_layer: np.ndarray
) -> None:
    """`outputs` are for the first test images."""
    if result.curve:
        curves = {result.name or result.experiment: [result]}
        _save_plot(run_dir / "learning_curve.png", 3.6, figures.draw_learning_curves, curves)
    if result.confusion_matrix and outputs is not None:
        _save_plot(run_dir / "confusion_matrix.png", 6.5, _draw_confusion_matrix, result.confusion_matrix)
        _save_plot(run_dir / "mistakes.png", 4.6, _draw_mistakes, test, to_probabilities(outputs))
    _save_plot(run_dir / "weights.png", 4, _draw_first_layer, first_layer, test.labels.shape[1])


def plot_images_labels_prediction(
    images: np.ndarray, labels: np.ndarray, prediction: np.ndarray, idx: int, num: int = 10, *, path: Path
) -> None:
    """Post 4's plot: `num` images from index `idx`, five per row and 25 at most."""
    indices = range(len(images))[idx : idx + min(num, 25)]
    row_count = max(1, math.ceil(len(indices) / 5))
    titles = [f"label={labels[index].argmax()},predict={prediction[index]}" for index in indices]
    _save_plot(path, 2.3 * row_count, _draw_digit_grid, images[indices], titles, row_count, 5)


def _save_plot(path: Path, height_inches: float, draw: Callable[..., None], *arguments: object) -> None:
    try:
        with figures.save_figure(path, height_inches) as figure:
            draw(figure, *arguments)
    except Exception as error:  # a plot must not fail a finished run
        print(f"warning: could not draw {path.name}: {error}", file=sys.stderr)


def _draw_confusion_matrix(figure: Figure, counts: list[list[int]]) -> None:
    mistakes = counts - np.diag(np.diagonal(counts))  # the diagonal would dominate the color scale
    axes = figure.subplots()
    max_count = max(1, mistakes.max())
    figure.colorbar(axes.imshow(mistakes, cmap="Reds", vmin=0, vmax=max_count), label="mistakes")
    for (row, column), count in np.ndenumerate(counts):
        if count and len(counts) <= MAX_CLASSES_WITH_COUNTS:
            color = "white" if mistakes[row, column] > 0.6 * max_count else "black"
            style: dict = {"color": color, "fontsize": min(10, 150 / len(counts)), "in_layout": False}
            axes.text(column, row, str(count), ha="center", va="center", **style)
    ticks = range(0, len(counts), math.ceil(len(counts) / MAX_CLASSES_WITH_COUNTS))
    axes.set(xticks=ticks, yticks=ticks, xlabel="predicted", ylabel="label", title="Test images")


def _draw_mistakes(figure: Figure, test: DataSet, probabilities: np.ndarray) -> None:
    labels = test.labels[: len(probabilities)].argmax(axis=1)
    predictions, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    wrong = np.flatnonzero(predictions != labels)
    worst = wrong[np.argsort(-confidence[wrong], kind="stable")[:MAX_MISTAKES_SHOWN]]
    titles = [f"{labels[i]} read as {predictions[i]}\n{confidence[i]:.1%}" for i in worst]
    _draw_digit_grid(figure, test.images[worst], titles, rows=3, columns=8)
    figure.suptitle(f"The {len(worst)} most confident of {len(wrong)} test mistakes")


def _draw_first_layer(figure: Figure, weights: np.ndarray, class_count: int) -> None:
    """`weights` is [784, units] or [height, width, 1, filters]."""
    units = weights.shape[-1]
    side = math.isqrt(weights.size // units)
    tiles = weights.reshape(side, side, units).transpose(2, 0, 1)[:64]
    columns = 5 if units == 10 else 8 if units <= 32 else 11
    limit = float(np.abs(tiles).max()) or 1
    # One image with gaps draws much faster than an axes for each tile.
    rows, pitch = math.ceil(len(tiles) / columns), side + 1 + side // 6
    mosaic = np.full((rows * pitch, columns * pitch), np.nan)
    axes = figure.subplots()
    for index, tile in enumerate(tiles):
        top, left = index // columns * pitch + pitch - side, index % columns * pitch
        mosaic[top : top + side, left : left + side] = tile
        if units == class_count:
            axes.text(left + side / 2, top - 1, str(index), ha="center", va="bottom")
    image = axes.imshow(mosaic, cmap="coolwarm", vmin=-limit, vmax=limit, interpolation="nearest")
    figure.colorbar(image, label="weight", shrink=0.8)
    axes.set_axis_off()
    unit_name = "filters" if weights.ndim == 4 else "classes" if units == class_count else "units"
    shown = f"{len(tiles)} of " if len(tiles) < units else ""
    axes.set_title(f"First layer: the {side}x{side} weights of {shown}its {units} {unit_name}")


def _draw_digit_grid(
    figure: Figure, images: np.ndarray, titles: Sequence[str], rows: int, columns: int
) -> None:
    """One axes for the whole grid, which draws much faster than one for each digit."""
    figure.set_layout_engine("none")
    axes = figure.add_axes((0.02, 0.01, 0.96, 0.9), xlim=(0, columns), ylim=(rows * 1.4, 0))
    axes.set_axis_off()
    for index, (image, title) in enumerate(zip(images, titles, strict=True)):
        left, bottom = index % columns + 0.08, 1.4 * (index // columns + 1) - 0.05
        extent = (left, left + 0.84, bottom, bottom - 0.84)
        axes.imshow(image.reshape(28, 28), cmap="binary", vmin=-0.05, vmax=1, extent=extent)
        axes.text(left + 0.42, bottom - 0.89, title, fontsize=10, ha="center", va="bottom")
