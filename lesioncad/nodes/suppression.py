"""Duplicate suppression: one finding for each node, and no voxel in two findings."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage as ndi

from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_overlap_mm3, compute_volume_mm3, crop_to_bounding_box, resample_mask

_MIN_REMAINING_FRACTION = 0.6  # of a mask, after the voxels of better ones are removed
# A much larger mask with a comparable score is the whole node, of which the better one is only a part.
_WHOLE_VOLUME_RATIO = 2
_WHOLE_SCORE_RATIO = 0.5


def suppress_duplicates(masks: Sequence[Image], scores: Sequence[float]) -> list[tuple[Image, float]]:
    """Return disjoint masks with their scores, best first. `masks` lie on blocks of one grid."""
    masks = [crop_to_bounding_box(mask) for mask in masks]
    volumes = [compute_volume_mm3(mask) for mask in masks]
    bounds = np.array([[mask.get_corners().min(0), mask.get_corners().max(0)] for mask in masks]).reshape(-1, 2, 3)
    may_overlap = np.asarray((bounds[:, None, 0] < bounds[None, :, 1]).all(-1))
    may_overlap &= may_overlap.T

    def is_part_of(part: int, whole: int) -> bool:
        return (
            volumes[whole] > _WHOLE_VOLUME_RATIO * volumes[part]
            and scores[whole] > _WHOLE_SCORE_RATIO * scores[part]
            and compute_overlap_mm3(masks[part], masks[whole]) > 0.7 * volumes[part]
        )

    kept: dict[int, tuple[Image, float]] = {}
    for best in np.argsort(np.negative(scores), kind="stable").tolist():
        wholes = [whole for whole in np.flatnonzero(may_overlap[best]).tolist() if is_part_of(best, whole)]
        index = max(wholes, key=volumes.__getitem__, default=best)
        mask = _subtract_masks(masks[index], [kept[other][0] for other in kept if may_overlap[index, other]])
        if compute_volume_mm3(mask) >= _MIN_REMAINING_FRACTION * volumes[index]:
            kept[index] = mask, scores[best]
    return list(kept.values())


def _subtract_masks(mask: Image, others: Sequence[Image]) -> Image:
    """Return the largest connected component of `mask` outside `others`, which may be empty."""
    remaining = mask.array.copy()
    for other in others:
        box, covered = resample_mask(other, mask)
        remaining[box] &= ~covered
    if others and remaining.any():
        labels, _ = ndi.label(remaining)
        remaining = labels == np.bincount(labels[remaining]).argmax()
    return mask.with_array(remaining)
