"""MNIST digits rendered into the forms in which people make their own. None is a real photograph."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import ExifTags, Image, ImageFilter, ImageOps

Random = np.random.Generator


def _draw_strokes(
    digit: np.ndarray, rng: Random, page: tuple[int, int] = (400, 300), size: int = 0
) -> np.ndarray:
    """Ink from 0 to 1, [height, width]: the 28x28 digit enlarged with crisp edges, anywhere on the page."""
    size = size or int(rng.uniform(0.4, 0.95) * min(page))
    large = np.asarray(Image.fromarray(digit).resize((size, size), Image.Resampling.BICUBIC), np.float32)
    top, left = rng.integers(page[1] - size + 1), rng.integers(page[0] - size + 1)
    sheet = np.zeros(page[::-1], np.float32)
    sheet[top : top + size, left : left + size] = np.clip((large - 70) / 70, 0, 1)
    return sheet


def _to_image(brightness: np.ndarray) -> Image.Image:
    return Image.fromarray(np.clip(255 * brightness, 0, 255).round().astype(np.uint8))


def _colorize(strokes: np.ndarray, paper: tuple[float, ...], pen: tuple[float, ...]) -> np.ndarray:
    return np.array(paper, np.float32) + strokes[..., None] * np.subtract(pen, paper, dtype=np.float32)


def _skeletonize(strokes: np.ndarray) -> np.ndarray:
    """Zhang and Suen's thinning, down to one pixel."""
    mask, before = np.pad(strokes > 0.5, 1), -1
    clockwise = [(1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1)]
    while mask.sum() != before:
        before = mask.sum()
        for offset in (0, 4):
            ring = np.roll([np.roll(mask, shift, (0, 1)) for shift in clockwise], offset, 0)
            neighbours, crossings = ring.sum(0), (~ring & np.roll(ring, -1, 0)).sum(0)
            inside = ring[2] & ring[4] & (ring[0] | ring[6])
            mask &= ~((neighbours >= 2) & (neighbours <= 6) & (crossings == 1) & ~inside)
    return mask[1:-1, 1:-1]


def render_paint(digit: np.ndarray, rng: Random) -> Image.Image:
    return _to_image(1.0 - (_draw_strokes(digit, rng) > 0.5))


def render_chalk(digit: np.ndarray, rng: Random) -> Image.Image:
    return _to_image(_colorize(_draw_strokes(digit, rng), (0.1, 0.25, 0.15), (0.9, 0.9, 0.85)))


def render_small_off_centre(digit: np.ndarray, rng: Random) -> Image.Image:
    return _to_image(1 - _draw_strokes(digit, rng, (1400, 900), size=int(rng.integers(28, 80))))


def render_cropped_tight(digit: np.ndarray, rng: Random) -> Image.Image:
    strokes = _to_image(_draw_strokes(digit, rng))
    return _to_image(1 - np.asarray(strokes.crop(strokes.getbbox())) / 255)


def render_thin_pen(digit: np.ndarray, rng: Random) -> Image.Image:
    return _to_image(1.0 - _skeletonize(_draw_strokes(digit, rng, (150, 150), size=140)))


def render_thick_marker(digit: np.ndarray, rng: Random) -> Image.Image:
    return _to_image(1 - _draw_strokes(digit, rng, (200, 200), size=168)).filter(ImageFilter.MinFilter(9))


def render_thick_on_black(digit: np.ndarray, rng: Random) -> Image.Image:
    return ImageOps.invert(render_thick_marker(digit, rng))


def render_colour(digit: np.ndarray, rng: Random) -> Image.Image:
    paper = rng.uniform(0, 1, 3)
    pen = (paper + rng.uniform(0.3, 0.7, 3)) % 1
    return _to_image(_colorize(_draw_strokes(digit, rng), tuple(paper), tuple(pen)))


def render_palette(digit: np.ndarray, rng: Random) -> Image.Image:
    return _to_image(_colorize(_draw_strokes(digit, rng), (1, 1, 0.8), (0.8, 0, 0))).quantize(8)


def render_transparent(digit: np.ndarray, rng: Random) -> Image.Image:
    opacity = _to_image(_draw_strokes(digit, rng))
    image = Image.new("RGB", opacity.size, str(rng.choice(["black", "white", "blue"])))
    image.putalpha(opacity)
    return image


def render_sixteen_bits(digit: np.ndarray, rng: Random) -> Image.Image:
    return Image.fromarray((60000 - 50000 * _draw_strokes(digit, rng)).astype(np.uint16))


def render_scan(digit: np.ndarray, rng: Random) -> Image.Image:
    """Pencil on grainy paper, with dust."""
    strokes = _draw_strokes(digit, rng, (600, 800), size=int(rng.integers(120, 400)))
    brightness = 0.92 - 0.45 * strokes + rng.normal(0, 0.03, strokes.shape)
    for top, left in rng.integers(597, size=(10, 2)):
        brightness[top : top + 3, left : left + 3] = 0.2
    return _to_image(brightness)


def render_photo(digit: np.ndarray, rng: Random, page: tuple[int, int] = (800, 600)) -> Image.Image:
    return _simulate_camera(_draw_strokes(digit, rng, page), rng)


