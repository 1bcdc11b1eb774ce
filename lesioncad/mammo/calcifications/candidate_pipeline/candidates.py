"""Local maxima of contrast, and their classification as other, calcification or vessel wall."""

from dataclasses import dataclass

import numpy as np

from lesioncad.kernels import compile_kernel, map_in_threads
from lesioncad.mammo.calcifications.candidate_pipeline.contrast import CELL_SIZE, Contrast
from lesioncad.models.network import Network

_CLASS_COUNT = 3
_BATCH_SIZE = 128


@dataclass(frozen=True, eq=False)
class Candidates:
    pixels: np.ndarray  # (candidates, 2): row and column in the resampled image
    height: np.ndarray  # in units of noise

    @property
    def cells(self) -> tuple[np.ndarray, ...]:
        return tuple(self.pixels.T // CELL_SIZE)

    def __getitem__(self, selection: slice | np.ndarray) -> "Candidates":
        return Candidates(self.pixels[selection], self.height[selection])


def find_candidates(contrast: Contrast, min_height: float, max_candidates_per_cm2: float) -> Candidates:
    """Return the highest local maxima of at thresholds `min_height` times the noise, in row order."""
    maxima = np.empty((contrast.detail.size // 9 + 1, 2), np.int32)
    pixels = maxima[: _find_maxima(contrast.detail, min_height * contrast.noise, maxima)]
    height = contrast.detail[tuple(pixels.T)] / contrast.noise[tuple(pixels.T // CELL_SIZE)]
    highest = np.argsort(-height, kind="stable")[: max(200, round(max_candidates_per_cm2 * contrast.area_cm2))]
    return Candidates(pixels, height)[np.sort(highest)]


def _create_network_inputs(
    contrast: Contrast, candidates: Candidates, source_pixel_mm: float, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each candidate's patches at 1 and 3 pixels a sample, in units of noise, and its three features."""
    patches = np.empty((len(candidates.pixels), 2, size, size), np.float32)
    _extract_patches(contrast.image.array[0], candidates.pixels, contrast.noise[candidates.cells], patches)
    patches -= patches.mean((2, 3), keepdims=True)
    # Soft clipping keeps a bright neighbor or a steep gradient from dominating the patch.
    patches /= 5 * np.sqrt(1 + np.abs(patches) / 15)
    coarseness = np.full(len(patches), np.log2(source_pixel_mm / 0.1))
    features = np.column_stack([np.log(candidates.height / 4), 3 * contrast.roughness[candidates.cells], coarseness])
    return patches, features.astype(np.float32)


def classify_candidates(
    contrast: Contrast, candidates: Candidates, source_pixel_mm: float, network: Network, patch_size: int
) -> np.ndarray:
    """Return the (candidates, 3) class probabilities."""

    def classify_batch(first: int) -> np.ndarray:
        return network(
            *_create_network_inputs(contrast, candidates[first : first + _BATCH_SIZE], source_pixel_mm, patch_size)
        )[0]

    return np.concatenate(
        [np.empty((0, _CLASS_COUNT)), *map_in_threads(classify_batch, range(0, len(candidates.pixels), _BATCH_SIZE))]
    )


@compile_kernel
def _find_maxima(detail: np.ndarray, thresholds: np.ndarray, maxima: np.ndarray) -> int:
    """Write the pixels above their cell's limit that are the highest of 5 x 5; of equal ones, the first."""
    count = 0
    for row in range(2, len(detail) - 2):
        for cell in range(thresholds.shape[1]):
            limit = thresholds[row // CELL_SIZE, cell]
            if limit == np.inf:
                continue
            for column in range(max(cell * CELL_SIZE, 2), min(cell * CELL_SIZE + CELL_SIZE, detail.shape[1] - 2)):
                value = detail[row, np.uint64(column)]
                if value > limit and value > detail[row, column - 1] and value >= detail[row, column + 1]:
                    highest = True
                    for offset in range(25):
                        other = detail[row + offset // 5 - 2, column + offset % 5 - 2]
                        highest &= value > other if offset < 12 else value >= other
                    if highest:
                        maxima[count, 0], maxima[count, 1] = row, column
                        count += 1
    return count


@compile_kernel
def _extract_patches(image: np.ndarray, pixels: np.ndarray, noise: np.ndarray, patches: np.ndarray) -> None:
    size = patches.shape[-1]
    last_row, last_column = image.shape[0] - 2, image.shape[1] - 2
    for index in range(len(pixels)):
        row, column = pixels[index, 0], pixels[index, 1]
        center, scale = image[row, column], np.float32(1) / noise[index]
        for j in range(size):
            near_row = min(max(row + j - size // 2, 0), last_row)
            wide_row = min(max(row + 3 * (j - size // 2), 1), last_row)
            for i in range(size):
                near = image[near_row, min(max(column + i - size // 2, 0), last_column)]
                first = np.uint64(min(max(column + 3 * (i - size // 2), 1), last_column) - 1)
                total = np.float32(0)
                for line in range(np.uint64(wide_row - 1), np.uint64(wide_row + 2)):
                    total += image[line, first] + image[line, first + np.uint64(1)] + image[line, first + np.uint64(2)]
                patches[index, 0, j, i] = (near - center) * scale
                patches[index, 1, j, i] = (total / 9 - center) * scale
