"""Find a digit inside a plain border or a plot's axes, and undo the plot's color map."""

from functools import cache

import numpy as np
from PIL import Image
from scipy import ndimage

SAME_COLOR_DISTANCE = 24  # of 255, in any channel: more than JPEG's noise
MAX_COLOR_MAP_ERROR = 20


def extract_panel(image: Image.Image) -> Image.Image:
    """The inside of a rectangle with a plain color around it and in it, or else the whole RGBA image."""
    pixels = np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image))[..., :3]
    if (background := _find_background(pixels)) is None:
        return image
    panel = _crop_rectangle(pixels, background)
    if panel is not None and (inner_background := _find_background(panel)) is not None:
        if _differs(panel, inner_background).any():  # otherwise the rectangle is itself a 0 or a 1
            pixels, background, image = panel, inner_background, Image.fromarray(panel).convert("RGBA")
    # On white paper, a pen's color may happen to fit a color map.
    if np.ptp(background) > SAME_COLOR_DISTANCE or pixels is panel:
        return _invert_color_map(pixels, background) or image
    return image


def _differs(pixels: np.ndarray, color: np.ndarray) -> np.ndarray:
    red, green, blue = (abs(pixels[..., index] - color[index]) > SAME_COLOR_DISTANCE for index in range(3))
    return red | green | blue


def _get_edges(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _find_background(pixels: np.ndarray) -> np.ndarray | None:
    color = np.median(edges := _get_edges(pixels), axis=0).astype(np.int16)
    return color if _differs(edges, color).mean() < 0.05 else None


def _crop_rectangle(pixels: np.ndarray, background: np.ndarray) -> np.ndarray | None:
    labels, count = ndimage.label(_differs(pixels, background))
    if not count:
        return None
    boxes = ndimage.find_objects(labels)
    sizes = np.array([min(labels[box].shape) for box in boxes])
    box, mask = boxes[sizes.argmax()], labels[boxes[sizes.argmax()]] == sizes.argmax() + 1
    # A plot's ticks stick out of the rectangle.
    rows, columns = (np.flatnonzero(sums > 0.8 * sums.max()) for sums in (mask.sum(1), mask.sum(0)))
    inside = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    side = min(mask[inside].shape)
    is_rectangle = _get_edges(mask[inside]).mean() > 0.97 and mask[inside].size > 0.9 * mask.size
    if not is_rectangle or side < max(20, len(mask) / 2) or np.count_nonzero(sizes > 0.8 * side) > 1:
        return None
    inset = max(1, side // 40)  # past the line of a frame
    return pixels[box][inside][inset:-inset, inset:-inset]


@cache
def _load_color_maps() -> np.ndarray:
    """[maps, 256, 3]"""
    from matplotlib import colormaps

    return np.array(
        [item(np.linspace(0, 1, 256), bytes=True)[:, :3] for item in colormaps.values()], np.int16
    )


def _invert_color_map(pixels: np.ndarray, background: np.ndarray) -> Image.Image | None:
    """The plotted values, if one of matplotlib's color maps starts at `background` and fits the colors."""
    if np.ptp(pixels, axis=2).max() < SAME_COLOR_DISTANCE or not _differs(pixels, background).any():
        return None
    codes, inverse = np.unique(pixels @ np.array([2**16, 2**8, 1]), return_inverse=True)
    colors = (codes[:, None] >> [16, 8, 0] & 255).astype(np.int16)
    maps = _load_color_maps()[~_differs(_load_color_maps()[:, 0], background)]
    ink = pixels[_differs(pixels, background)]
    errors = [abs(ink[:: 1 + len(ink) // 200, None] - item).max(axis=2).min(axis=1).mean() for item in maps]
    if not errors or min(errors) > MAX_COLOR_MAP_ERROR:
        return None
    values = abs(colors[:, None] - maps[np.argmin(errors)]).sum(axis=2).argmin(axis=1)
    return Image.fromarray(values.astype(np.uint8)[inverse].reshape(pixels.shape[:2])).convert("RGBA")
