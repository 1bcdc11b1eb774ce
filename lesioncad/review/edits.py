"""Edits of a finding's mask, calipers and kind. Each returns a new Finding with the same id."""

from collections.abc import Sequence
from dataclasses import replace
from math import dist
from typing import Any

import numpy as np

from lesioncad.errors import GeometryError, InvalidArgumentError
from lesioncad.findings.caliper_checks import get_slice_normals
from lesioncad.findings.finding import Finding, create_finding_id
from lesioncad.findings.lesion_types import DESCRIPTOR_VALUES, LESION_TYPES, Axis, Kind
from lesioncad.findings.measurement import Caliper, Point, to_point
from lesioncad.findings.review import Review
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import (
    crop_to_bounding_box,
    find_interior_point,
    get_foreground_positions,
    is_grid_aligned,
    resample_mask,
    resample_to_extended_grid,
)
from lesioncad.review import mask_operations
from lesioncad.review.state import replace_review_fields

AXES: tuple[Axis, ...] = ("long", "short")

_BIRADS_PRIORITY = "1236045"  # increasing; a recall (0) outranks a proven malignancy (6)


def get_caliper(finding: Finding, axis: Axis) -> Caliper:
    return getattr(finding.measurement, f"{axis}_caliper")


def get_dragged_axes(finding: Finding) -> list[Axis]:
    return [axis for axis in AXES if getattr(finding.review, f"{axis}_axis_dragged")]


def replace_caliper(finding: Finding, axis: Axis, caliper: Caliper) -> Finding:
    """Set the caliper of `axis` and flag it as dragged, so that mask edits keep it until `reset_calipers`."""
    fields: dict[str, Any] = {f"{axis}_caliper": caliper}
    updated = replace(finding, measurement=replace(finding.measurement, **fields))
    return replace_review_fields(updated, **{f"{axis}_axis_dragged": True})


def constrain_to_slice(finding: Finding, axis: Axis, caliper: Caliper) -> Caliper:
    """Project the dragged `caliper` onto one slice: that of its endpoint nearest to the current slice of `axis`.

    An endpoint that is dragged in a coronal, sagittal or 3D view would otherwise lengthen the caliper out of plane.
    """
    endpoints = np.array(caliper)
    current_start = np.array(get_caliper(finding, axis)[0])

    def project_endpoints(normal: np.ndarray) -> np.ndarray:
        offsets_mm = (endpoints - current_start) @ normal
        slice_offset_mm = min(offsets_mm, key=abs) if finding.lesion_type.modality == "CT" else 0
        return endpoints - np.outer(offsets_mm - slice_offset_mm, normal)

    projections = map(project_endpoints, get_slice_normals(finding))
    start, end = min(projections, key=lambda projection: np.linalg.norm(projection - endpoints))
    return to_point(start), to_point(end)


def reset_calipers(finding: Finding, image: Image) -> Finding:
    """Discard dragged calipers and measure both axes from the mask."""
    return _remeasure_finding(_clear_dragged_flags(finding), image, finding.outline)


def change_kind(finding: Finding, image: Image, kind: Kind) -> Finding:
    """Set the kind and measure again, because the axis rules depend on it.

    An undecided finding becomes accepted; otherwise the next detection would revert the change. A change of kind
    clears the target flag, because RECIST's limits depend on the kind.
    """
    updated = replace_review_fields(finding, status="rejected" if finding.review.status == "rejected" else "accepted")
    if kind != finding.kind:
        cleared = {name: "" for name in DESCRIPTOR_VALUES if name not in LESION_TYPES[kind].descriptors}
        updated = replace(replace_review_fields(updated, is_target=False, **cleared), kind=kind, count=None)
    return _remeasure_finding(updated, image, finding.outline)


def resample_finding(finding: Finding, image: Image) -> Finding:
    """Update `finding` after the voxels of `image` were filtered or resampled. Its calipers are unchanged."""
    if not is_grid_aligned(finding.outline, image):
        # Slicer would otherwise resample the mask on saving, which is indistinguishable from an edit.
        mask = resample_to_extended_grid(finding.outline, image)
        if mask.array.any():
            finding = replace(finding, outline=crop_to_bounding_box(mask), ras=to_point(find_interior_point(mask)))
    box, is_inside = resample_mask(finding.outline, image)
    if not is_inside.any():
        return finding
    mean_value = float(image.array[box][is_inside].mean(dtype=float))
    return replace(finding, measurement=replace(finding.measurement, mean_value=mean_value))


def replace_mask(finding: Finding, image: Image, mask: Image) -> Finding:
    """Set the mask and measure again. The calcification count described the previous mask and is cleared."""
    return _remeasure_finding(replace(replace_review_fields(finding, outline_edited=True), count=None), image, mask)


def create_manual_finding(kind: Kind, image: Image, mask: Image) -> Finding:
    """Return an accepted, unscored finding for a mask that the reader drew."""
    return Finding.from_mask(kind, None, image, mask, origin="drawn", review=Review(status="accepted"))


