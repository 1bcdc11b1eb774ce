"""The paper's seven features of each tile, and their Karhunen-Loève transform."""

import numpy as np
from scipy.special import entr

from lesioncad.kernels import compile_kernel, map_in_threads

FEATURES = ("mean", "variance", "skewness", "kurtosis", "energy", "entropy", "contrast")
GRAY_LEVEL_COUNT = 32
_KEPT_VARIANCE = 0.9


def compute_tile_features(
    pixels: np.ndarray, tile: tuple[int, int], is_selected: np.ndarray, window: tuple[float, float]
) -> np.ndarray:
    """Return a row for each selected tile of a grid that starts at the first pixel.

    `window` is the range of values that becomes 0 to GREY_LEVELS. The last three features are those of the symmetric
    co-occurrence matrix of horizontal and vertical neighbors.
    """
    height, width = tile
    total = 2 * (height * (width - 1) + width * (height - 1))
    entropies = entr(np.arange(total + 1) / total)
    low, high = window

    def compute_row(row: int) -> np.ndarray:
        columns = np.flatnonzero(is_selected[row])
        band = pixels[row * height : (row + 1) * height, columns[0] * width : (columns[-1] + 1) * width]
        band = np.subtract(band, np.float32(low), dtype=np.float32, order="C")
        band *= np.float32(GRAY_LEVEL_COUNT / (high - low))
        levels = band.clip(0, GRAY_LEVEL_COUNT - 1).astype(np.uint8)
        features = np.empty((len(columns), len(FEATURES)))
        left_columns = (columns - columns[0]) * width
        _compute_row_features(
            band,
            levels,
            left_columns,
            width,
            entropies,
            np.zeros((2, GRAY_LEVEL_COUNT, GRAY_LEVEL_COUNT), np.int32),
            features,
        )
        return features

    return np.concatenate(map_in_threads(compute_row, np.flatnonzero(is_selected.any(1)).tolist()))


def compute_principal_components(features: np.ndarray) -> np.ndarray:
    """Project the normalized features on the fewest principal axes that keep 90% of their variance."""
    deviation = features.std(0)
    normalized = (features - features.mean(0)) / np.where(deviation > 1e-9, deviation, np.inf)
    variances, axes = np.linalg.eigh(normalized.T @ normalized)
    component_count = np.searchsorted(variances[::-1].cumsum(), _KEPT_VARIANCE * variances.sum()) + 1
    axes = axes[:, ::-1][:, :component_count]
    return normalized @ (axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(component_count)]))


@compile_kernel
def _compute_row_features(
    band: np.ndarray,
    levels: np.ndarray,
    left_columns: np.ndarray,
    width: int,
    entropies: np.ndarray,
    pairs: np.ndarray,
    out: np.ndarray,
) -> None:
    height, total = len(band), len(entropies) - 1
    area, columns = height * width, np.uint64(width)  # unsigned indices need no check for wraparound
    one = np.uint64(1)
    for tile in range(len(left_columns)):
        left = np.uint64(left_columns[tile])
        mean = second = third = fourth = 0.0
        for row in range(height):
            for column in range(columns):
                mean += band[row, left + column]
        mean /= area
        for row in range(height):
            for column in range(columns):
                offset = band[row, left + column] - mean
                second += offset * offset
                third += offset * offset * offset
                fourth += offset * offset * offset * offset
            for column in range(columns - one):
                pairs[0, levels[row, left + column], levels[row, left + column + one]] += 1
                if row:
                    pairs[1, levels[row - 1, left + column], levels[row, left + column]] += 1
            if row:
                pairs[1, levels[row - 1, left + columns - one], levels[row, left + columns - one]] += 1
        energy = entropy = contrast = 0.0
        for a in range(GRAY_LEVEL_COUNT):
            for b in range(a + 1):
                count = pairs[0, a, b] + pairs[0, b, a] + pairs[1, a, b] + pairs[1, b, a]
                if count:
                    pairs[0, a, b] = pairs[0, b, a] = pairs[1, a, b] = pairs[1, b, a] = 0
                    cells = 1 if a == b else 2
                    energy += cells * (count / total) ** 2
                    entropy += cells * entropies[count]
                    contrast += cells * (a - b) ** 2 * count / total
        variance = second / area
        is_constant = variance < 1e-12
        out[tile, 0], out[tile, 1] = mean, variance
        out[tile, 2] = 0.0 if is_constant else third / area / variance**1.5
        out[tile, 3] = 0.0 if is_constant else fourth / area / variance**2 - 3
        out[tile, 4], out[tile, 5], out[tile, 6] = energy, entropy, contrast
