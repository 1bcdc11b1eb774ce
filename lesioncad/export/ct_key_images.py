"""The key images of a finding in CT: a locator slice, and close-ups in three planes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi

from lesioncad.export.html_rendering import encode_jpeg_url
from lesioncad.export.key_image import (
    THUMBNAIL_CONTOUR_SAMPLE_COUNT,
    THUMBNAIL_JPEG_QUALITY,
    THUMBNAIL_SIZE,
    KeyImage,
    ViewPlane,
    Window,
    apply_window,
    compute_bounding_box,
    compute_display_axes,
    create_slice_view,
    project_calipers,
)
from lesioncad.findings.finding import Finding
from lesioncad.follow_up.timeline import Lesion, Timeline
from lesioncad.imaging.image import Image
from lesioncad.imaging.windows import LUNG_WINDOW, SOFT_TISSUE_WINDOW

_MIN_FIELD_MM = 70
_IMAGE_SIZE = 320  # pixels
_AIR_HU = -1000
_MIN_BODY_HU = -500
_MIN_VISIBLE_HU = SOFT_TISSUE_WINDOW.bounds[0]
_MAX_TEXT_STROKE_MM = 8


def render_ct_key_images(ct: Image, finding: Finding) -> list[KeyImage]:
    """Return the locator and the axial, coronal and sagittal close-ups, through the midpoint of the short axis."""
    axial_view, window = _create_axial_view(ct, finding), _choose_window(finding)
    center, (right, down) = axial_view.center, axial_view.axes
    up = np.cross(right, down)
    slice_view = create_slice_view(ct, center)
    boxes = [("", compute_bounding_box(slice_view, finding.outline, margin_mm=6))]
    url = encode_jpeg_url(apply_window(_sample_body(ct, slice_view), window))
    key_images = [KeyImage(f"S {center[2]:.1f} mm", url, slice_view.size_mm, boxes=boxes, orientation_labels="RA")]
    planes = ("Axial", (right, down), "RA"), ("Coronal", (right, -up), "RS"), ("Sagittal", (down, -up), "AS")
    for caption, axes, orientation_labels in planes:
        view = ViewPlane(center, np.array(axes), axial_view.size_mm)
        key_image = _render_close_up(ct, [finding], view, window, caption)
        calipers = key_image.calipers if caption == "Axial" else []
        key_images.append(replace(key_image, calipers=calipers, orientation_labels=orientation_labels))
    return key_images


def render_lesion_over_time(lesion: Lesion, timeline: Timeline, cts: Sequence[Image]) -> list[KeyImage | None]:
    """Return an axial close-up in each of `cts`, all at one scale and window, or None where `lesion` has no finding."""
    parts = [observation.findings if observation else () for observation in lesion.observations]
    views = [_create_axial_view(ct, findings[0]) if findings else None for ct, findings in zip(cts, parts, strict=True)]
    size_mm, window = max(view.size_mm for view in views if view), _choose_window(lesion.first_finding)
    key_images: list[KeyImage | None] = []
    for ct, findings, view, time_point, observation in zip(
        cts, parts, views, timeline.time_points, lesion.observations, strict=True
    ):
        caption = f"{time_point.label}: {observation and observation.diameter_mm} mm"
        scaled_view = replace(view, size_mm=size_mm) if view else None
        key_images.append(_render_close_up(ct, findings, scaled_view, window, caption) if scaled_view else None)
    return key_images


def _render_close_up(ct: Image, findings: Sequence[Finding], view: ViewPlane, window: Window, caption: str) -> KeyImage:
    url = encode_jpeg_url(apply_window(view.sample_image(ct, _IMAGE_SIZE, _AIR_HU), window))
    contours = [view.trace_contour(finding.outline) for finding in findings]
    calipers = [caliper for finding in findings for caliper in project_calipers(view, finding, ct.spacing.max() / 2)]
    return KeyImage(caption, url, view.size_mm, contours, calipers, orientation_labels="RA")


def render_ct_thumbnail(ct: Image, finding: Finding) -> KeyImage:
    """Return a small axial close-up."""
    view = _create_axial_view(ct, finding)
    raster = apply_window(view.sample_image(ct, THUMBNAIL_SIZE, _AIR_HU), _choose_window(finding))
    return KeyImage(
        f"S {view.center[2]:.1f} mm",
        encode_jpeg_url(raster, THUMBNAIL_JPEG_QUALITY),
        view.size_mm,
        [view.trace_contour(finding.outline, THUMBNAIL_CONTOUR_SAMPLE_COUNT)],
        project_calipers(view, finding, tolerance_mm=ct.spacing.max() / 2),
    )


def _create_axial_view(ct: Image, finding: Finding) -> ViewPlane:
    center = np.mean(finding.measurement.short_caliper, axis=0)
    side_mm = max(_MIN_FIELD_MM, 2.4 * np.abs(finding.outline.get_corners() - center).max())
    return ViewPlane(center, compute_display_axes(ct)[:2], (side_mm, side_mm))


def _choose_window(finding: Finding) -> Window:
    """A lesion in the lung, or one that the soft-tissue window would show as black, gets the lung window."""
    is_in_lung = finding.review.organ.casefold() == "lung" or finding.measurement.mean_value < _MIN_VISIBLE_HU
    return (LUNG_WINDOW if is_in_lung and not finding.lesion_type.is_nodal else SOFT_TISSUE_WINDOW).bounds


def _sample_body(ct: Image, view: ViewPlane) -> np.ndarray:
    """Sample `view` with air outside the body, where a screen capture has the patient's name."""
    values = view.sample_image(ct, _IMAGE_SIZE, _AIR_HU)
    filter_size = 2 * round(_MAX_TEXT_STROKE_MM / 2 * _IMAGE_SIZE / max(view.size_mm)) + 1
    is_body = ndi.binary_fill_holes(values > _MIN_BODY_HU)
    is_body = ndi.maximum_filter(ndi.minimum_filter(is_body, filter_size), filter_size + 2)
    return np.where(is_body, values, _AIR_HU)
