"""Resampling of a mammogram to the square pixels of a calcification detector."""

import numpy as np
import PIL.Image

from lesioncad.imaging.image import Image


def resample_block(pixels: np.ndarray, box: tuple[slice, ...], step: np.ndarray) -> np.ndarray:
    """Return the block `box` of the bicubic resampling of `pixels` with a (row, column) `step`."""
    low, high = np.array([[part.start, part.stop] for part in box]).T
    first = np.maximum(low * step - 2 * step - 3, 0).astype(int)
    last = np.minimum(high * step + 2 * step + 3, pixels.shape).astype(int)
    block = PIL.Image.fromarray(np.ascontiguousarray(pixels[first[0] : last[0], first[1] : last[1]], np.float32))
    (top, left), (bottom, right) = low * step - first, np.minimum(high * step, last) - first
    rows, columns = (high - low).tolist()
    return np.asarray(block.resize((columns, rows), PIL.Image.Resampling.BICUBIC, (left, top, right, bottom)))


def compute_grid_matrix(source: Image, step: np.ndarray) -> np.ndarray:
    """Return the IJK-to-RAS matrix of `source` after resampling with a (row, column) `step`."""
    to_source = np.diag([*step[::-1], 1, 1])
    to_source[:2, 3] = (step[::-1] - 1) / 2
    return source.ijk_to_ras @ to_source
