"""The nipple and the chest wall of one view."""

import numpy as np

from lesioncad.findings.view_record import ViewRecord
from lesioncad.imaging.image import Image
from lesioncad.mammo.breast import Breast, find_breast
from lesioncad.mammo.study.nipple import find_nipple
from lesioncad.mammo.study.orientation import orient_upright, parse_orientation

_OBLIQUE_VIEWS = ("MLO", "LMO")
_DEFAULT_PECTORAL_SLOPE = -0.35  # mm outward for each mm down, where no muscle is detected in an oblique view


def find_landmarks(mammogram: Image, breast: Breast | None = None) -> ViewRecord:
    """Return a record with only the landmarks. `breast` is the result of `find_breast`, if it is at hand."""
    source = mammogram.source
    upright = orient_upright(mammogram, parse_orientation(source.patient_orientation, source.side))
    if breast is None or upright is not mammogram:
        breast = find_breast(upright)
    nipple = find_nipple(upright, breast)
    pixels = mammogram.to_ijk([nipple, *_find_chest_wall(breast, nipple, source.view)])[:, :2].round(1)
    return ViewRecord(
        nipple_pixel=tuple(pixels[0].tolist()),
        chest_wall_pixels=tuple(pixels[1:].ravel().tolist()),
        image_shape=mammogram.array.shape[1:],
    )


def _find_chest_wall(breast: Breast, nipple: np.ndarray, view: str) -> np.ndarray:
    """Return the RAS positions at which the muscle's edge, or else the image's, meets the first and the last row."""
    mask = breast.orient_chest_left(breast.mask)
    column_mm, row_mm, _ = mask.spacing
    wall_column = np.flatnonzero(mask.array[0].any(0))[0] - 0.5
    slope, intercept = 0.0, wall_column
    if view in _OBLIQUE_VIEWS:
        nipple_column, nipple_row, _ = mask.to_ijk(nipple)
        muscle = breast.orient_chest_left(breast.pectoral).array[0]
        if len(rows := np.flatnonzero(muscle.any(1))) > 1:
            slope, intercept = np.polyfit(rows, muscle.shape[1] - muscle[rows, ::-1].argmax(1), 1)
        if slope >= 0 or slope * nipple_row + intercept >= nipple_column:
            # In a well positioned view the muscle ends at the height of the nipple.
            slope = _DEFAULT_PECTORAL_SLOPE * row_mm / column_mm
            intercept = wall_column - slope * nipple_row
    return mask.to_ras([(slope * row + intercept, row, 0) for row in (0, mask.array.shape[1] - 1)])
