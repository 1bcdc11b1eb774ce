"""Correction of a CT finding's mask with include and exclude points."""

from itertools import product

import numpy as np
from scipy import ndimage as ndi

from lesioncad.atomic_write import StrPath
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_volume_mm3, get_foreground_positions, resample_mask
from lesioncad.nodes.input_validation import check_ct_volume
from lesioncad.nodes.model import load_node_model
from lesioncad.nodes.preprocessing import PatchNetwork, PatchPrompts
from lesioncad.nodes.segmenter import (
    MAX_LOGIT,
    PatchPrediction,
    refine_segmentation,
    resample_logits,
    segment_patch,
    segment_point,
)

_MARGIN_MM = 6  # around the masks and points, for the corrections to grow into
_MIN_NEIGHBOR_GAP_MM = 3.5  # an include point this far from the mask may mean another object
_MIN_SIGMA_MM, _SIGMA_PER_RADIUS, _SIGMA_PER_DEPTH = 2, 0.5, 1.1
_PROMPT_LOGIT = 1.5  # by which a prompt's voxel ends up on the right side of the boundary


def refine_ct_mask(
    ct: Image, mask: Image, include: np.ndarray, exclude: np.ndarray, model: StrPath | None = None
) -> Image:
    """Return `mask`, corrected so that it has the RAS points `include` (N, 3) and not `exclude` (M, 3).

    The segmenter sees the points. Where it leaves one on the wrong side, the logits around that point are shifted, so
    that the boundary moves furthest where the network is least certain. Only changes that touch a prompt are
    applied, and the rest of an edited mask stays as the reader left it.
    """
    check_ct_volume(ct)
    voxels = get_foreground_positions(mask)
    predictions = _segment_objects(load_node_model(model).segmenter, ct, mask, include, exclude)
    points = np.vstack([voxels, include, *(get_foreground_positions(prediction.mask) for prediction in predictions)])
    corners = np.array(list(product(*zip(points.min(0) - _MARGIN_MM, points.max(0) + _MARGIN_MM, strict=True))))
    fields = [resample_logits(ct, prediction.masked_logits, corners) for prediction in predictions]
    logits = fields[0].with_array(np.max([field.array for field in fields], 0))
    current = np.zeros(logits.array.shape, bool)
    box, is_inside = resample_mask(mask, logits)
    current[box] = is_inside

    prompts = [
        (index, sign)
        for sign, prompt_points in ((1, include), (-1, exclude))
        for index in filter(None, map(logits.find_voxel_index, prompt_points))
    ]
    radius_mm = np.cbrt(compute_volume_mm3(mask) * 3 / 4 / np.pi)
    for index, sign in prompts:
        _shift_logits(logits, index, sign, radius_mm)
    seeds = np.zeros(current.shape, np.int8)
    for index, sign in prompts:
        seeds[index] = sign
    is_predicted = np.where(seeds, seeds, logits.array) > 0
    corrected = current | _select_components(is_predicted & ~current, seeds > 0)
    corrected &= ~_select_components(current & ~is_predicted, seeds < 0)
    # A correction may cut off fragments. Only the largest and those with an include point stay.
    labels, _ = ndi.label(corrected)
    is_largest = labels == np.bincount(labels[corrected], minlength=1).argmax()
    return logits.with_array(_select_components(corrected, is_largest | (seeds > 0)))


def _segment_objects(
    segmenter: PatchNetwork, ct: Image, mask: Image, include: np.ndarray, exclude: np.ndarray
) -> list[PatchPrediction]:
    """Segment the part of `mask` that is far from `exclude`, and each other object that `include` points at."""
    voxels = get_foreground_positions(mask)
    center = voxels.mean(0)
    if len(exclude):
        exclude_mm = np.linalg.norm(voxels[:, None] - exclude, axis=2).min(1)
        center = voxels[exclude_mm >= min(exclude_mm.max(), np.median(exclude_mm) / 2)].mean(0)
    spacing = segmenter.fit_spacing_to_mask(mask)
    prompts = PatchPrompts(include, exclude)
    first = segment_patch(segmenter, ct, center, spacing, len(segmenter.views), prompts)
    predictions = [refine_segmentation(segmenter, ct, first, prompts=prompts)]
    for point in include:
        is_far = all(prediction.measure_gap_mm(point) > _MIN_NEIGHBOR_GAP_MM for prediction in predictions)
        if is_far and (neighbor := segment_point(segmenter, ct, point, 0, exclude)) is not None:
            predictions.append(neighbor)
    return predictions


def _shift_logits(logits: Image, index: tuple[int, ...], sign: int, radius_mm: float) -> None:
    """Add a Gaussian about the voxel `index`, in place, that takes its logit to `sign` times `_PROMPT_LOGIT`."""
    height = _PROMPT_LOGIT - sign * logits.array[index]
    if height <= 0:
        return
    offsets = np.ogrid[tuple(slice(-at, size - at) for at, size in zip(index, logits.array.shape, strict=True))]
    k, j, i = ((offset * step) ** 2 for offset, step in zip(offsets, logits.spacing[::-1], strict=True))
    squared_mm = k + j + i
    depth_mm = np.sqrt(squared_mm[sign * logits.array > 0].min(initial=radius_mm**2))
    sigma_mm = max(_MIN_SIGMA_MM, _SIGMA_PER_RADIUS * radius_mm, _SIGMA_PER_DEPTH * depth_mm)
    shifted = logits.array + sign * height * np.exp(-0.5 * squared_mm / sigma_mm**2)
    logits.array[:] = shifted.clip(-MAX_LOGIT, MAX_LOGIT)


def _select_components(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    labels, _ = ndi.label(mask)
    return np.isin(labels, labels[seeds & mask])
