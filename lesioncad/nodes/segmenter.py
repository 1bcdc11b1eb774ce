"""The mask of the object at a point, from a patch that is recentered and rescaled on its own result."""

from dataclasses import dataclass
from math import dist

import numpy as np
from scipy import ndimage as ndi

from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import (
    compute_centroid,
    crop_to_bounding_box,
    get_foreground_indices,
    get_foreground_positions,
)
from lesioncad.kernels import map_in_threads
from lesioncad.nodes.preprocessing import NO_PROMPTS, PatchNetwork, PatchPrompts
from lesioncad.nodes.resampling import VOXEL_OFFSETS, create_grid_matrix, get_nonempty_box, resample_to_grid

_MAX_ITERATIONS = 3
_MAX_CENTER_SHIFT_VOXELS = 3
_SPACING_RATIO_RANGE = (0.72, 1.3)
# Logits are clipped before interpolation, so that it follows the boundary and not the certainty far from it.
MAX_LOGIT = 4


@dataclass(frozen=True)
class PatchPrediction:
    logits: Image  # positive inside the object
    mask: Image  # the connected component nearest to the center; never empty
    node_logit: float

    @property
    def center(self) -> np.ndarray:
        return self.logits.to_ras((np.array(self.logits.array.shape[::-1]) - 1) / 2)

    @property
    def spacing(self) -> float:
        return float(self.logits.spacing[0])

    @property
    def masked_logits(self) -> Image:
        """The logits, negative in all components but `mask`."""
        return self.logits.with_array(np.where(self.mask.array, 1, -1).astype(np.float32) * np.abs(self.logits.array))

    def measure_gap_mm(self, ras: np.ndarray) -> float:
        """Return about the distance from `ras` to the surface of `mask`, which is negative inside it."""
        return float(np.linalg.norm(get_foreground_positions(self.mask) - ras, axis=1).min() - 0.8 * self.spacing)


def segment_patch(
    segmenter: PatchNetwork,
    ct: Image,
    center: np.ndarray,
    spacing: float,
    view_count: int = 1,
    prompts: PatchPrompts = NO_PROMPTS,
) -> PatchPrediction:
    """Segment the patch about `center` with voxels of `spacing` mm, averaging the first `view_count` views."""

    def predict_view(view: np.ndarray) -> tuple[Image, float]:
        logits, node_logit, *_ = segmenter.predict(ct, center, spacing * view, prompts)
        return Image(logits[0, 0], create_grid_matrix(center, logits.shape[2:], spacing * view)), node_logit.item()

    views = segmenter.views[:view_count]
    results = map_in_threads(predict_view, views) if len(views) > 1 else [predict_view(views[0])]
    first = results[0][0]
    total = first.array + sum(resample_to_grid(other, first.ijk_to_ras, first.array.shape) for other, _ in results[1:])
    logits = first.with_array(total / len(results) + np.float32(segmenter.spec.parameters["mask_logit_offset"]))
    node_logit = float(np.mean([node_logit for _, node_logit in results]))
    node_logit = max(node_logit, segmenter.spec.parameters.get("min_node_logit", -np.inf))
    return PatchPrediction(logits, select_component(logits, center), node_logit)


def refine_segmentation(
    segmenter: PatchNetwork,
    ct: Image,
    prediction: PatchPrediction,
    use_augmentation: bool = False,
    prompts: PatchPrompts = NO_PROMPTS,
) -> PatchPrediction:
    """Recenter and rescale the patch on the mask of `prediction` until it fits, at most `_MAX_ITERATIONS` times.

    With `use_augmentation` there is at least one iteration, and each averages all of the segmenter's views.
    """
    view_count = len(segmenter.views) if use_augmentation else 1
    for iteration in range(_MAX_ITERATIONS):
        center, spacing = compute_centroid(prediction.mask), segmenter.fit_spacing_to_mask(prediction.mask)
        is_centered = dist(center, prediction.center) < _MAX_CENTER_SHIFT_VOXELS * spacing
        is_scaled = _SPACING_RATIO_RANGE[0] < spacing / prediction.spacing < _SPACING_RATIO_RANGE[1]
        if is_centered and is_scaled and (iteration or not use_augmentation):
            break
        prediction = segment_patch(segmenter, ct, center, spacing, view_count, prompts)
    return prediction


def segment_point(
    segmenter: PatchNetwork, ct: Image, ras: np.ndarray, max_gap_mm: float, exclude: np.ndarray = NO_PROMPTS.exclude
) -> PatchPrediction | None:
    """Return the refined segmentation at `ras`, or else the first, if its mask is within `max_gap_mm` of `ras`."""
    prompts = PatchPrompts(ras[None], exclude)
    first = segment_patch(segmenter, ct, ras, segmenter.spec.spacing_mm[0], prompts=prompts)
    predictions = refine_segmentation(segmenter, ct, first, use_augmentation=True, prompts=prompts), first
    return next((prediction for prediction in predictions if prediction.measure_gap_mm(ras) <= max_gap_mm), None)


def resample_prediction(ct: Image, prediction: PatchPrediction) -> Image:
    """Return the mask of `prediction` on a block of the grid of `ct`."""
    corners = crop_to_bounding_box(prediction.mask).get_corners()
    return select_component(resample_logits(ct, prediction.masked_logits, corners), compute_centroid(prediction.mask))


def resample_logits(ct: Image, logits: Image, points: np.ndarray) -> Image:
    """Return `logits` on the block of the grid of `ct` that covers the RAS `points`. Beyond them they are negative."""
    canonical = ct.to_canonical()
    margin = canonical.spacing.max()
    block = canonical.crop(get_nonempty_box(canonical, np.vstack([points - margin, points + margin])))
    matrix = logits.ijk_to_ras.copy()
    matrix[:3, 3] = logits.to_ras((-1, -1, -1))
    padded = Image(np.pad(logits.array.clip(-MAX_LOGIT, MAX_LOGIT), 1, constant_values=-MAX_LOGIT), matrix)
    return Image(resample_to_grid(padded, block.ijk_to_ras, block.array.shape, VOXEL_OFFSETS), block.ijk_to_ras)


def select_component(logits: Image, ras: np.ndarray) -> Image:
    """Return the positive component nearest to `ras`, ignoring tiny ones, or else the voxel with the highest logit."""
    mask = logits.with_array(logits.array > 0)
    mask.array.flat[logits.array.argmax()] = True
    indices = get_foreground_indices(mask)
    cropped = mask.array[tuple(map(slice, indices.min(0), indices.max(0) + 1))]
    labels, count = ndi.label(cropped)
    if count > 1:
        voxel_labels = labels[cropped]
        sizes = np.bincount(voxel_labels)
        distances = np.linalg.norm(get_foreground_positions(mask) - ras, axis=1)
        nearest = np.where(sizes[voxel_labels] >= 0.05 * sizes.max(), distances, np.inf).argmin()
        cropped[:] = labels == voxel_labels[nearest]
    return mask
