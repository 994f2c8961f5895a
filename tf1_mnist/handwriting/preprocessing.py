"""Prepare an image's digits as MNIST's were: light on black, fitted in 20x20, centered by mass in 28x28."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from tf1_mnist.errors import UserError
from tf1_mnist.handwriting import components, decoding, filters, foreground, layout

BOX_SIZE, FRAME_SIZE = 20, 28
MIN_WORKING_SIZE = 200  # strokes are measured and adjusted with the digit at least this many pixels long
MIN_STROKE_WIDTH = 2.2  # stroke, in final pixels
MIN_DIGIT_SIZE = 8  # pixels; anything shorter is dust
MIN_SHARP_SIZE = 40  # pixels


class Digits(NamedTuple):
    images: np.ndarray  # [digits, 28, 28] uint8, with 255 for ink: the network's input
    row_lengths: list[int]
    is_segmented: bool  # False for a file that was already in MNIST's form


def extract_digits(path: decoding.ImagePath) -> Digits:
    if (pixels := decoding.read_mnist_image(path)) is not None:
        return Digits(pixels[None], [1], is_segmented=False)
    try:
        found = _find_components(path)
        if not found or max(component.size for component in found) < MIN_DIGIT_SIZE:
            raise UserError(f"{path} looks blank; use an image of digits that stand out from the background")
        rows = layout.group_into_rows(found)
    except (components.ClutterError, layout.SegmentationError) as error:
        raise UserError(f"{path} {error}") from None
    images = np.array([_normalize_digit(digit) for row in rows for digit in row])
    return Digits(images, list(map(len, rows)), is_segmented=True)


def format_prediction(path: str, digits: Digits, probabilities: np.ndarray) -> str:
    """The digits in reading order, with a space between rows."""
    are_digits = probabilities.shape[1] <= 10  # a letter may have many strokes, and a label of two digits
    are_several = map(layout.looks_like_several_digits, digits.images, probabilities.max(axis=1))
    if digits.is_segmented and are_digits and any(are_several):
        raise UserError(f"{path} {layout.SegmentationError()}")
    rows = np.split(probabilities.argmax(axis=1), np.cumsum(digits.row_lengths)[:-1])
    return " ".join(("" if are_digits else ",").join(map(str, row)) for row in rows)


def _find_components(path: decoding.ImagePath) -> list[components.ConnectedComponent]:
    """A large image is shrunk, which may leave small digits as dots. Then that part is read again."""
    planes, is_shrunk = decoding.decode_planes(path)
    if not is_shrunk:
        return _find_in_planes(planes)
    with suppress(components.ClutterError):
        if (found := _find_in_planes(planes)) and found[0].size >= MIN_SHARP_SIZE:
            return found
    detail = abs(planes[0] - filters.blur_plane(filters.blur_plane(planes[0])))
    detailed_pixels, margin = np.argwhere(detail >= detail.max() / 2), MIN_SHARP_SIZE // 2
    (top, left), (bottom, right) = (
        np.array([detailed_pixels.min(0) - margin, detailed_pixels.max(0) + margin]) / detail.shape
    )
    return _find_in_planes(decoding.decode_planes(path, (left, top, right, bottom))[0])


def _find_in_planes(planes: list[np.ndarray]) -> list[components.ConnectedComponent]:
    height, width = planes[0].shape
    if height > 3 * width:  # a tightly cropped 1 may show paper only in its corners
        planes = [
            *planes,
            np.pad(planes[0], width, constant_values=np.median(planes[0][[0, -1]][:, [0, -1]])),
        ]
    return next(filter(None, map(foreground.find_components, planes)), [])


def _normalize_digit(digit: components.ConnectedComponent) -> np.ndarray:
    # Where the pen was pressed lightly, the stroke counts in full.
    equalized = digit.to_plane() / np.maximum(
        ndimage.maximum_filter(digit.to_plane(), digit.size // 6 + 3), 0.25
    )
    return _center_by_mass(_scale_digit(_thicken_strokes(equalized), BOX_SIZE, Image.Resampling.BOX))


def _scale_digit(digit: np.ndarray, longest_side: int, resample: Image.Resampling) -> np.ndarray:
    height, width = (max(1, round(side * longest_side / max(digit.shape))) for side in digit.shape)
    return filters.resize_plane(digit, height, width, resample)


def _thicken_strokes(digit: np.ndarray) -> np.ndarray:
    """Thicken a pen line that shrinking would fade."""
    if max(digit.shape) < MIN_WORKING_SIZE:
        digit = _scale_digit(digit, MIN_WORKING_SIZE, Image.Resampling.BICUBIC)
    digit = foreground.stretch_contrast(digit)
    stroke, final_pixel = foreground.estimate_stroke_width(digit), max(digit.shape) / BOX_SIZE
    if (extra := round(MIN_STROKE_WIDTH * final_pixel - stroke)) > 0:
        return ndimage.maximum_filter(
            np.pad(digit, (extra // 2, extra - extra // 2)), extra + 1, mode="constant"
        )
    return digit


def _center_by_mass(digit: np.ndarray) -> np.ndarray:
    center = np.array(ndimage.center_of_mass(digit))
    top, left = np.clip(np.round(FRAME_SIZE / 2 - center), 0, FRAME_SIZE - np.array(digit.shape)).astype(int)
    frame = np.zeros((FRAME_SIZE, FRAME_SIZE), np.uint8)
    frame[top : top + digit.shape[0], left : left + digit.shape[1]] = np.round(255 * digit / digit.max())
    return frame
