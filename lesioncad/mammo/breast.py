"""The breast in a film or digital mammogram, without labels, tape or scanner bars."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import ndimage as ndi

from lesioncad.errors import InputError
from lesioncad.imaging.burned_in_text import SCANNED_DOCUMENT_MESSAGE, find_text_boxes
from lesioncad.imaging.image import Image
from lesioncad.imaging.image_cache import cache_per_image
from lesioncad.mammo.pectoral import find_pectoral

MAP_PIXEL_MM = 1.0
_SAMPLED_ROWS_PER_CELL = 4
_MIN_PART_RADIUS_MM = 6  # a radius: bars, tape and lettering are thinner than the breast
_MAX_BAR_WIDTH_MM = 12
_MIN_SECOND_BREAST_FRACTION = 0.4  # of the larger one, in a cleavage view
_MIN_TISSUE_FRACTION, _TYPICAL_TISSUE_FRACTION = 0.05, 0.6  # of the range up to the brightest tissue
_LEVEL_COUNT = 208
_LEVEL_WINDOW = 40  # levels


@dataclass(frozen=True, eq=False)
class Breast:
    """Maps with cells of about 1 mm, which cover the whole mammogram exactly."""

    mask: Image  # the muscle included
    chest_side: Literal["left", "right"]  # of the array: "left" is column 0
    depth_mm: Image  # from the nearest edge of the mask, whether skin or the edge of the image
    intensity: Image
    text_mask: Image | None = None  # the cells with burned-in text, which `mask` excludes

    @cached_property
    def pectoral(self) -> Image:
        """The mask of the pectoral muscle; empty if none is detected."""
        if "CC" in self.intensity.source.view:
            return self.mask.with_array(np.zeros_like(self.mask.array))
        intensity, mask = self.orient_chest_left(self.intensity), self.orient_chest_left(self.mask)
        muscle = find_pectoral(intensity.array[0], mask.array[0], intensity.spacing[1::-1])
        return self.mask.with_array(muscle[None, :, :: self.outward_step])

    @property
    def outward_step(self) -> int:
        """The step along a row that leads away from the chest wall."""
        return 1 if self.chest_side == "left" else -1

    def orient_chest_left(self, image: Image) -> Image:
        """Return a view of `image` with the chest wall at column 0 and unchanged RAS positions."""
        mirror = np.diag([self.outward_step, 1.0, 1, 1])
        mirror[0, 3] = image.array.shape[2] - 1 if self.outward_step < 0 else 0
        return Image(image.array[..., :: self.outward_step], image.ijk_to_ras @ mirror)

    def compute_map_indices(
        self, mammogram: Image, row_offsets: np.ndarray, column_offsets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the maps' (row, column) indices for offsets in pixels from the top and from the chest wall."""
        rows, columns = self.mask.array.shape[1:]
        row = np.minimum(row_offsets * rows / mammogram.array.shape[1], rows - 1).astype(int)
        column = np.minimum(column_offsets * columns / mammogram.array.shape[2], columns - 1).astype(int)
        return row, column if self.outward_step > 0 else columns - 1 - column


def check_mammogram(mammogram: Image) -> None:
    if not isinstance(mammogram, Image):
        raise InputError("A mammogram must be an Image. Make one with `read_mammogram` or `Image(array, ijk_to_ras)`.")
    if mammogram.array.shape[0] != 1:
        raise InputError(
            f"This image has {mammogram.array.shape[0]} slices, and a mammogram has one. "
            "Choose a 2D mammogram; tomosynthesis and CT are not supported here."
        )


def find_breast(mammogram: Image) -> Breast:
    """Segment the breast, cached per image. A mirrored image gives exactly the mirrored result."""
    check_mammogram(mammogram)
    return _compute_breast(mammogram)


@cache_per_image
def _compute_breast(mammogram: Image) -> Breast:
    if mammogram.array.dtype.kind == "f" and not np.isfinite(mammogram.array).all():
        raise InputError("The mammogram holds values that are not numbers. Export it again from its source.")
    coarse = _downsample_image(mammogram)
    intensity, cell_mm = coarse.array[0], coarse.spacing[1::-1]
    if min(intensity.shape) < 2:
        raise InputError("The image is too narrow to hold a breast. Check the pixel size, and give the whole view.")
    if intensity.min() == intensity.max():
        raise InputError("The mammogram is blank. Export it again from its source.")
    # Everything below sees one orientation, whichever of the two it is given.
    is_flipped = intensity.tobytes() > intensity[:, ::-1].tobytes()
    step = -1 if is_flipped else 1
    mask = _segment_breast(np.ascontiguousarray(intensity[:, ::step]), cell_mm)
    outward_step = 1 if _is_chest_left(mask) else -1
    mask, outward_step = mask[:, ::step], outward_step * step
    is_text = _find_text_cells(mammogram.array[0], mask.shape)
    # The border of the text is no skin, so the depth around it is unchanged.
    depth, mask = _compute_depth_mm(mask, cell_mm) * ~is_text, mask & ~is_text
    if not mask.any():
        raise InputError(SCANNED_DOCUMENT_MESSAGE)
    return Breast(
        mask=coarse.with_array(np.ascontiguousarray(mask)[None]),
        intensity=coarse,
        chest_side="left" if outward_step == 1 else "right",
        depth_mm=coarse.with_array(depth[None].astype(np.float32)),
        text_mask=coarse.with_array(is_text[None]),
    )


