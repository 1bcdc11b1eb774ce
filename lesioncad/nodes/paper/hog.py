"""Felzenszwalb's histogram of oriented gradients: 31 features a cell."""

import numpy as np

from lesioncad.kernels import compile_kernel

FEATURES_PER_CELL = 31
_SIGNED, _UNSIGNED = 18, 9
# Tangents of 10, 30, 50 and 70 degrees, where the nearest of the directions 0, 20, ..., 80 changes.
_TAN_10, _TAN_30, _TAN_50, _TAN_70 = np.tan(np.radians([10, 30, 50, 70])).astype(np.float32)


def compute_hog(views: np.ndarray, cell_count: int = 5) -> np.ndarray:
    """Return [view, cell row, cell column, feature] of square `views`.

    The features are 18 signed directions, 9 unsigned ones, and the energy under each of the four normalizations.
    """
    view_count, side, _ = views.shape
    # Each pixel is weighted into the two nearest bins along each axis. Bin 0 is a border that is dropped.
    first_cell, second_weight = np.divmod((np.arange(side) + 0.5) * cell_count / side + 0.5, 1)
    features = np.empty((view_count, cell_count, cell_count, FEATURES_PER_CELL), np.float32)
    views = np.ascontiguousarray(views, np.float32)
    _compute_descriptors(views, first_cell.astype(np.uint64), second_weight.astype(np.float32), features)
    return features


@compile_kernel
def _compute_descriptors(
    views: np.ndarray, first_cell: np.ndarray, second_weight: np.ndarray, features: np.ndarray
) -> None:
    side, cell_count = views.shape[1], features.shape[1]
    magnitude, direction = np.empty(side * side, np.float32), np.empty(side * side, np.uint32)
    by_column = np.empty((side, _SIGNED, cell_count + 2), np.float32)
    histogram = np.empty((cell_count + 2, _SIGNED * (cell_count + 2)), np.float32)
    one = np.uint64(1)
    for view in range(len(views)):
        _compute_gradients(views[view].reshape(-1), side, magnitude, direction)
        # Pixels of a row go to different histograms, so no addition waits for the one before.
        by_column[:] = 0
        for row in range(1, side - 1):
            cell, weight = first_cell[row], second_weight[row]
            magnitudes, directions = magnitude[(row - 1) * side :], direction[(row - 1) * side :]
            for n in range(side - 2):
                second = magnitudes[n] * weight
                by_column[n + 1, directions[n], cell] += magnitudes[n] - second
                by_column[n + 1, directions[n], cell + one] += second
        histogram[:] = 0
        for column in range(1, side - 1):
            source, weight = by_column[column].reshape(-1), second_weight[column]
            left, right = histogram[first_cell[column]], histogram[first_cell[column] + one]
            for n in range(len(source)):
                left[n] += source[n] - source[n] * weight
                right[n] += source[n] * weight
        _normalize_blocks(histogram.reshape(cell_count + 2, _SIGNED, cell_count + 2), features[view])


@compile_kernel
def _compute_gradients(pixels: np.ndarray, side: int, magnitude: np.ndarray, direction: np.ndarray) -> None:
    """Entry n describes the pixel one row down and one column right of pixel n."""
    left, right, above, below = pixels[side:], pixels[side + 2 :], pixels[1:], pixels[2 * side + 1 :]
    for n in range(len(below)):
        dx, dy = right[n] - left[n], below[n] - above[n]
        x, y = abs(dx), abs(dy)
        magnitude[n] = np.sqrt(x * x + y * y)
        step = (y > _TAN_10 * x) + (y > _TAN_30 * x) + (y > _TAN_50 * x) + (y > _TAN_70 * x)
        step = _UNSIGNED - step if dx < 0 else step
        direction[n] = _SIGNED - step if dy < 0 and step > 0 else step


@compile_kernel
def _normalize_blocks(histogram: np.ndarray, features: np.ndarray) -> None:
    """Divide `histogram[column, direction, row]` by the energy of each 2 x 2 block that holds the cell, and clip it."""
    cell_count = len(features)
    energy, factor = (
        np.zeros((cell_count + 2, cell_count + 2), np.float32),
        np.empty((cell_count + 1, cell_count + 1), np.float32),
    )
    for row in range(cell_count + 2):
        for column in range(cell_count + 2):
            cell = histogram[min(max(column, 1), cell_count), :, min(max(row, 1), cell_count)]
            for n in range(_UNSIGNED):
                energy[row, column] += (cell[n] + cell[n + _UNSIGNED]) ** 2
    for row in range(cell_count + 1):
        for column in range(cell_count + 1):
            total = (
                energy[row, column] + energy[row, column + 1] + energy[row + 1, column] + energy[row + 1, column + 1]
            )
            factor[row, column] = 1 / np.sqrt(total + np.float32(1e-4))
    max_value, half, raw = np.float32(0.2), np.float32(0.5), np.zeros(_SIGNED + _UNSIGNED, np.float32)
    for row in range(cell_count):
        for column in range(cell_count):
            output = features[row, column]
            for n in range(_SIGNED):
                raw[n] = histogram[column + 1, n, row + 1]
            for n in range(_UNSIGNED):
                raw[_SIGNED + n] = raw[n] + raw[n + _UNSIGNED]
            output[:] = 0
            for block in range(4):
                scale, total = factor[row + block // 2, column + block % 2], np.float32(0)
                for n in range(_SIGNED + _UNSIGNED):
                    clipped = min(raw[n] * scale, max_value)
                    output[n] += half * clipped
                    total += clipped if n < _SIGNED else np.float32(0)
                output[_SIGNED + _UNSIGNED + block] = total / np.sqrt(np.float32(_SIGNED))
