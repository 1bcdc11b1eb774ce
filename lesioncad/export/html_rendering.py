"""Self-contained HTML pages from the templates beside this module."""

import base64
import io
from functools import cache
from typing import Any

import jinja2
import PIL.Image

from lesioncad import __version__
from lesioncad.atomic_write import StrPath, write_atomically
from lesioncad.export.key_image import CALIPER_COLORS, CONTOUR_COLOR, Contour
from lesioncad.findings.recist import round_half_up_mm
from lesioncad.review.report_text import format_site


def write_page(path: StrPath, template: str, **values: Any) -> None:
    """Render `template` with `values`, which are HTML-escaped."""
    page = _create_template_environment().get_template(template).render(version=__version__, **values)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", errors="replace")


def encode_data_url(contents: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(contents).decode()}"


def encode_jpeg_url(raster: PIL.Image.Image, quality: int = 90) -> str:
    file = io.BytesIO()
    raster.save(file, "JPEG", quality=quality, subsampling=0)
    return encode_data_url(file.getvalue(), "image/jpeg")


def decode_image_url(url: str) -> PIL.Image.Image:
    return PIL.Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def _format_svg_path(contour: Contour) -> str:
    return "".join("M" + " ".join(f"{x:.2f},{y:.2f}" for x, y in polygon.tolist()) + "Z" for polygon in contour)


def _format_percent(percent: float | None) -> str | None:
    return None if percent is None else f"{percent:+.1f}%"


@cache
def _create_template_environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader("lesioncad.export")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(mm=round_half_up_mm, percent=_format_percent, site=format_site, path=_format_svg_path)
    environment.globals.update(contour_color=CONTOUR_COLOR, caliper_colors=CALIPER_COLORS, reader="")
    return environment