def _find_text_cells(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return which cells of a grid of `shape` over the 2D array `pixels` overlap a line of text."""
    is_text, scale = np.zeros(shape, bool), np.divide(shape, pixels.shape)
    for rows, columns in find_text_boxes(pixels):
        top, left = np.floor(scale * (rows.start, columns.start)).astype(int)
        bottom, right = np.ceil(scale * (rows.stop, columns.stop)).astype(int)
        is_text[top:bottom, left:right] = True
    return is_text


def _downsample_image(mammogram: Image) -> Image:
    """Return the means of cells that lie symmetrically about the middle column."""
    pixels = mammogram.array[0]
    shape = np.array(pixels.shape)
    rows, columns = np.clip(np.round(shape * mammogram.spacing[1::-1] / MAP_PIXEL_MM), 1, shape).astype(int)
    sampled_rows = (
        (np.arange(rows * _SAMPLED_ROWS_PER_CELL) + 0.5) * shape[0] / (rows * _SAMPLED_ROWS_PER_CELL)
    ).astype(int)
    bands = pixels[sampled_rows].reshape(rows, _SAMPLED_ROWS_PER_CELL, -1).sum(1, dtype=float)
    edges = np.arange(columns) * shape[1] // columns
    widths = np.diff(edges, append=shape[1])
    forwards, backwards = (np.add.reduceat(side, edges, axis=1) / widths for side in (bands, bands[:, ::-1]))
    scale = np.diag([shape[1] / columns, shape[0] / rows, 1, 1])
    scale[:2, 3] = (scale.diagonal()[:2] - 1) / 2
    return Image(
        (forwards + backwards[:, ::-1])[None] / (2 * _SAMPLED_ROWS_PER_CELL),
        mammogram.ijk_to_ras @ scale,
        mammogram.source,
    )


def _segment_breast(intensity: np.ndarray, cell_mm: np.ndarray) -> np.ndarray:
    intensity = _remove_white_margins(_remove_padding(intensity), cell_mm)
    content_box = ndi.find_objects((intensity > intensity.min()).view(np.uint8))[0]  # without any padding
    mask = np.zeros(intensity.shape, bool)
    bright = _fill_small_holes(intensity[content_box] > _find_skin_threshold(intensity[content_box], intensity.min()))
    bright &= ~_find_scanner_bars(intensity[content_box], bright, cell_mm)
    depth = _compute_depth_mm(bright, cell_mm)
    radius = min(_MIN_PART_RADIUS_MM, depth.max() / 2)
    cores, _ = ndi.label(depth > radius)
    if not cores.any():
        raise InputError("No breast was found in this image. Check that it is a mammogram, with tissue bright.")
    sizes = np.bincount(cores[cores > 0])
    core = (sizes >= _MIN_SECOND_BREAST_FRACTION * sizes.max())[cores]
    # Dilating by more than `radius` restores the nipple and the corners.
    parts, _ = ndi.label(bright & (ndi.distance_transform_edt(~core, cell_mm) <= 1.6 * radius))
    mask[content_box] = ndi.binary_fill_holes(np.isin(parts, parts[core]))
    return mask


def _remove_padding(intensity: np.ndarray) -> np.ndarray:
    """Set constant padding to the minimum: one value that fills all corners and much of the border."""
    value, span = intensity[0, 0], np.ptp(intensity)
    is_same = np.abs(intensity - value) <= 0.002 * span
    edge = np.concatenate([is_same[0], is_same[-1], is_same[:, 0], is_same[:, -1]])
    if (
        value < intensity.min() + _MIN_TISSUE_FRACTION * span
        or edge.mean() < 0.4
        or not is_same[[0, -1, -1], [-1, 0, -1]].all()
    ):
        return intensity
    outside = np.pad(np.zeros(intensity.shape, bool), 2, constant_values=True)
    flat = ndi.binary_opening(outside | np.pad(is_same, 2), np.ones((3, 3)), border_value=1)
    fill = ndi.binary_dilation(ndi.binary_propagation(outside, mask=flat) & ~outside, iterations=2)[2:-2, 2:-2]
    cleared = np.where(fill, intensity.min(), intensity)
    return cleared if cleared.max() > cleared.min() else intensity


def _remove_white_margins(intensity: np.ndarray, cell_mm: np.ndarray) -> np.ndarray:
    """Set wide white margins to the minimum. A collimator's shadow can be larger than the breast."""
    white, cleared = intensity > intensity.max() - 0.15 * np.ptp(intensity), intensity.copy()
    for lines, target, mm in ((white, cleared, cell_mm[0]), (white.T, cleared.T, cell_mm[1])):
        for step in (1, -1):
            width = int((lines[::step].mean(1) > 0.95).argmin())
            if width * mm >= _MAX_BAR_WIDTH_MM:
                target[::step][: width + 2] = intensity.min()
    return cleared if cleared.max() > cleared.min() else intensity


def _fill_small_holes(bright: np.ndarray) -> np.ndarray:
    """Fill small holes, since processed images show fat as black. Air inside a film's bright frame is larger."""
    dark, _ = ndi.label(~bright)
    is_hole = np.bincount(dark.ravel()) < 0.03 * bright.sum()
    is_hole[np.concatenate([dark[0], dark[-1], dark[:, 0], dark[:, -1]])] = False
    return bright | is_hole[dark]


def _find_skin_threshold(intensity: np.ndarray, minimum: float) -> float:
    """Return the lowest level with a short contour. Noise lengthens contours below the skin, and tissue above it.

    A contour's shape does not depend on the intensity curve; only the loose bounds on the level do.
    """
    span = np.quantile(intensity, 0.97) - minimum
    gamma = _estimate_gamma(intensity - minimum, span)
    is_tissue = intensity >= minimum + _MIN_TISSUE_FRACTION**gamma * span
    tissue = np.median(intensity[is_tissue])
    # The air that counts is that beside the breast: a film's fog is brighter than any padding around it.
    heights = is_tissue.sum(0)
    adjacent_columns = intensity[:, heights >= 0.25 * heights.max()]
    air = np.quantile(adjacent_columns, 0.03) if (adjacent_columns == minimum).mean() < 0.01 else minimum
    levels = air + (tissue - air) * np.geomspace(0.02, 0.45, _LEVEL_COUNT) ** gamma
    steps = np.searchsorted(levels, intensity)
    lengths = np.zeros(_LEVEL_COUNT + 1)
    for first, second in ((steps[1:], steps[:-1]), (steps[:, 1:], steps[:, :-1])):
        lengths += np.bincount(np.minimum(first, second).ravel(), minlength=_LEVEL_COUNT + 1)
        lengths -= np.bincount(np.maximum(first, second).ravel(), minlength=_LEVEL_COUNT + 1)
    lengths = lengths.cumsum()[:-1]
    # Fog on a film has smooth contours too, but they sweep over a wide area as the level rises.
    areas = intensity.size - np.bincount(steps.ravel(), minlength=_LEVEL_COUNT + 1).cumsum()[:-1]
    area_changes = areas[:-_LEVEL_WINDOW] - areas[_LEVEL_WINDOW:]
    lengths = lengths[:-_LEVEL_WINDOW]
    is_stable = area_changes <= 1.3 * area_changes.min() + 0.3 * lengths.min()
    return float(levels[np.argmax(is_stable & (lengths <= 1.15 * lengths[is_stable].min()))])


def _estimate_gamma(intensity: np.ndarray, span: float) -> float:
    """Return the gamma that would make a typical mammogram this dark. A high gamma brings fat close to air."""
    median_fraction = np.median(intensity[intensity >= _MIN_TISSUE_FRACTION * span]) / span if span else 1
    return float(np.clip(np.log(median_fraction) / np.log(_TYPICAL_TISSUE_FRACTION), 1, 3.3))


def _find_scanner_bars(intensity: np.ndarray, bright: np.ndarray, cell_mm: np.ndarray) -> np.ndarray:
    """Return the rows and columns at the film's border that are almost entirely brighter than most tissue."""
    bars = np.zeros(intensity.shape, bool)
    if not bright.any():
        return bars
    level = np.quantile(intensity[bright], 0.75)
    for lines, target, mm in ((intensity, bars, cell_mm[0]), (intensity.T, bars.T, cell_mm[1])):
        max_width = min(round(_MAX_BAR_WIDTH_MM / mm), len(lines) // 8)
        for step in (1, -1):
            indices = np.flatnonzero((lines[::step][:max_width] > level).mean(1) > 0.85)
            if indices.size and indices[-1] < max_width - 1:
                target[::step][: indices[-1] + 2] = True
    return bars


def _compute_depth_mm(mask: np.ndarray, cell_mm: np.ndarray) -> np.ndarray:
    return ndi.distance_transform_edt(np.pad(mask, 1), cell_mm)[1:-1, 1:-1]


def _is_chest_left(mask: np.ndarray) -> bool:
    heights = np.trim_zeros(mask.sum(0))
    third = max(1, len(heights) // 3)
    return bool(heights[:third].sum() >= heights[-third:].sum())
