"""The input of the mass networks: square pixels, normalized intensities, and the chest wall on the left."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import PIL.Image
from scipy import ndimage as ndi

from lesioncad.imaging.image import Image
from lesioncad.mammo.breast import Breast


@dataclass(frozen=True)
class Preprocessing:
    """The breast's `quantiles` map to `levels`, so that air is 0. Brighter values are clipped at `max_level`."""

    pixel_mm: float
    margin_mm: float  # around the breast's bounding box
    quantiles: Sequence[float]
    levels: Sequence[float]
    max_level: float

    def normalize_intensity(self, pixels: np.ndarray, tissue: np.ndarray) -> np.ndarray:
        """Map `pixels` piecewise linearly. `tissue` is a sample of the breast's intensities."""
        knots, inverse = np.unique(np.quantile(tissue.astype(float), self.quantiles), return_inverse=True)
        if len(knots) == 1:
            return np.where(pixels >= knots[0], np.float32(np.median(self.levels)), np.float32(0))
        levels = np.bincount(inverse, self.levels) / np.bincount(inverse)
        last_knot = knots[-1] + (self.max_level - levels[-1]) * (knots[-1] - knots[-2]) / (levels[-1] - levels[-2])
        return np.interp(pixels, [*knots, last_knot], [0, *levels[1:], self.max_level]).astype(np.float32)


def preprocess_mammogram(mammogram: Image, breast: Breast, preprocessing: Preprocessing) -> Image:
    """Return the breast's bounding box with a margin, as the networks take it."""
    source, mask = breast.orient_chest_left(mammogram), breast.orient_chest_left(breast.mask)
    shape = np.array(source.array.shape[1:])
    centers = (np.argwhere(mask.array[0]) + 0.5) * shape / mask.array.shape[1:]
    step = preprocessing.pixel_mm / source.spacing[1::-1]
    margin = preprocessing.margin_mm / preprocessing.pixel_mm
    low, high = centers.min(0) / step - margin, centers.max(0) / step + margin
    low, high = np.maximum(low, 0).astype(int), np.minimum(high, shape / step).astype(int)
    pixels = _downsample(source.array[0], low, high, step)
    to_source = np.diag([*step[::-1], 1, 1])
    to_source[:2, 3] = ((low + 0.5) * step - 0.5)[::-1]
    tissue = source.array[0][tuple(centers.astype(int).T)]
    return Image(preprocessing.normalize_intensity(pixels, tissue)[None], source.ijk_to_ras @ to_source)


def resample_to_grid(image: Image, grid: Image, stride: int = 1) -> np.ndarray:
    """Interpolate `image`, such as a mask of the same mammogram, at every `stride`th pixel of `grid`."""
    matrix = (image.ras_to_ijk @ grid.ijk_to_ras).round(9)
    shape = tuple(-(-size // stride) for size in grid.array.shape[1:])
    scale, offset = stride * matrix.diagonal()[1::-1], matrix[1::-1, 3]
    return ndi.affine_transform(
        image.array[0].astype(np.float32), np.diag(scale), offset, shape, order=1, mode="nearest"
    )


def extract_patch(pixels: np.ndarray, center: np.ndarray, step: float, size: int) -> np.ndarray:
    """Return (size, size) samples `step` pixels apart around `center` (column, row). Outside the image is 0."""
    oversampling = 2 if step > 2 else 1  # against aliasing
    half_width = step * size / 2
    left, top = np.maximum(center - half_width - 2, 0).astype(int)
    right, bottom = np.maximum(center + half_width + 3, 0).astype(int)
    block = PIL.Image.fromarray(pixels[top:bottom, left:right].astype(np.float32))
    x, y = (center + 0.5 - (left, top) - half_width).tolist()
    matrix = step / oversampling, 0, x, 0, step / oversampling, y
    patch = block.transform(
        (size * oversampling,) * 2, PIL.Image.Transform.AFFINE, matrix, PIL.Image.Resampling.BILINEAR
    )
    return np.asarray(patch.reduce(oversampling))


def _downsample(pixels: np.ndarray, low: np.ndarray, high: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return the output pixels from `low` to `high`. Rows are first averaged in integer groups, which is faster."""
    group = max(1, int(step[0] / 1.5))
    first = np.maximum((low - 1) * step, 0).astype(int)
    first[0] -= first[0] % group
    last = np.minimum(np.ceil((high + 1) * step), pixels.shape).astype(int)
    block = pixels[first[0] : last[0] - last[0] % group, first[1] : last[1]]
    bands = block.reshape(-1, group, block.shape[1]).sum(1, dtype=np.float32) / group
    start, stop = ((edge * step - first) / (group, 1) for edge in (low, high))
    (top, left), (bottom, right) = start, np.minimum(stop, bands.shape)
    rows, columns = (high - low).tolist()
    image = PIL.Image.fromarray(bands)
    return np.asarray(image.resize((columns, rows), PIL.Image.Resampling.HAMMING, (left, top, right, bottom)))
