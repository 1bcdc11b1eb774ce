"""Segmentation of the mass at a point. The patch is recentered and rescaled on its own mask until it converges."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from lesioncad.mammo.masses.preprocessing import extract_patch
from lesioncad.mammo.masses.segmentation import MassSegmentation

_MASK_STRIDE = 2
_CONVERGENCE_TOLERANCE = 0.2  # of the center in radii, and of the log of the scale
_MAX_DRIFT_MM, _MAX_DRIFT_RADII = 2.0, 0.25
_PROMPT_MARGIN = 2.0  # the logit that is enforced at a prompt


class Prompts(NamedTuple):
    """(N, 2) points, as (column, row) in the preprocessed image."""

    include: np.ndarray
    exclude: np.ndarray


NO_PROMPTS = Prompts(np.empty((0, 2)), np.empty((0, 2)))


@dataclass(frozen=True)
class MassSegmenter:
    network: Callable[..., list[np.ndarray]]
    pixel_mm: float
    patch_size: int
    initial_view_mm: float
    view_in_diameters: float
    min_diameter_mm: float
    max_diameter_mm: float
    max_iterations: int
    prompt_decay: float | None = None  # in mask cells; None if the network takes no prompts

    def compute_step(self, radius: float) -> float:
        """Return the size of a patch pixel that suits a mass of `radius`. Both are in image pixels."""
        limits = np.divide([self.min_diameter_mm, self.max_diameter_mm], self.pixel_mm)
        return float(np.clip(2 * radius, *limits)) * self.view_in_diameters / self.patch_size

    def segment_point(self, pixels: np.ndarray, point: np.ndarray, max_offset: float = 0) -> MassSegmentation:
        """Segment the mass at `point`. The mask never drifts from it to a more conspicuous neighbor.

        The patch center, which tells the network where the mass is, moves from the mask's centroid toward `point`
        by up to `max_offset` radii.
        """
        center, step = point, self.initial_view_mm / self.pixel_mm / self.patch_size
        for _ in range(self.max_iterations):
            result = self.segment_patch(pixels, center, step)
            if result.compute_distance(point) > _MAX_DRIFT_MM / self.pixel_mm + _MAX_DRIFT_RADII * result.radius:
                break
            offset, limit = point - result.center, max_offset * result.radius
            new_center = result.center + offset * limit / max(math.hypot(*offset), limit, 1e-9)
            new_step = self.compute_step(result.radius)
            change = max(math.dist(new_center, center) / result.radius, abs(math.log(new_step / step)))
            center, step = new_center, new_step
            if change < _CONVERGENCE_TOLERANCE:
                break
        return self.segment_patch(pixels, center, step, use_augmentation=True)

    def segment_patch(
        self,
        pixels: np.ndarray,
        center: np.ndarray,
        step: float,
        prompts: Prompts = NO_PROMPTS,
        use_augmentation: bool = False,
    ) -> MassSegmentation:
        """Run the network on one patch. If `use_augmentation` is true, average with the transposed patch."""
        cell_count, cell_size = self.patch_size // _MASK_STRIDE, _MASK_STRIDE * step
        origin = center - cell_size * (cell_count - 1) / 2
        include, exclude = ((points - origin) / cell_size for points in prompts)
        flips = (np.asarray, np.matrix_transpose)[: 1 + use_augmentation]  # each is its own inverse
        patch = extract_patch(pixels, center, step, self.patch_size)[None]
        inputs = [np.stack([flip(patch) for flip in flips]), np.full((len(flips), 1), np.log(step), np.float32)]
        if self.prompt_decay is not None:
            distances = [_compute_distances(cells, cell_count).min(0, initial=np.inf) for cells in (include, exclude)]
            prompt_maps = np.exp(-np.array(distances, np.float32) / self.prompt_decay)
            inputs.append(np.stack([flip(prompt_maps) for flip in flips]))
        masks, *scalars = self.network(*inputs)
        logits = np.mean([flip(mask[0]) for flip, mask in zip(flips, masks, strict=True)], 0)
        columns, rows = (origin + cell_size * np.arange(cell_count)[:, None]).T
        is_on_image = np.outer((rows > -1) & (rows < pixels.shape[0]), (columns > -1) & (columns < pixels.shape[1]))
        logits = _select_component(logits, is_on_image, include, exclude)
        return MassSegmentation(logits, origin, cell_size, *(float(np.mean(values)) for values in scalars))


def _compute_distances(cells: np.ndarray, size: int) -> np.ndarray:
    """Return (N, size, size) distances from each of `cells`, which are (column, row)."""
    axis = np.arange(size)
    return np.hypot(axis - cells[:, 0, None, None], axis[:, None] - cells[:, 1, None, None])


def _select_component(logits: np.ndarray, allowed: np.ndarray, include: np.ndarray, exclude: np.ndarray) -> np.ndarray:
    """Return logits that are positive on the central component and on those of `include`, without holes.

    The result is never empty, however low `logits` are. A hole stays open where it holds one of `exclude`.
    """
    size = len(logits)
    prompts: Sequence[tuple[int, np.ndarray]] = [
        (sign, distances)
        for sign, cells in ((1, include), (-1, exclude))
        for distances in _compute_distances(cells, size)
        if distances.min() < 1
    ]
    is_excluded = np.zeros_like(allowed)
    for sign, distances in prompts:
        is_excluded |= (distances < 1.5) & (sign < 0)
    center_distances = _compute_distances(np.full((1, 2), (size - 1) / 2), size)[0]
    seeds = [np.where(allowed & ~is_excluded, logits - center_distances, -1e9).argmax()]
    logits = logits + max(0, 1 - logits.flat[seeds[0]])
    # Where the network has not followed a prompt, a local correction enforces it.
    for sign, distances in prompts:
        deficit = max(0, _PROMPT_MARGIN - (sign * logits[distances < 1.5]).min())
        logits = logits + sign * deficit * np.exp(-((distances / (size / 10)) ** 2) / 2)
        seeds += [distances.argmin()] * (sign > 0)
    is_positive = (logits > 0) & allowed
    is_positive.flat[seeds] = True
    components, _ = ndi.label(is_positive)
    inside = np.isin(components, components.flat[seeds])
    holes, _ = ndi.label(ndi.binary_fill_holes(inside) & ~inside)
    inside |= (holes > 0) & ~np.isin(holes, holes[is_excluded])
    return (np.where(inside, 1, -1) * np.maximum(np.abs(logits), 1e-3)).astype(np.float32)