def render_ruled_paper(digit: np.ndarray, rng: Random) -> Image.Image:
    """Lined or squared, slightly rotated, with lines a quarter to two thirds as strong as the ink."""
    strokes = _draw_strokes(digit, rng, (800, 600), size=int(rng.integers(150, 500)))
    down, across = np.indices(strokes.shape)
    slope, spacing, thickness = rng.uniform((-0.1, 50, 2), (0.1, 200, 6))
    positions = [down + slope * across, across - slope * down][: rng.integers(1, 3)]
    lines = np.any([(position + spacing / 2) % spacing < thickness for position in positions], axis=0)
    return _simulate_camera(np.maximum(strokes, rng.uniform(0.25, 0.67) * lines), rng)


def _simulate_camera(strokes: np.ndarray, rng: Random) -> Image.Image:
    """Blue ink under light that fades across the page, with the edge of a shadow and sensor noise."""
    down, across = np.indices(strokes.shape, np.float32) / max(strokes.shape) - 0.45
    fade, edge = (np.cos(angle) * down + np.sin(angle) * across for angle in rng.uniform(0, 2 * np.pi, 2))
    light = (0.75 + 0.4 * fade) * (0.85 + 0.15 * np.tanh(40 * (edge - rng.uniform(-0.3, 0.3))))
    lit = _colorize(strokes, (0.98, 0.95, 0.88), (0.15, 0.2, 0.5)) * light[..., None]
    return _to_image(lit + 0.02 * rng.standard_normal((*strokes.shape, 1), np.float32))


def render_on_a_desk(digit: np.ndarray, rng: Random) -> Image.Image:
    """A sheet at a slight angle, with the dark desk in view around it."""
    desk = (70, 45, 30)
    sheet = render_photo(digit, rng, (500, 400)).rotate(
        rng.uniform(-6, 6), Image.Resampling.BILINEAR, True, fillcolor=desk
    )
    image = Image.new("RGB", (700, 580), desk)
    image.paste(sheet, tuple(rng.integers(20, 110, 2)))
    return image


def render_rotated_by_exif(digit: np.ndarray, rng: Random) -> Image.Image:
    orientation, degrees = [(3, 180), (6, 90), (8, 270)][rng.integers(3)]
    image = render_photo(digit, rng).rotate(degrees, expand=True)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return image


def render_plot(digit: np.ndarray, rng: Random) -> Image.Image:
    """By matplotlib's `imshow`, in any color map. Half have axes, and some a color bar and a title."""
    figure = Figure()
    axes = figure.subplots()
    common_maps = ["viridis", "gray", "binary", "jet", "hot", "Blues"]
    color_map = rng.choice(common_maps if rng.random() < 0.5 else sorted(colormaps))
    plotted = axes.imshow(digit, cmap=str(color_map))
    if rng.random() < 0.5:
        axes.set_axis_off()
    elif rng.random() < 0.3:
        figure.colorbar(plotted)
        axes.set_title("sample 12")
    figure.savefig(file := io.BytesIO())
    return Image.open(file)


def render_bordered(digit: np.ndarray, rng: Random) -> Image.Image:
    """Light on black in a white border, or the reverse."""
    size = int(rng.choice([28, 112, 280]))
    image = Image.fromarray(digit).resize((size, size), Image.Resampling.BICUBIC)
    bordered = ImageOps.expand(image, int(rng.integers(2, size // 2)), 255)
    return bordered if rng.random() < 0.5 else ImageOps.invert(bordered)


def render_number(
    rows: Sequence[np.ndarray] | np.ndarray, rng: Random, gap: tuple[float, float] = (0.15, 0.6)
) -> Image.Image:
    """A photo of rows of digits. `gap` is the range of their spacing, as a fraction of their height."""
    page = np.zeros((160 * len(rows) + 100, 150 * max(map(len, rows)) + 100), np.float32)
    for line, row in enumerate(rows):
        left = int(rng.integers(30, 60))
        for digit in row:
            strokes = _draw_strokes(digit, rng, (120, 120), size=int(rng.integers(95, 115)))
            strokes = strokes[:, slice(*np.flatnonzero(strokes.any(axis=0))[[0, -1]])]
            region = page[50 + 160 * line :, left:][:120, : strokes.shape[1]]
            np.maximum(region, strokes, out=region)
            left += strokes.shape[1] + int(75 * rng.uniform(*gap))
    return _simulate_camera(page, rng)


FORMS: dict[str, Callable[[np.ndarray, Random], Image.Image]] = {
    "paint.png": render_paint,
    "chalk.png": render_chalk,
    "small-off-centre.png": render_small_off_centre,
    "cropped-tight.bmp": render_cropped_tight,
    "thin-pen.png": render_thin_pen,
    "thick-marker.png": render_thick_marker,
    "thick-on-black.png": render_thick_on_black,
    "colour.png": render_colour,
    "palette.gif": render_palette,
    "transparent.png": render_transparent,
    "sixteen-bits.png": render_sixteen_bits,
    "scan.tiff": render_scan,
    "photo.jpg": render_photo,
    "ruled-paper.jpg": render_ruled_paper,
    "on-a-desk.jpg": render_on_a_desk,
    "rotated-by-exif.jpg": render_rotated_by_exif,
    "plot.png": render_plot,
    "bordered.png": render_bordered,
}


def write_images(form: str, digits: np.ndarray, directory: Path) -> list[Path]:
    """Save each [28, 28] uint8 digit in this form."""
    rng = np.random.default_rng(0)
    paths = [directory / f"{index}-{form}" for index in range(len(digits))]
    for digit, path in zip(digits, paths, strict=True):
        image = FORMS[form](digit, rng)
        image.save(path, exif=image.getexif() or b"")
    return paths
