"""The checks that a scan must pass before it is searched or clicked."""

import numpy as np

from lesioncad.errors import UnsupportedInputError
from lesioncad.imaging.hounsfield import EIGHT_BIT_MESSAGE, check_hounsfield
from lesioncad.imaging.image import Image

MAX_SLICE_MM = 5.0


def check_ct_volume(ct: Image) -> None:
    if not isinstance(ct, Image) or min(ct.array.shape) < 2:
        raise UnsupportedInputError(
            "Lymph nodes need a CT of several slices, as `read_ct` gives. Choose the whole series."
        )
    if ct.array.dtype.itemsize == 1:
        raise UnsupportedInputError(EIGHT_BIT_MESSAGE)


def check_searchable(ct: Image) -> None:
    check_ct_volume(ct)
    check_hounsfield(ct.array)
    # Measured normal to the slices, because a gantry tilt lengthens the step between them.
    slice_mm = max(1 / np.linalg.norm(ct.ras_to_ijk[:3, :3], axis=1).min(), ct.source.slice_mm)
    if slice_mm > MAX_SLICE_MM + 0.05:
        raise UnsupportedInputError(
            f"The slices are {slice_mm:.3g} mm thick, and Detect needs {MAX_SLICE_MM:g} mm or less. "
            "Choose a thinner reconstruction, or click a node to measure it."
        )
