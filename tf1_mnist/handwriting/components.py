"""Find the connected components of the foreground, without dust and ruled lines."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from tf1_mnist.handwriting.filters import estimate_noise

MIN_CONTRAST = 0.06  # of the full range of brightness
MIN_CONTRAST_TO_NOISE = 3.5
HIGH_THRESHOLD, LOW_THRESHOLD = 0.4, 0.15  # hysteresis thresholds, as fractions of the peak
MAX_OUTLIER_PIXELS = 10  # that may be darker than the ink
MAX_COMPONENTS = 500
MAX_GRID_SIDE = 160  # ruled lines are sought on a grid of at most this many cells a side
SLOPES = np.linspace(-0.2, 0.2, 65)  # up to 11 degrees


@dataclass
class ConnectedComponent:
    pixels: np.ndarray  # [2, n]: rows and columns
    ink: np.ndarray  # [n]: 0 for paper, 1 for a full stroke
    contrast: float  # of a full stroke with the paper

    @cached_property
    def box(self) -> list[int]:
        """Top, left, height and width."""
        return [*self.pixels.min(axis=1).tolist(), *(np.ptp(self.pixels, axis=1) + 1).tolist()]

    @property
    def size(self) -> int:
        return max(self.box[2:])

    def to_plane(self) -> np.ndarray:
        plane = np.zeros(self.box[2:], np.float32)
        plane[*(self.pixels.T - self.box[:2]).T] = self.ink
        return plane

    def merge(self, other: "ConnectedComponent") -> "ConnectedComponent":
        return ConnectedComponent(
            np.hstack([self.pixels, other.pixels]), np.hstack([self.ink, other.ink]), self.contrast
        )


class ClutterError(Exception):
    def __str__(self) -> str:
        return "shows no digit that stands out from its lines or noise; use plain paper"


def find_above_ruled_lines(strength: np.ndarray) -> list[ConnectedComponent]:
    """The components without the lines of ruled paper, which touch a digit but are fainter."""
    cell = min(math.ceil(max(strength.shape) / MAX_GRID_SIDE), *strength.shape)
    coarse = ndimage.maximum_filter(strength, cell, origin=-(cell // 2))[
        : 1 - cell or None : cell, : 1 - cell or None : cell
    ]
    lines = max(_measure_horizontal_lines(coarse), _measure_horizontal_lines(coarse.T))
    above = label_components(np.maximum(strength, lines)) if lines else []
    if above and above[0].contrast > 2 * MIN_CONTRAST:  # more than the lines' own noise
        return [replace(component, contrast=component.contrast + lines) for component in above]
    components = label_components(strength)
    if components and lines and np.equal(components[0].box[2:], strength.shape).any():
        raise ClutterError  # the lines alone, or lines as strong as the ink
    return components


def label_components(strength: np.ndarray) -> list[ConnectedComponent]:
    """Largest first."""
    strength = strength - np.quantile(strength[::2, ::2], 0.3)  # the paper
    outlier_count = min(MAX_OUTLIER_PIXELS, strength.size - 1)
    peak = np.partition(strength, -1 - outlier_count, axis=None)[-1 - outlier_count]
    noise = MIN_CONTRAST_TO_NOISE * estimate_noise(np.minimum(strength, peak / 4))
    if peak < max(MIN_CONTRAST, noise):
        return []
    low_threshold = np.clip(2 * noise, LOW_THRESHOLD * peak, HIGH_THRESHOLD * peak)
    labels, _ = ndimage.label(strength > low_threshold, np.ones((3, 3)))
    weights = np.bincount(labels[strength > HIGH_THRESHOLD * peak])
    largest = np.argsort(-weights)[: min(MAX_COMPONENTS + 1, np.count_nonzero(weights > weights.max() / 100))]
    boxes, components = ndimage.find_objects(labels), []
    for label in largest:
        box = boxes[label - 1]
        rows, columns = np.nonzero(labels[box] == label)
        values = strength[box][rows, columns]
        contrast = float(np.quantile(values[values > HIGH_THRESHOLD * peak], 0.75))
        pixels = np.array([rows + box[0].start, columns + box[1].start])
        components.append(ConnectedComponent(pixels, np.minimum(values / contrast, 1), contrast))
    return components


def _measure_horizontal_lines(grid: np.ndarray) -> float:
    """The strength of ruled lines. Unlike a digit's strokes they are thin, straight, long and several."""
    rows, columns = np.arange(grid.shape[0]), np.linspace(0, grid.shape[1] - 1, 31, dtype=int)
    samples = np.pad(grid[:, columns], [(2, 2), (0, 0)], "edge")
    thin = samples[2:-2] * (samples[2:-2] > 2 * np.maximum(samples[:-4], samples[4:]))
    if np.count_nonzero(thin.any(axis=0)) <= len(columns) // 2:  # no path can have a positive median
        return 0
    offsets = np.outer(SLOPES, columns - columns.mean()).round().astype(int)
    paths = np.take_along_axis(thin[None], np.clip(rows[:, None] + offsets[:, None], 0, rows[-1]), axis=1)
    lines = np.sort(paths)[..., len(columns) // 2].max(axis=0)  # each row's median, at its best slope
    others = lines[abs(rows - lines.argmax()) > 8]
    return float(lines.max()) if (others > lines.max() / 2).any() else 0
