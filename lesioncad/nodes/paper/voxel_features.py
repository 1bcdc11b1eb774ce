"""The candidate forest's features, for each voxel of a coarse grid. Stored forests depend on their order."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from lesioncad.imaging.image import Image
from lesioncad.kernels import map_in_threads
from lesioncad.nodes.localizer import SearchRegion, compute_position_features
from lesioncad.nodes.paper.filters import apply_box_filter, apply_gaussian_filter, compute_blobness
from lesioncad.nodes.resampling import resample_to_lattice

SPACING_MM = 2.5  # every third voxel, at the paper's resolution
_SIGMAS = (1.0, 1.6, 2.56, 4.1)  # in voxels; consecutive pairs give the differences of Gaussians
_RADII = (1, 2, 4)  # the paper's 3, 6 and 12 voxels
_MARGIN_MM = 10.0
_MAP_COUNT = 9
_POSITION_FEATURE_COUNT = 4
FEATURE_COUNT = _MAP_COUNT * (1 + len(_RADII)) + _POSITION_FEATURE_COUNT


@dataclass(frozen=True)
class VoxelFeatures:
    grid: Image
    indices: np.ndarray  # flat indices into `grid` of the voxels that pass the prescreening
    ras: np.ndarray
    values: np.ndarray  # [feature, voxel]


def compute_voxel_features(ct: Image, search: SearchRegion) -> VoxelFeatures:
    grid = resample_to_lattice(ct, search.low - _MARGIN_MM, search.high + _MARGIN_MM, SPACING_MM)
    hu = grid.array
    windowed = hu.clip(-130, 200)
    # Enhanced vessels and bone map to the value of fat, so a node that touches them is still a blob.
    vessel_suppressed = np.minimum(hu + 100, 2 * (190 - hu)).clip(0, 130)
    inputs = [*((windowed, sigma) for sigma in _SIGMAS), *((vessel_suppressed, sigma) for sigma in _SIGMAS[:2])]
    smoothed = map_in_threads(lambda arguments: apply_gaussian_filter(*arguments), inputs)
    maps = [hu.clip(-300, 400), *(smoothed[index] - smoothed[index + 1] for index in range(3))]
    maps += map_in_threads(compute_blobness, smoothed[:3] + smoothed[4:])

    # The prescreening drops the interior of large organs, which is most of the soft tissue.
    has_contrast = (smoothed[0] - smoothed[3] > 2) | (maps[7] + maps[8] > 0.3)
    indices = np.flatnonzero((hu > -30) & (hu < 220) & has_contrast)
    ras = grid.to_ras(np.column_stack(np.unravel_index(indices, hu.shape)[::-1]))
    is_searched = search.contains(ras)
    indices, ras = indices[is_searched], ras[is_searched]
    values = np.empty((FEATURE_COUNT, len(indices)), np.float32)
    row_groups = np.split(values[:-_POSITION_FEATURE_COUNT], _MAP_COUNT)
    map_in_threads(partial(_fill_rows, indices), zip(maps, row_groups, strict=True))
    values[-_POSITION_FEATURE_COUNT:] = compute_position_features(search.anatomy, ras)
    return VoxelFeatures(grid, indices, ras, values)


def _fill_rows(indices: np.ndarray, map_and_rows: tuple[np.ndarray, np.ndarray]) -> None:
    feature_map, rows = map_and_rows
    rows[0] = feature_map.take(indices)
    for row, radius in zip(rows[1:], _RADII, strict=True):
        row[:] = apply_box_filter(feature_map, radius).take(indices)
