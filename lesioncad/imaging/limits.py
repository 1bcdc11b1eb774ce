"""Image size limits. Readers check a header against them before they allocate memory."""

from collections.abc import Sequence
from math import prod

from lesioncad.errors import LimitExceededError

MAX_CT_SIDE = 5_000
MAX_CT_VOXELS = 2_000_000_000
MAX_MAMMOGRAM_PIXELS = 150_000_000


def check_ct_size(shape: Sequence[int]) -> None:
    if max(shape) > MAX_CT_SIDE or prod(shape) > MAX_CT_VOXELS:
        raise LimitExceededError(
            f"The scan has {' x '.join(map(str, shape[::-1]))} voxels, and the limit is {MAX_CT_SIDE:,} slices, rows "
            f"or columns and {MAX_CT_VOXELS:,} voxels. Crop it to the chest or abdomen."
        )


def check_mammogram_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_MAMMOGRAM_PIXELS:
        raise LimitExceededError(
            f"The image has {columns} x {rows} pixels, and the limit is {MAX_MAMMOGRAM_PIXELS // 10**6} megapixels. "
            "Crop it, or scale it down to 0.05 mm per pixel."
        )
