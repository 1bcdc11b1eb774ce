"""The resampled breast, its band-pass contrast, and the noise level that the contrast is divided by."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from lesioncad.imaging.image import Image
from lesioncad.kernels import add_scaled, compile_kernel, map_in_threads
from lesioncad.mammo.breast import Breast
from lesioncad.mammo.calcifications.resampling import compute_grid_matrix, resample_block

CELL_SIZE = 16  # pixels

_STRIP_CELLS = 16
_BRIGHTNESS_BINS = 24


@dataclass(frozen=True)
class ContrastParameters:
    pixel_mm: float
    min_depth_mm: float  # the skin and a film's edge have bright specks of their own
    blurs_mm: Sequence[float]  # contrast is the difference of these two Gaussians
    blur_radii: Sequence[int]  # pixels
    local_noise_weight: float = 0.5  # where the local noise exceeds that of equally bright cells; 0.5 elsewhere

    def create_gaussians(self) -> list[np.ndarray]:
        offsets_mm = [np.arange(-radius, radius + 1) * self.pixel_mm for radius in self.blur_radii]
        curves = [np.exp(-0.5 * (x / sigma) ** 2) for x, sigma in zip(offsets_mm, self.blurs_mm, strict=True)]
        return [(curve / curve.sum()).astype(np.float32) for curve in curves]


@dataclass(frozen=True, eq=False)
class Contrast:
    """The chest wall is on the left. `noise`, `roughness` and `depth_mm` have one value a cell."""

    pixel_mm: float
    image: Image
    detail: np.ndarray
    noise: np.ndarray  # the standard deviation of `detail`; infinite where nothing is searched
    roughness: np.ndarray  # the log of the local noise over that of equally bright cells
    depth_mm: np.ndarray

    @property
    def area_cm2(self) -> float:
        return float(np.isfinite(self.noise).sum()) * (CELL_SIZE * self.pixel_mm / 10) ** 2


def measure_contrast(mammogram: Image, breast: Breast, parameters: ContrastParameters) -> Contrast:
    source = breast.orient_chest_left(mammogram)
    narrow, wide = parameters.create_gaussians()
    step = parameters.pixel_mm / source.spacing[1::-1]
    rows, columns = (np.array(source.array.shape[1:]) / step / CELL_SIZE + 1e-6).astype(int)
    centers = np.ix_((np.arange(rows) + 0.5) * CELL_SIZE * step[0], (np.arange(columns) + 0.5) * CELL_SIZE * step[1])
    depth = breast.depth_mm.array[0][breast.compute_map_indices(mammogram, *centers)]
    is_searched = depth >= parameters.min_depth_mm
    pixels, detail = np.zeros((2, rows * CELL_SIZE, columns * CELL_SIZE), np.float32)
    brightness, mean_deviation = np.zeros((2, rows, columns), np.float32)

    def get_strip_cells(top: int) -> tuple[slice, slice]:
        """Return the searched cells of the strip at row `top`, with a margin for the outermost patches."""
        used = np.flatnonzero(is_searched[max(top - 2, 0) : top + _STRIP_CELLS + 2].any(0))
        column_cells = slice(max(used[0] - 2, 0), min(used[-1] + 3, columns)) if used.size else slice(0, 0)
        return slice(top, min(top + _STRIP_CELLS, rows)), column_cells

    def resample_strip(cells: tuple[slice, slice]) -> None:
        box = tuple(slice(part.start * CELL_SIZE, part.stop * CELL_SIZE) for part in cells)
        pixels[box] = resample_block(source.array[0], box, step)

    def filter_strip(cells: tuple[slice, slice]) -> None:
        row_cells, column_cells = cells
        bounds = (
            row_cells.start * CELL_SIZE,
            row_cells.stop * CELL_SIZE,
            column_cells.start * CELL_SIZE,
            column_cells.stop * CELL_SIZE,
        )
        lines = np.empty((2, bounds[3] - bounds[2] + len(wide) - 1), np.float32)
        _filter_block(pixels, *bounds, narrow, wide, lines, detail, brightness, mean_deviation)

    strips = [cells for cells in map(get_strip_cells, range(0, rows, _STRIP_CELLS)) if cells[1].stop]
    map_in_threads(resample_strip, strips)
    map_in_threads(filter_strip, strips)
    image = Image(pixels[None] if pixels.size else np.zeros((1, 1, 1), np.float32), compute_grid_matrix(source, step))
    noise, roughness = _estimate_noise(brightness, mean_deviation, is_searched, parameters.local_noise_weight)
    return Contrast(parameters.pixel_mm, image, detail, noise, roughness, depth)


def _estimate_noise(
    brightness: np.ndarray, mean_deviation: np.ndarray, is_searched: np.ndarray, local_noise_weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted geometric mean of the local noise and that of equally bright cells, and the roughness.

    A monotonic intensity curve scales contrast and noise alike, so their ratio does not depend on it.
    """
    noise, roughness = np.full(mean_deviation.shape, np.inf, np.float32), np.zeros(mean_deviation.shape, np.float32)
    if not is_searched.any():
        return noise, roughness
    # Saturated areas and drawn test images have no noise at all.
    floor = max(
        0.2 * np.median(mean_deviation[is_searched]),
        2e-4 * np.ptp(brightness[is_searched]),
        1e-6 * abs(brightness).max(),
    )
    log_noise = np.log(np.maximum(mean_deviation[is_searched], floor + 1e-30) * np.sqrt(np.pi / 2))
    values = brightness[is_searched]
    bins = np.array_split(np.argsort(values, kind="stable"), np.clip(len(values) // 100, 1, _BRIGHTNESS_BINS))
    expected = np.interp(values, [np.median(values[b]) for b in bins], [np.median(log_noise[b]) for b in bins])
    roughness[is_searched] = np.clip(log_noise - expected, -1, 1)
    roughness = ndi.gaussian_filter(ndi.median_filter(roughness, 3), 1.5)
    noise[is_searched] = np.exp(expected + (roughness * np.where(roughness > 0, local_noise_weight, 0.5))[is_searched])
    return noise, roughness


@compile_kernel
def _filter_block(
    pixels: np.ndarray,
    top: int,
    bottom: int,
    left: int,
    right: int,
    narrow: np.ndarray,
    wide: np.ndarray,
    lines: np.ndarray,
    detail: np.ndarray,
    brightness: np.ndarray,
    mean_deviation: np.ndarray,
) -> None:
    """Write the difference of Gaussians in a block, and each cell's mean value and mean absolute difference."""
    width, padding = right - left, len(wide) // 2
    for row in range(top, bottom):
        out = detail[row, left:right]
        for index in range(2):
            weights, sign = (narrow, np.float32(1)) if index == 0 else (wide, np.float32(-1))
            radius, line = len(weights) // 2, lines[index]
            line[:] = 0
            middle = line[padding : padding + width]
            for tap in range(len(weights)):
                add_scaled(middle, pixels[min(max(row + tap - radius, 0), len(pixels) - 1), left:right], weights[tap])
            line[:padding], line[padding + width :] = middle[0], middle[-1]
            for tap in range(len(weights)):
                add_scaled(out, line[padding - radius + tap :], sign * weights[tap])
        for cell in range(left // CELL_SIZE, right // CELL_SIZE):
            total = absolute = np.float32(0)
            for column in range(np.uint64(cell * CELL_SIZE), np.uint64(cell * CELL_SIZE + CELL_SIZE)):
                total += pixels[row, column]
                absolute += abs(detail[row, column])
            brightness[row // CELL_SIZE, cell] += total / CELL_SIZE**2
            mean_deviation[row // CELL_SIZE, cell] += absolute / CELL_SIZE**2
