"""Filters for a plane of floats, [height, width]."""

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage


def close_grey(plane: np.ndarray, window: int) -> np.ndarray:
    """Grey closing of the plane extended at its edges, so that a shadow at an edge is kept."""
    margin = window // 2
    closed = ndimage.grey_closing(np.pad(plane, margin, mode="edge"), window, mode="nearest")
    return closed[margin : margin + plane.shape[0], margin : margin + plane.shape[1]]


def resize_plane(plane: np.ndarray, height: int, width: int, resample: Image.Resampling) -> np.ndarray:
    return np.asarray(Image.fromarray(plane.astype(np.float32)).resize((width, height), resample))


def blur_plane(plane: np.ndarray) -> np.ndarray:
    for axis in (0, 1):
        plane = ndimage.correlate1d(plane, [0.25, 0.5, 0.25], axis, mode="nearest")
    return plane


def compute_local_median(plane: np.ndarray) -> np.ndarray:
    thumbnail = Image.fromarray(resize_plane(plane, 32, 32, Image.Resampling.BOX))
    median = np.asarray(thumbnail.filter(ImageFilter.MedianFilter(21)))
    return resize_plane(median, plane.shape[0], plane.shape[1], Image.Resampling.BILINEAR)


def estimate_noise(values: np.ndarray) -> float:
    """The standard deviation of the background, from quantiles below the foreground."""
    low, median = np.quantile(values.ravel()[:: 1 + values.size // 50_000], [0.16, 0.5])
    return float(median - low)
