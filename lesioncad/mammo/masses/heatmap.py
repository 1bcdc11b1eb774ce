"""The detector network's output maps, with test-time augmentation, and the heatmap's local maxima."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import PIL.Image
from scipy import ndimage as ndi

from lesioncad.kernels import map_in_threads

MAP_STRIDE = 4
"""Cell [j, i] of every map lies at the preprocessed pixel [MAP_STRIDE * j, MAP_STRIDE * i]."""

_UNCOMPUTED_LOGIT = -20.0


class Augmentation(NamedTuple):
    """One pass of test-time augmentation. Passes with the same penalty are averaged, and the highest mean counts."""

    downsampling: float
    is_transposed: float  # 0 or 1
    row_direction: float  # 1 or -1
    column_direction: float
    logit_penalty: float


@dataclass(frozen=True)
class MassDetector:
    network: Callable[[np.ndarray], list[np.ndarray]]
    output_names: Sequence[str]
    stride: int  # of the network's outputs
    size_multiple: int  # of its input
    augmentations: Sequence[Augmentation]
    max_candidates: int
    peak_radius: int  # in cells

    def predict_maps(
        self, pixels: np.ndarray, names: Sequence[str], window: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Return the (channels, rows, columns) logits of those outputs in `names` that the network has.

        `window` holds two opposite (row, column) corners. The network then runs only there, with its strides
        aligned as on all of `pixels`, and the logits elsewhere are very low.
        """
        names = [name for name in names if name in self.output_names]
        passes = map_in_threads(partial(self._predict_augmented, pixels, names, window), self.augmentations)
        penalties = np.array([augmentation.logit_penalty for augmentation in self.augmentations])
        maps = {}
        for name in names:
            stack = np.array([outputs[name] for outputs in passes])
            maps[name] = np.max([stack[penalties == value].mean(0) - value for value in set(penalties.tolist())], 0)
        return maps

    def _predict_augmented(
        self, pixels: np.ndarray, names: Sequence[str], window: np.ndarray | None, augmentation: Augmentation
    ) -> dict[str, np.ndarray]:
        """Run one pass, and map its outputs `names` back to the cells of `pixels`."""
        downsampling, is_transposed, *directions, _ = augmentation
        shape = np.maximum(np.round(np.divide(pixels.shape, downsampling)), 1).astype(int)
        resized = np.asarray(PIL.Image.fromarray(pixels).resize(shape[::-1].tolist(), PIL.Image.Resampling.HAMMING))
        # Air on all sides, as beyond an image's border in training.
        padding = [(self.stride, self.stride + -(size + 2 * self.stride) % self.size_multiple) for size in shape]
        flip = tuple(slice(None, None, int(direction)) for direction in directions)
        padded = np.pad(resized, padding)
        low, high = np.zeros(2, int), np.array(padded.shape)
        if window is not None:
            corners = self.size_multiple * np.round((window * shape / pixels.shape + self.stride) / self.size_multiple)
            low = np.clip(corners[0], 0, high - self.size_multiple).astype(int)
            high = np.clip(corners[1], low + self.size_multiple, high).astype(int)
        flipped = padded[tuple(map(slice, low, high))][flip]
        outputs = self.network(np.ascontiguousarray(flipped.T if is_transposed else flipped)[None, None])
        margins = np.column_stack([low, padded.shape - high]) // self.stride
        scale = shape / pixels.shape / self.stride
        map_shape = tuple(-(-size // MAP_STRIDE) for size in pixels.shape)

        def restore(logits: np.ndarray) -> np.ndarray:
            logits = np.pad((logits.T if is_transposed else logits)[flip], margins, constant_values=_UNCOMPUTED_LOGIT)
            return ndi.affine_transform(
                logits, MAP_STRIDE * scale, 0.5 * scale + 0.5, map_shape, order=1, mode="nearest"
            )

        return {name: np.array([*map(restore, outputs[self.output_names.index(name)][0])]) for name in names}

    def find_peaks(self, heatmap: np.ndarray, inside: np.ndarray) -> np.ndarray:
        """Return the (row, column) cells of the highest local maxima in the mask `inside`, highest first."""
        heatmap = np.where(inside, heatmap, -np.inf)
        cells = np.argwhere(inside & (heatmap == ndi.maximum_filter(heatmap, 2 * self.peak_radius + 1)))
        return cells[np.argsort(-heatmap[tuple(cells.T)], kind="stable")[: self.max_candidates]]
