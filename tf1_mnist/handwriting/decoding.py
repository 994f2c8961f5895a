"""Decode an image, with Pillow, into upright planes of a size that is quick to work on."""

import math
import os
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from tf1_mnist.errors import UserError
from tf1_mnist.handwriting import plotted

MAX_PIXELS = 64_000_000
MAX_WORKING_SIDE = 1200  # a larger image is shrunk to at most this
MAX_BLACK_LEVEL = 10
MIN_HUE_RANGE = 0.2  # less is only the tint of the paper, the desk or the light
# For each EXIF orientation. The numbers are Pillow's, in Image.Transpose.
EXIF_TRANSPOSES = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))

# Pillow warns of large images and odd EXIF data. `catch_warnings` would not be thread-safe.
warnings.filterwarnings("ignore", module="PIL")

Region = tuple[float, float, float, float]  # left, top, right and bottom, as fractions of the image


class ImagePath:
    """Printed as given, but opened by its absolute path: another thread may change the working directory."""

    def __init__(self, given: str) -> None:
        self._given, self._absolute = given, os.path.abspath(given)

    def __str__(self) -> str:
        return self._given

    def __fspath__(self) -> str:
        return self._absolute


def decode_planes(path: ImagePath, region: Region | None = None) -> tuple[list[np.ndarray], bool]:
    """The planes in which digits might show, most likely first, and whether the image has been shrunk.

    A plane is [height, width], from 0 to 1.
    """
    size_error = f"{path} has more than {MAX_PIXELS:,} pixels; crop or shrink it"
    try:
        with Image.open(path) as file:
            if file.width * file.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            is_shrunk = max(file.size) > MAX_WORKING_SIDE
            if is_shrunk and region is None:  # a JPEG can decode straight to a smaller size
                file.draft(None, (MAX_WORKING_SIDE // 2, MAX_WORKING_SIDE // 2))
            file.load()
            # Not ImageOps.exif_transpose: it writes the other tags back, and fails on a mistyped one.
            transpose = EXIF_TRANSPOSES.get(file.getexif().get(ExifTags.Base.Orientation, 1))
            image = file.copy() if transpose is None else file.transpose(transpose)
    except Image.DecompressionBombError:
        raise UserError(size_error) from None
    except UnidentifiedImageError:
        raise UserError(f"{path} is not an image that Pillow reads; save it as PNG or JPEG") from None
    except Exception as error:  # each of Pillow's decoders has its own errors for a corrupt file
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"{path} cannot be read ({cause}); check the path, or save it again") from None
    if region:
        image = image.crop(tuple(np.clip(region, 0, 1) * (2 * image.size)))
    return _split_planes(image), is_shrunk


def list_images(directory: Path) -> list[str]:
    """Its image files, sorted by name."""
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    suffixes.add(".heic")  # so that a phone's images are rejected by name, and not skipped
    found = sorted(
        str(path) for path in directory.glob("[!.]*") if path.suffix.lower() in suffixes and path.is_file()
    )
    if not found:
        raise UserError(f"{directory} contains no images; name an image, or the directory that they are in")
    return found


def read_mnist_image(path: ImagePath) -> np.ndarray | None:
    """The pixels, if the file is already in MNIST's form: 28x28, opaque, and light on black."""
    # `decode_planes` reports any error.
    with suppress(Exception), Image.open(path) as file:
        if file.size == (28, 28) and file.mode in ("1", "L", "P", "RGB", "RGBA"):
            pixels, opacity = np.asarray(file.convert("RGBA").convert("LA")).transpose(2, 0, 1)
            corners = pixels[[0, -1]][:, [0, -1]]
            if opacity.min() == 255 and np.median(corners) <= MAX_BLACK_LEVEL < pixels.max() / 4:
                return pixels
    return None


def _split_planes(image: Image.Image) -> list[np.ndarray]:
    factor = math.ceil(max(image.size) / MAX_WORKING_SIDE)
    if image.mode.startswith(("I", "F")):  # 16 bits or more, which a conversion to RGB would clip
        values = np.nan_to_num(np.asarray(image.convert("F").reduce(factor)))
        return [values / (float(values.max()) or 1)]
    small = plotted.extract_panel(image.convert("RGBA").reduce(factor))
    brightness, *channels, opacity = (
        np.asarray(plane) / np.float32(255) for plane in (small.convert("L"), *small.split())
    )
    is_opaque = opacity > opacity.max() / 2
    if is_opaque.all():  # brightness nearly always shows the ink, but not when only the hue differs
        hues = (np.clip(0.5 + channel - brightness, 0, 1) for channel in channels)
        return [brightness, *(hue for hue in hues if np.ptp(hue) > MIN_HUE_RANGE)]
    if is_opaque.mean() < 0.4:  # strokes on a transparent canvas, whose color does not matter
        return [opacity]
    # Paper with transparent margins or, if nothing shows on it, very thick strokes.
    return [np.where(is_opaque, brightness, np.median(brightness[is_opaque])), opacity]
