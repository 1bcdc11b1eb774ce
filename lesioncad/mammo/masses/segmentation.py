"""The mask of one mass, as logits on the segmenter's grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import PIL.Image
from scipy import ndimage as ndi

from lesioncad.imaging.image import Image

_PADDING = 4  # cells, so that interpolation never reads outside the logits


@dataclass(frozen=True, eq=False)
class MassSegmentation:
    """Positions are (column, row), and all lengths are in pixels of the preprocessed image."""

    logits: np.ndarray  # positive inside
    origin: np.ndarray  # of the first cell
    cell_size: float
    mass_logit: float = 0
    malignancy_logit: float = 0

    @cached_property
    def points(self) -> np.ndarray:
        """The centers of the cells inside the mask."""
        return self.origin + self.cell_size * np.argwhere(self.logits > 0)[:, ::-1]

    @property
    def center(self) -> np.ndarray:
        return self.points.mean(0)

    @property
    def radius(self) -> float:
        """Of the disk with the same area."""
        return self.cell_size * float(np.sqrt(len(self.points) / np.pi))

    def compute_distance(self, point: np.ndarray) -> float:
        """Return the Chebyshev distance from `point` to the mask; 0 inside it."""
        return max(0.0, float(np.abs(self.points - point).max(1).min()) - self.cell_size / 2)

    def to_mask(self, source: Image, grid: Image) -> Image:
        """Return the mask on a block of `source`, the image that was preprocessed to `grid`."""
        rows, columns = ndi.find_objects((self.logits > 0).view(np.uint8))[0]
        bounds = self.origin + self.cell_size * np.array(
            [[columns.start - 1, rows.start - 1], [columns.stop, rows.stop]]
        )
        to_source = source.ras_to_ijk @ grid.ijk_to_ras
        scale, offset = to_source.diagonal()[:2].round(9), to_source[:2, 3].round(6)
        low, high = np.clip(np.round(bounds * scale + offset) + np.array([[0], [1]]), 0, source.array.shape[:0:-1])
        padded = np.pad(self.logits, _PADDING, constant_values=self.logits.min(initial=-1))
        box = ((np.array([low, high]) - 0.5 - offset) / scale - self.origin) / self.cell_size + _PADDING + 0.5
        (left, top), (right, bottom) = low.astype(int).tolist(), high.astype(int).tolist()
        resized = PIL.Image.fromarray(padded).resize(
            (right - left, bottom - top), PIL.Image.Resampling.BILINEAR, np.clip(box, 0, len(padded)).ravel().tolist()
        )
        logits = np.asarray(resized)[None]
        block = source.crop((slice(0, 1), slice(top, bottom), slice(left, right)))
        return block.with_array(logits >= min(0, logits.max()))
