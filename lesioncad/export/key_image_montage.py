"""Key images with their overlays, rasterized into one color image."""

from math import ceil

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from lesioncad.export.html_rendering import decode_image_url
from lesioncad.export.key_image import CALIPER_COLORS, CONTOUR_COLOR, KeyImage

_TILE_SIZE = 512  # pixels
_TITLE_HEIGHT = 40
_COLUMN_COUNT = 2


def render_montage(title: str, key_images: list[KeyImage]) -> np.ndarray:
    """Return `key_images` in rows under `title`, as uint8 RGB of shape (rows, columns, 3)."""
    height = _TITLE_HEIGHT + _TILE_SIZE * ceil(len(key_images) / _COLUMN_COUNT)
    montage = PIL.Image.new("RGB", (_COLUMN_COUNT * _TILE_SIZE, height))
    _draw_text(ImageDraw.Draw(montage), (8, _TITLE_HEIGHT / 2), title, "lm", size=24)
    for index, key_image in enumerate(key_images):
        row, column = divmod(index, _COLUMN_COUNT)
        montage.paste(_render_tile(key_image), (column * _TILE_SIZE + 2, _TITLE_HEIGHT + row * _TILE_SIZE + 2))
    return np.asarray(montage)


def _render_tile(key_image: KeyImage) -> PIL.Image.Image:
    pixels_per_mm = (_TILE_SIZE - 4) / max(key_image.size_mm)
    width, height = (max(1, round(mm * pixels_per_mm)) for mm in key_image.size_mm)
    tile = decode_image_url(key_image.url).resize((width, height), PIL.Image.Resampling.BICUBIC).convert("RGB")
    draw = ImageDraw.Draw(tile)

    def draw_line(coordinates_mm: np.ndarray | list[float], color: str) -> None:
        draw.line((np.ravel(coordinates_mm) * pixels_per_mm).tolist(), color, width=2, joint="curve")

    for contour in key_image.contours:
        for polygon in contour:
            draw_line(polygon, CONTOUR_COLOR)
    for axis, endpoints in key_image.calipers:
        draw_line(endpoints, CALIPER_COLORS[axis])
    for _, (x, y, w, h) in key_image.boxes:
        draw_line([x, y, x + w, y, x + w, y + h, x, y + h, x, y], CALIPER_COLORS["short"])
    if labels := key_image.orientation_labels:
        _draw_text(draw, (8, height / 2), labels[0], "lm")
        _draw_text(draw, (width / 2, 8), labels[1], "mt")
    draw.line([width - 12 - key_image.scale_mm * pixels_per_mm, height - 12, width - 12, height - 12], "white", 2)
    _draw_text(draw, (width - 12, height - 18), f"{key_image.scale_mm} mm", "rb")
    _draw_text(draw, (8, height - 8), key_image.caption, "lb")
    return tile


def _draw_text(
    draw: ImageDraw.ImageDraw, position: tuple[float, float], text: str, anchor: str, size: int = 18
) -> None:
    draw.text(position, text, "white", ImageFont.load_default(size), anchor, stroke_width=1, stroke_fill="black")
