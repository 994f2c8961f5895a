"""Stands in for the image functions that SciPy removed from `scipy.misc`."""

from typing import Any

import numpy as np
from PIL import Image


def toimage(
    arr: Any, cmin: float | None = None, cmax: float | None = None, mode: str | None = None
) -> Image.Image:
    """Any type but uint8 is scaled, so that `cmin` to `cmax`, by default its range, becomes 0 to 255."""
    if (values := np.asarray(arr)).dtype != np.uint8 and mode != "F":
        values = values.astype(float)
        low, high = values.min() if cmin is None else cmin, values.max() if cmax is None else cmax
        values = (np.clip((values - low) * 255 / (high - low or 1), 0, 255) + 0.5).astype(np.uint8)
    return Image.fromarray(values).convert(mode)


def imread(name: Any, flatten: bool = False, mode: str | None = None) -> np.ndarray:
    image = Image.open(name).convert(mode)
    return np.array(image.convert("F" if flatten else "L" if image.mode == "1" else None))


def imsave(name: Any, arr: Any, format: str | None = None) -> None:
    toimage(arr).save(name, format)


def imresize(arr: Any, size: Any, interp: str = "bilinear", mode: str | None = None) -> np.ndarray:
    """`size` is a percentage (int), a fraction (float), or the height and width."""
    image = toimage(arr, mode=mode)
    if np.ndim(size) == 0:
        size = np.array(image.size[::-1]) * (size if isinstance(size, float) else size / 100)
    resample = Image.Resampling[{"cubic": "bicubic"}.get(interp, interp).upper()]
    return np.array(image.resize((int(size[1]), int(size[0])), resample))
