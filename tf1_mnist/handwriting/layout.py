"""Group connected components into digits, and digits into rows in reading order."""

import itertools

import numpy as np
from scipy import spatial

from tf1_mnist.handwriting.components import ConnectedComponent

# All are fractions of a digit's height.
MAX_SPECK_SIZE = 0.2  # a shorter component is dust, unless it lies in the path of a stroke
MAX_TOUCHING_GAP = 0.1
MAX_NEAR_GAP = 0.3
MIN_DIGIT_HEIGHT = 0.7  # two components this tall, side by side, are two digits
MAX_DIGIT_WIDTH = 2


class SegmentationError(Exception):
    def __str__(self) -> str:
        return "has marks that cannot be told apart; write only digits, of one size, with gaps between them"


def group_into_rows(components: list[ConnectedComponent]) -> list[list[ConnectedComponent]]:
    """`components` come largest first."""
    merged: list[ConnectedComponent] = []
    for component in components:
        # Joining two strokes can connect a third one to them.
        while (
            index := next(
                (index for index, other in enumerate(merged) if _are_one_digit(other, component)), None
            )
        ) is not None:
            component = merged.pop(index).merge(component)
        merged.append(component)
    digit_size = max(merged, key=lambda component: component.ink.sum()).size
    small_components = [component for component in merged if component.size < digit_size / 2]

    rows: list[list[ConnectedComponent]] = []
    for digit in sorted(
        (component for component in merged if component.size >= digit_size / 2),
        key=lambda component: component.box[1],
    ):
        if digit.box[3] > MAX_DIGIT_WIDTH * digit.box[2]:
            raise SegmentationError
        # Following each row from digit to digit lets it slope.
        if row := next((row for row in rows if _overlap_vertically(row[-1], digit)), None):
            row.append(digit)
        else:
            rows.append([digit])
    if any(_is_punctuation(small, row) for small in small_components for row in rows):
        raise SegmentationError
    return sorted(rows, key=lambda row: row[0].box[0])


def _overlap_vertically(first: ConnectedComponent, second: ConnectedComponent) -> bool:
    (top, _, height, _), (top_2, _, height_2, _) = first.box, second.box
    return min(top + height, top_2 + height_2) - max(top, top_2) > 0.4 * min(height, height_2)


def _are_one_digit(first: ConnectedComponent, second: ConnectedComponent) -> bool:
    """Whether two components are strokes of one digit."""
    (top, left, height, width), (top_2, left_2, height_2, width_2) = first.box, second.box
    joint_height = max(top + height, top_2 + height_2) - min(top, top_2)  # of the two together
    joint_width = max(left + width, left_2 + width_2) - min(left, left_2)
    size = max(first.size, second.size)
    if max(joint_height - height - height_2, joint_width - width - width_2) > MAX_NEAR_GAP * size:
        return False
    gap = spatial.KDTree(first.pixels.T).query(second.pixels.T)[0].min() / size
    if min(first.size, second.size) < MAX_SPECK_SIZE * size:
        return gap < MAX_TOUCHING_GAP
    height_ratio = min(height, height_2) / max(height, height_2)
    if height_ratio > MIN_DIGIT_HEIGHT and _overlap_vertically(first, second):  # as in 41, or in an open 4
        return gap < MAX_TOUCHING_GAP and (joint_width < joint_height or height_ratio < 0.8)
    if (
        min(height, height_2) > MIN_DIGIT_HEIGHT * size and joint_height > height + height_2
    ):  # one above the other
        return gap < 2 * MAX_TOUCHING_GAP
    is_top_bar = height_ratio < MAX_NEAR_GAP and joint_width < width + width_2  # such as the top of a 5
    return gap < (2 * MAX_NEAR_GAP if is_top_bar else MAX_NEAR_GAP) and joint_width < 1.5 * joint_height


def _is_punctuation(small: ConnectedComponent, row: list[ConnectedComponent]) -> bool:
    """A decimal point, a minus or a very small digit: to omit it would give another number."""
    (top, left, height, _), (middle, center) = row[0].box, small.pixels.mean(axis=1)
    if small.size > MAX_SPECK_SIZE * height:
        return top < middle < top + height and left - height < center < row[-1].pixels[1].max() + height
    return any(
        before.pixels[1].max() < center < after.box[1]
        and abs(middle - before.pixels[0].max()) < MAX_SPECK_SIZE * height
        for before, after in itertools.pairwise(row)
    )


def looks_like_several_digits(digit: np.ndarray, confidence: float) -> bool:
    """For 28x28. A line through touching digits crosses more strokes, and the network is less confident."""
    ink = digit > 100
    height, width = ink.any(axis=1).sum(), ink.any(axis=0).sum()
    crossings = np.count_nonzero(ink[:, 1:] & ~ink[:, :-1]) / height
    return crossings + 0.4 * width / height > (2.35 if confidence > 0.8 else 2.0)
