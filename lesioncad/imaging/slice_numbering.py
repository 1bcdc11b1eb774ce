"""The DICOM series and image numbers of a CT's slices, by which a radiology report locates a finding."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class SliceNumbering(NamedTuple):
    """Holds only numbers, so `SliceNumbering(*json.loads(json.dumps(numbering)))` restores it."""

    normal: tuple[float, ...]  # the RAS unit vector perpendicular to the slices
    offsets_mm: tuple[float, ...]  # of each slice along `normal`, ascending
    series_numbers: tuple[int, ...]
    image_numbers: tuple[int, ...]  # InstanceNumber, or the frame number in a multi-frame file

    def find_numbers(self, ras: ArrayLike, image_corners: np.ndarray) -> tuple[int, int] | None:
        """Return the series and image number of the slice nearest to `ras`.

        Return None unless the (8, 3) RAS `image_corners` still span exactly these slices, because the numbers of a
        moved or cropped image would be wrong.
        """
        offsets_mm, corner_offsets_mm = np.array(self.offsets_mm), image_corners @ self.normal
        margins_mm = np.array([offsets_mm[0] - corner_offsets_mm.min(), corner_offsets_mm.max() - offsets_mm[-1]])
        if np.ptp(margins_mm) > 0.1 or not 0 < margins_mm[0] < np.diff(offsets_mm).max():
            return None
        index = int(np.abs(offsets_mm - np.asarray(ras) @ self.normal).argmin())
        return self.series_numbers[index], self.image_numbers[index]