def create_finding_from_calipers(kind: Kind, image: Image, first: Caliper, second: Caliper) -> Finding:
    """Return a manual finding whose mask is the spheroid of two calipers. The longer one is the long axis."""
    short_caliper, long_caliper = sorted((first, second), key=lambda caliper: dist(*caliper))
    mask = mask_operations.rasterize_ellipsoid(image, long_caliper, short_caliper)
    finding = create_manual_finding(kind, image, mask)
    return replace_caliper(replace_caliper(finding, "long", long_caliper), "short", short_caliper)


def merge_findings(findings: Sequence[Finding], image: Image) -> Finding:
    """Return the accepted union of `findings`, with the id and number of the first and the provenance of the best."""
    if len(findings) < 2 or len({finding.kind for finding in findings}) > 1:
        raise InvalidArgumentError("Only findings of one kind can be merged. Select two or more of them in the table.")
    best = max(findings, key=lambda finding: (finding.in_region, finding.score))
    merged = replace(best, id=findings[0].id, review=merge_reviews([finding.review for finding in findings]))
    mask = mask_operations.compute_union(image, [finding.outline for finding in findings])
    return replace_mask(_clear_dragged_flags(merged), image, mask)


def split_finding(finding: Finding, image: Image, point: np.ndarray, normal: np.ndarray) -> tuple[Finding, Finding]:
    """Split `finding` at the plane through `point` with `normal` (RAS), and return the larger part first.

    The smaller part gets a new id and is never a target.
    """
    masks = sorted(mask_operations.split_by_plane(finding.outline, point, normal), key=lambda mask: -mask.array.sum())
    if not masks[1].array.any():
        raise GeometryError(f"The line misses finding {finding.review.number}. Drag it across the contour.")
    larger, smaller = (replace_mask(_clear_dragged_flags(finding), image, mask) for mask in masks)
    return larger, replace(replace_review_fields(smaller, is_target=False), id=create_finding_id())


def transform_finding(finding: Finding, image: Image, matrix: np.ndarray) -> Finding:
    """Apply the 4 x 4 RAS `matrix` to `finding`, and measure it again on `image`.

    If part of its mask lies outside `image`, as after a crop, its calipers are transformed instead.
    """

    def transform_point(point: Point) -> Point:
        return to_point(matrix[:3] @ (*point, 1))

    def transform_caliper(caliper: Caliper) -> Caliper:
        return transform_point(caliper[0]), transform_point(caliper[1])

    mask = Image(finding.outline.array, matrix @ finding.outline.ijk_to_ras)
    measurement = replace(
        finding.measurement,
        long_caliper=transform_caliper(finding.measurement.long_caliper),
        short_caliper=transform_caliper(finding.measurement.short_caliper),
        volume_mm3=finding.measurement.volume_mm3 * mask.voxel_mm3 / finding.outline.voxel_mm3,
    )
    finding = replace(finding, ras=transform_point(finding.ras), outline=mask, measurement=measurement)
    kji = image.to_ijk(get_foreground_positions(mask))[:, ::-1].round()
    is_inside = ((kji >= 0) & (kji < image.array.shape)).all()
    return _remeasure_finding(finding, image, mask_operations.compute_union(image, [mask])) if is_inside else finding


def merge_reviews(reviews: Sequence[Review]) -> Review:
    """Keep the first station and the highest-priority BI-RADS category, and record the others in the note."""
    station = next((review.station for review in reviews if review.station), "")
    categories = [review.birads for review in reviews]
    birads = max(categories, key=lambda category: (_BIRADS_PRIORITY.find(category[:1]), category))
    notes = [review.note for review in reviews]
    notes += [f"A part was in station {review.station}" for review in reviews if review.station not in ("", station)]
    notes += [f"A part was BI-RADS {category}" for category in categories if category not in ("", birads)]
    return replace(
        reviews[0],
        status="accepted",
        note="; ".join(dict.fromkeys(filter(None, notes))),
        station=station,
        is_target=any(review.is_target for review in reviews),
        birads=birads,
        **{
            name: next(filter(None, (getattr(review, name) for review in reviews)), "")  # type: ignore[arg-type]
            for name in ("organ", *DESCRIPTOR_VALUES)
        },
    )


def _clear_dragged_flags(finding: Finding) -> Finding:
    return replace_review_fields(finding, long_axis_dragged=False, short_axis_dragged=False)


def _remeasure_finding(finding: Finding, image: Image, mask: Image) -> Finding:
    """Replace the mask and every measurement except the dragged calipers."""
    measured = Finding.from_mask(finding.kind, None, image, mask, id=finding.id)
    updated = replace(finding, ras=measured.ras, outline=measured.outline, measurement=measured.measurement)
    for axis in get_dragged_axes(finding):
        updated = replace_caliper(updated, axis, get_caliper(finding, axis))
    return updated
