"""A lesion's attenuation relative to its surroundings, and the tissue that resembles it in a scan."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage as ndi

from lesioncad.follow_up.sampling import create_grid, get_voxel_positions, sample_hu
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import contains_points

_MARGIN_MM = 7  # around the mask: the surroundings, and the registration error that the search for seeds allows
_MIN_SPACING_MM, _MAX_VOXELS_PER_AXIS = 1.25, 48
_CORE_DEPTH_FRACTION = 0.7  # of the largest distance from the mask's surface
_RIM_MM = 1.5  # the partial volume outside the mask
_TOLERANCE_HU_RANGE = (60, 400)
_ENHANCEMENT_HU = 80  # by which another contrast phase may raise the attenuation


@dataclass(frozen=True, eq=False)
class Appearance:
    """The neighborhood of one lesion, on an isotropic RAS-aligned grid."""

    hu: Image  # NaN outside the scan
    distance_mm: np.ndarray  # from the lesion's mask; 0 inside it

    @classmethod
    def from_mask(cls, ct: Image, mask: Image) -> Self:
        corners = mask.get_corners()
        half_width_mm = np.ptp(corners, axis=0) / 2 + _MARGIN_MM
        spacing_mm = max(_MIN_SPACING_MM, 2 * half_width_mm.max() / _MAX_VOXELS_PER_AXIS)
        grid = create_grid(corners.mean(0), half_width_mm, spacing_mm)
        is_inside = contains_points(mask, get_voxel_positions(grid).reshape(-1, 3)).reshape(grid.array.shape)
        if not is_inside.any():  # the mask is thinner than a voxel of the grid
            is_inside[tuple(size // 2 for size in grid.array.shape)] = True
        return cls(Image(sample_hu(ct, grid), grid.ijk_to_ras), ndi.distance_transform_edt(~is_inside, spacing_mm))

    @property
    def is_inside(self) -> np.ndarray:
        return self.distance_mm == 0

    @property
    def is_core(self) -> np.ndarray:
        depth = ndi.distance_transform_edt(self.is_inside)
        return depth >= _CORE_DEPTH_FRACTION * depth.max()

    @property
    def is_searched(self) -> np.ndarray:
        return self.distance_mm <= _MARGIN_MM

    @property
    def lesion_hu(self) -> float:
        return self._compute_quantile(self.is_inside, 0.5)

    @property
    def contrast_hu(self) -> float:
        """The difference between the medians of the lesion and of its surroundings."""
        return self.lesion_hu - self._compute_quantile(self.distance_mm > _RIM_MM, 0.5)

    def is_similar(self, hu: np.ndarray) -> np.ndarray:
        """Return whether `hu` is nearer to the lesion than to the fat or lung around it. Soft tissues all are."""
        lesion_hu = self.lesion_hu
        background_hu = self._compute_quantile(self.distance_mm > _RIM_MM, 0.2)
        tolerance_hu = np.clip((lesion_hu - background_hu) / 2, *_TOLERANCE_HU_RANGE)
        return (hu > lesion_hu - tolerance_hu) & (hu < lesion_hu + tolerance_hu + _ENHANCEMENT_HU)

    def _compute_quantile(self, selection: np.ndarray, quantile: float) -> float:
        values = self.hu.array[selection & np.isfinite(self.hu.array)]
        return float(np.quantile(values, quantile)) if values.size else np.nan
