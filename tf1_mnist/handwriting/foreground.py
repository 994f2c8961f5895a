"""Separate the foreground (ink) from the paper, the lighting and the desk around it."""

import math

import numpy as np
from PIL import Image

from tf1_mnist.handwriting import components
from tf1_mnist.handwriting.components import ConnectedComponent
from tf1_mnist.handwriting.filters import (
    blur_plane,
    close_grey,
    compute_local_median,
    estimate_noise,
    resize_plane,
)

MIN_RELATIVE_CONTRAST = 0.3  # of the range of brightness around a component


def find_components(plane: np.ndarray) -> list[ConnectedComponent]:
    """The components in a plane of brightness, dark on light or light on dark. Largest first."""
    if estimate_noise(np.diff(plane[::4], axis=1, prepend=plane[::4, :1])) > 0.02:  # sensor noise
        plane = blur_plane(plane)
    candidates = components.find_above_ruled_lines(_measure_ink(plane))
    if not candidates or _is_edge_artifact(candidates[0], plane):
        return []
    speck_masses = [
        component.ink.sum() for component in candidates if component.size < candidates[0].size / 2
    ]
    if len(speck_masses) > 10 and candidates[0].contrast < 3 * components.MIN_CONTRAST:
        return []  # only the paper's texture
    if len(candidates) > components.MAX_COMPONENTS or (
        len(speck_masses) > 10 and sum(speck_masses) > 3 * candidates[0].ink.sum()
    ):
        raise components.ClutterError
    return candidates


def estimate_stroke_width(ink: np.ndarray) -> float:
    """In pixels: twice the area over the length of the outline."""
    return float(2 * ink.sum() / np.hypot(*np.gradient(np.pad(ink, 2))).sum())


def stretch_contrast(ink: np.ndarray) -> np.ndarray:
    """Removes the remaining background, and saturates the strokes."""
    return np.clip((ink - 0.2) / 0.6, 0, 1)


def _measure_ink(plane: np.ndarray) -> np.ndarray:
    """The ink's strength at each pixel, for dark or for light ink.

    Both polarities respond, as the gaps between strokes are narrow too. Only ink differs from the median.
    """
    dark, offset = _compute_black_top_hat(plane), plane - compute_local_median(plane)
    dark_energy = np.square(np.clip(-offset, 0, dark)).sum()
    if dark_energy <= np.square(np.maximum(offset, 0)).sum():  # an upper bound of the light energy
        light = _compute_black_top_hat(-plane)
        if dark_energy <= np.square(np.clip(offset, 0, light)).sum() and not _is_sheet(plane + dark):
            return light
    # Illumination multiplies, so dark ink is measured against the paper that it is on.
    return dark / np.maximum(plane + dark, max(0.3, 0.6 * plane.max()))


def _compute_black_top_hat(plane: np.ndarray) -> np.ndarray:
    """The background, estimated by grey closing, minus the plane."""
    narrow, wide = (close_grey(plane, max(plane.shape) // parts | 1) for parts in (12, 3))
    # The wide window includes shadows too, so it counts only where its response is as strong as ink.
    thin, broad = ((narrow - plane), (wide - narrow)) / np.maximum(abs(wide), 0.3)
    has_broad_strokes = broad.max() > 0.7 * thin.max()
    depth = thin + broad
    return np.where(has_broad_strokes | (depth > 0.6 * depth.max()), wide, narrow) - plane


def _measure_edge_coherence(plane: np.ndarray, symmetry_order: int) -> float:
    """From 0 to 1: how well the gradients share one direction (order 1) or a rectangle's four (order 4)."""
    height, width = (max(2, 48 * side // max(plane.shape)) for side in plane.shape)
    gradient_y, gradient_x = np.gradient(
        blur_plane(resize_plane(plane, height, width, Image.Resampling.BILINEAR))
    )
    edges = (gradient_y**2 + gradient_x**2) * np.exp(1j * symmetry_order * np.arctan2(gradient_y, gradient_x))
    return float(abs(edges.sum()) / (abs(edges).sum() or 1))


def _is_sheet(paper: np.ndarray) -> bool:
    """Paper on a dark desk would be taken for a light 0, but it is a broad rectangle."""
    if _measure_edge_coherence(paper, symmetry_order=4) < 0.7:
        return False
    sheet = (paper > paper.min() + 0.2 * np.ptp(paper)).astype(np.float32)  # its shaded part too
    return estimate_stroke_width(sheet) > 0.42 * math.sqrt(sheet.sum())  # a square gives 0.5


def _is_edge_artifact(component: ConnectedComponent, plane: np.ndarray) -> bool:
    """A shadow or a sheet's edge gives a component too, but a one-sided or relatively faint one."""
    (top, left, height, width), margin = component.box, component.size // 10 + 1
    around = plane[
        max(0, top - margin) : top + height + margin, max(0, left - margin) : left + width + margin
    ]
    is_faint = component.contrast < MIN_RELATIVE_CONTRAST * float(np.ptp(around))
    return is_faint or _measure_edge_coherence(around, symmetry_order=1) > 0.6
