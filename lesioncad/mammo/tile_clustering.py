"""A mammogram's tiles with their clusters at every threshold. Picklable, and needs only NumPy and SciPy."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from lesioncad.chaos.hierarchy import MAX_THETA, Hierarchy, Stability
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import crop_to_bounding_box

# Labels. Clusters follow from TISSUE, the largest, by falling size.
BACKGROUND, BORDER, PECTORAL, TISSUE = range(4)
EIGHT_CONNECTIVITY = np.ones((3, 3), bool)


@dataclass(frozen=True, eq=False)
class TileClustering:
    """Wherever `theta` is None, the automatic threshold applies."""

    zones: Image  # a cell for each tile, from BACKGROUND to TISSUE
    tile_pixels: tuple[int, int]  # rows and columns
    depth_mm: np.ndarray  # of each tile's center, from the breast's border
    tiles: np.ndarray  # the flat index in the grid of each clustered tile
    points: np.ndarray  # and its position in feature space
    hierarchy: Hierarchy
    method: str
    theta: float
    theta_note: str
    plateau: tuple[float, float] | None
    features: str = "paper"

    @property
    def theta_range(self) -> tuple[float, float]:
        return 0.0, MAX_THETA

    def stability(self) -> Stability:
        """Return thresholds, the number of clusters at each, and the sizes in tiles of the three largest."""
        return self.hierarchy.stability

    def labels_at(self, theta: float | None = None) -> np.ndarray:
        """Return each tile's label, as (rows, columns)."""
        labels = self.zones.array[0].astype(np.int32)
        labels.flat[self.tiles] = TISSUE + self.hierarchy.labels_at(self.theta if theta is None else theta)
        return labels

    def map_at(self, theta: float | None = None) -> Image:
        """Return the labels as an Image that is aligned with the mammogram."""
        return self.zones.with_array(self.labels_at(theta)[None])

    def get_region(self, ras: ArrayLike, theta: float | None = None) -> Image | None:
        """Return the cluster's connected component at `ras`; None if it is unclustered or over half of the tiles."""
        index = self.zones.find_voxel_index(ras)
        if index is None or self.zones.array[index] != TISSUE:
            return None
        labels = self.labels_at(theta)
        components, _ = ndi.label(labels == labels[index[1:]], EIGHT_CONNECTIVITY)
        region = components == components[index[1:]]
        return None if region.sum() > len(self.tiles) / 2 else self.to_pixel_mask(region)

    def to_pixel_mask(self, tiles: np.ndarray) -> Image:
        """Convert a mask of tiles to a mask on a block of the mammogram's own grid."""
        block = crop_to_bounding_box(self.zones.with_array(tiles[None]))
        height, width = self.tile_pixels
        scale = np.diag([1 / width, 1 / height, 1, 1])
        scale[:2, 3] = (scale.diagonal()[:2] - 1) / 2
        return Image(block.array.repeat(height, 1).repeat(width, 2), block.ijk_to_ras @ scale)
