"""Simulated clicks and corrective clicks against a reference mask."""

from pathlib import Path

import numpy as np
from scipy import ndimage as ndi

import lesioncad
from lesioncad.findings.finding import Finding
from lesioncad.findings.measurement import measure_mask
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_dice, get_foreground_positions, resample_mask
from lesioncad.training.nodes.data.conversion import Annotation
from lesioncad.training.nodes.data.shard_format import PointKind
from lesioncad.training.nodes.evaluation.records import PromptRecord

CORRECTIVE_CLICK_COUNT = 3
_RANDOM_CLICK_COUNT = 3


def record_prompts(ct: Image, annotation: Annotation, model: Path | None) -> PromptRecord:
    """Click the mask of `annotation` with `node_at`, or with `segment_lesion` if it is a non-nodal lesion."""
    assert annotation.mask is not None
    reference = annotation.mask
    segment = lesioncad.node_at if annotation.kind == PointKind.NODE else lesioncad.segment_lesion
    short_axis_mm = annotation.short_axis_mm
    if np.isnan(short_axis_mm):
        short_axis_mm = measure_mask(ct, reference).short_axis_mm

    def compute_finding_dice(finding: Finding | None) -> float:
        return 0.0 if finding is None else compute_dice(finding.outline, reference)

    center, _ = find_deepest_point(reference)
    initial = segment(ct, center, model=model)
    corrected = None if initial is None else apply_corrective_clicks(ct, initial, center, reference, model)
    points = np.random.default_rng(0).choice(get_foreground_positions(reference), _RANDOM_CLICK_COUNT)
    findings = [segment(ct, point, model=model) for point in points]
    return PromptRecord(
        short_axis_mm=float(short_axis_mm),
        center_dice=compute_finding_dice(initial),
        corrected_dice=compute_finding_dice(corrected),
        random_dice=list(map(compute_finding_dice, findings)),
        short_axis_errors_mm=[float((finding.short_axis_mm if finding else 0) - short_axis_mm) for finding in findings],
    )


def apply_corrective_clicks(
    ct: Image, finding: Finding, first_click: np.ndarray, reference: Image, model: Path | None
) -> Finding:
    """Refine `finding` by `CORRECTIVE_CLICK_COUNT` clicks, each at the deepest point of the current error."""
    include, exclude = [first_click], list[np.ndarray]()
    for _ in range(CORRECTIVE_CLICK_COUNT):
        block = ct.crop(ct.compute_bounding_box(np.vstack([reference.get_corners(), finding.outline.get_corners()])))
        expected, predicted = rasterize_masks([reference], block), rasterize_masks([finding.outline], block)
        missing_point, missing_depth_mm = find_deepest_point(block.with_array(expected & ~predicted))
        excess_point, excess_depth_mm = find_deepest_point(block.with_array(predicted & ~expected))
        if missing_depth_mm == excess_depth_mm == 0:
            break
        if missing_depth_mm >= excess_depth_mm:
            include.append(missing_point)
        else:
            exclude.append(excess_point)
        finding = lesioncad.refine_finding(ct, finding, include, exclude, model=model)
    return finding


def find_deepest_point(mask: Image) -> tuple[np.ndarray, float]:
    """Return the RAS position of the voxel that is furthest from the boundary of `mask`, and that distance in mm."""
    depth_mm = ndi.distance_transform_edt(np.pad(mask.array, 1), mask.spacing[::-1])
    # On thick slices many voxels tie, and the smoothed distance selects the most central of them.
    ranking = np.where(depth_mm == depth_mm.max(), ndi.gaussian_filter(depth_mm, 3 / mask.spacing[::-1]), -1)
    index = np.unravel_index(ranking.argmax(), depth_mm.shape)
    return mask.to_ras(np.subtract(index, 1)[::-1]), float(depth_mm[index])


def rasterize_masks(masks: list[Image], grid: Image) -> np.ndarray:
    """Return the union of `masks` as a boolean array on `grid`."""
    union = np.zeros(grid.array.shape, bool)
    for mask in masks:
        box, is_inside = resample_mask(mask, grid)
        union[box] |= is_inside
    return union
