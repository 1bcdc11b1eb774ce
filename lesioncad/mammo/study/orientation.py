"""The orientation of a mammogram's array, from DICOM's PatientOrientation."""

from typing import NamedTuple

import numpy as np

from lesioncad.imaging.image import Image


class Orientation(NamedTuple):
    """The default is the common storage: rows run between chest wall and nipple, and the axilla is at the top."""

    is_transposed: bool = False
    anterior_step: int = 0  # along a row, after any transposition; 0 if it is unknown
    is_upside_down: bool = False  # after any transposition


def parse_orientation(patient_orientation: str, side: str) -> Orientation:
    """Interpret two labels such as "A FR". `side` is needed to tell lateral from medial."""
    labels = patient_orientation.split()
    if len(labels) != 2 or all(label[0] not in "AP" for label in labels):
        return Orientation()
    is_transposed = labels[1][0] in "AP"
    along_row, along_column = labels[::-1] if is_transposed else labels
    is_upside_down = "H" in along_column if "H" in along_column or "F" in along_column else along_column[0] == side
    return Orientation(is_transposed, 1 if along_row[0] == "A" else -1, is_upside_down)


def orient_upright(mammogram: Image, orientation: Orientation) -> Image:
    """Return a view of `mammogram` in the default Orientation, with unchanged RAS positions."""
    array, matrix = mammogram.array, mammogram.ijk_to_ras
    if orientation.is_transposed:
        array, matrix = array.transpose(0, 2, 1), matrix[:, [1, 0, 2, 3]]
    if orientation.is_upside_down:
        flip = np.diag([1.0, -1, 1, 1])
        flip[1, 3] = array.shape[1] - 1
        array, matrix = array[:, ::-1], matrix @ flip
    return mammogram if array is mammogram.array else Image(array, matrix, mammogram.source)
