"""Heat maps over time, with a title and axes.

They are drawn with Pillow: a figure of Matplotlib would cost more than a small model's validation.
"""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from ..training.media import Picture
from .fonts import font_for

LINE = 18  # pixels for a line of text
_FONT_SIZE = 15
_WIDTH = 720
_LEFT = 84
_RIGHT = 12
_PLOT_WIDTH = _WIDTH - _LEFT - _RIGHT
_TICK = 4
_MOST_TIME_TICKS = 8


def plot(
    title: str,
    panels: Mapping[str, np.ndarray],
    row_labels: Sequence[tuple[float, str]],
    frame_seconds: float,
    height: int,
) -> Picture:
    """Draw matrices one above another, with the same colours and the same time axis.

    Args:
        title: cut short if it does not fit on a line.
        panels: [frames, rows] matrices by their captions. Row 0 is drawn at the bottom.
        row_labels: (row, text) in rising order. One that would overlap the last is left out.
        frame_seconds: the length of a frame.
        height: of each panel, in pixels.
    """
    pitch = height + LINE + _TICK
    image = Image.new("RGB", (_WIDTH, 2 * LINE + 2 * _TICK + len(panels) * pitch), "white")
    draw = ImageDraw.Draw(image)
    _write(draw, (_TICK, _TICK), title, "la", _WIDTH - 2 * _TICK)
    longest = max(1, *map(len, panels.values()))
    for number, (caption, pixels) in enumerate(zip(panels, _coloured(panels), strict=True)):
        bottom = LINE + _TICK + (number + 1) * pitch
        _write(draw, (_LEFT, bottom - height - 1), caption, "ld", _PLOT_WIDTH)
        rows, frames, _ = pixels.shape
        if width := round(_PLOT_WIDTH * frames / longest):
            panel = Image.fromarray(pixels).resize((width, height), Image.Resampling.BOX)
            image.paste(panel, (_LEFT, bottom - height))
        places = [(bottom - (row + 0.5) * height / rows, text) for row, text in row_labels]
        _draw_row_labels(draw, places)
    _draw_time_axis(draw, bottom, longest * frame_seconds)
    return Picture(np.asarray(image))


def _coloured(panels: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """Each matrix as [rows, frames, 3] pixels. They are coloured together, to share a scale."""
    pixels = Picture.heat_map(np.concatenate(list(panels.values()))).pixels
    return np.split(pixels, np.cumsum([len(matrix) for matrix in panels.values()])[:-1], axis=1)


def _draw_row_labels(draw: ImageDraw.ImageDraw, places: Sequence[tuple[float, str]]) -> None:
    last = math.inf
    for y, text in places:
        if last - y >= _FONT_SIZE:
            draw.line([(_LEFT - _TICK, y), (_LEFT - 1, y)], "black")
            _write(draw, (_LEFT - 2 * _TICK, y), text, "rm", _LEFT - 2 * _TICK)
            last = y


def _draw_time_axis(draw: ImageDraw.ImageDraw, y: int, end: float) -> None:
    steps = (digit * 10.0**power for power in itertools.count(-2) for digit in (1, 2, 5))
    step = next(step for step in steps if end / step <= _MOST_TIME_TICKS)
    for time in np.arange(0, end * 0.97, step):  # A label at the very end would be cut off.
        x = _LEFT + _PLOT_WIDTH * time / end
        draw.line([(x, y), (x, y + _TICK)], "black")
        _write(draw, (x, y + _TICK), f"{time:g} s", "ma", _PLOT_WIDTH)


def _write(
    draw: ImageDraw.ImageDraw, place: tuple[float, float], text: str, anchor: str, room: int
) -> None:
    """Write one line of at most `room` pixels. `anchor` is Pillow's, such as "la" for top left."""
    text = " ".join(text.split())[:room]
    font = font_for(text, _FONT_SIZE)
    while (length := font.getlength(text)) > room:
        text = text[: min(int(len(text) * room / length), len(text) - 2)] + "…"
    draw.text(place, text, "black", font, anchor)
