"""The sum of diameters over time, with the limits of partial response and of progression."""

from itertools import pairwise

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from lesioncad.follow_up.response import compute_limits_mm
from lesioncad.follow_up.timeline import Timeline

_SIZE = (400, 112)
_LEFT, _RIGHT, _TOP, _BOTTOM = 36, 318, 20, 90  # of the plot area, in pixels
_SUPERSAMPLING = 3  # Pillow does not antialias lines
_TEXT_COLOR, _SUM_COLOR = (200, 200, 200), (80, 200, 255)
_LIMIT_COLORS = {"PR": (65, 215, 100), "PD": (255, 110, 90)}


def render_sum_plot(timeline: Timeline, current_index: int) -> np.ndarray:
    """Return an RGBA image. The limits are those that apply to the time point `current_index`."""
    image = PIL.Image.new("RGBA", (_SIZE[0] * _SUPERSAMPLING, _SIZE[1] * _SUPERSAMPLING), (25, 25, 25))
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(11 * _SUPERSAMPLING)
    time_points = timeline.time_points
    sums_mm = {index: mm for index, point in enumerate(time_points) if (mm := point.response.sum_mm) is not None}
    if 0 not in sums_mm:
        draw.text((image.width / 2, image.height / 2), "The baseline has no target", _TEXT_COLOR, font, anchor="mm")
        return np.asarray(image.reduce(_SUPERSAMPLING))
    nadir_index = min((index for index in sums_mm if index < max(current_index, 1)), key=sums_mm.__getitem__)
    limits_mm = dict(zip(_LIMIT_COLORS, compute_limits_mm(sums_mm[0], sums_mm[nadir_index]), strict=True))
    days = [point.day for point in time_points if point.day is not None]
    has_days = len(days) == len(time_points) and all(earlier < later for earlier, later in pairwise(days))
    times = np.array(days if has_days else range(len(time_points)))
    xs = np.interp(times, (times[0], times[-1]), (_LEFT, _RIGHT)) * _SUPERSAMPLING
    values_mm = [*sums_mm.values(), *limits_mm.values()]

    def get_y(length_mm: float) -> float:
        return float(np.interp(length_mm, (min(values_mm), max(values_mm)), (_BOTTOM, _TOP))) * _SUPERSAMPLING

    # The two limits may coincide, so the label of the upper one is above its line, and the other below.
    for (name, limit_mm), anchor in zip(sorted(limits_mm.items(), key=lambda item: item[1]), ("lt", "ls"), strict=True):
        y, color = get_y(limit_mm), _LIMIT_COLORS[name]
        draw.line((xs[0], y, xs[-1], y), color, _SUPERSAMPLING // 2)
        draw.text(
            (xs[-1] + 24 * _SUPERSAMPLING, y + (3 if anchor == "lt" else -3)),
            f"{name} at {limit_mm}",
            color,
            font,
            anchor=anchor,
        )
    draw.line([(xs[index], get_y(sum_mm)) for index, sum_mm in sums_mm.items()], _SUM_COLOR, 2 * _SUPERSAMPLING)
    for index, x in enumerate(xs):
        label = "baseline" if index == 0 else f"day {times[index]}" if has_days else str(index)
        draw.text((x, image.height - 3 * _SUPERSAMPLING), label, _TEXT_COLOR, font, anchor="ms")
        if index in sums_mm:
            y, radius = get_y(sums_mm[index]), (5 if index == current_index else 3) * _SUPERSAMPLING
            draw.circle((x, y), radius, _SUM_COLOR)
            text = f"{sums_mm[index]}{' nadir' * (0 < index == nadir_index)}"
            draw.text((x, y - 8 * _SUPERSAMPLING), text, _TEXT_COLOR, font, anchor="ms")
    return np.asarray(image.reduce(_SUPERSAMPLING))
