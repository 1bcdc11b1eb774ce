"""A mammogram's key images: an overview, the cluster map, and close-ups of the findings."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import PIL.Image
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
    create_slice_view,
    project_calipers,
)
from lesioncad.findings.finding import Finding
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import crop_to_bounding_box
from lesioncad.mammo.breast import find_breast
from lesioncad.mammo.study.orientation import orient_upright, parse_orientation
from lesioncad.mammo.tile_clustering import BACKGROUND, BORDER, PECTORAL, TISSUE, TileClustering

_OVERVIEW_SIZE = 1000  # pixels
_CLOSE_UP_SIZE = 560
_HUNG_VIEW_SIZE = 700
_NIPPLE_CIRCLE_MM = 3 * np.sin(np.linspace(0, 2 * np.pi, 17)[:, None] + (0, np.pi / 2))
_MIN_FIELD_MM = 30
_SKIN_MARGIN_MM = 5


class MammogramKeyImages:
    def __init__(self, mammogram: Image) -> None:
        self._mammogram = mammogram
        self._full_view = create_slice_view(mammogram, mammogram.get_corners().mean(0))
        self._breast = find_breast(mammogram)
        self._breast_mask, self._text_mask = _dilate_breast_mask(self._breast.mask), self._breast.text_mask

    @cached_property
    def _overview(self) -> PIL.Image.Image:
        return self._render_masked(self._full_view, _OVERVIEW_SIZE)

    def render_overview(self, findings: Iterable[tuple[int, Finding]]) -> KeyImage:
        boxes = [
            (str(number), compute_bounding_box(self._full_view, finding.outline, margin_mm=3))
            for number, finding in findings
        ]
        return KeyImage(
            "Findings (blanked beyond the breast)",
            encode_jpeg_url(self._overview),
            self._full_view.size_mm,
            boxes=boxes,
        )

    def render_cluster_map(self, clustering: TileClustering, theta: float) -> KeyImage:
        labels = self._full_view.sample_image(clustering.map_at(theta), _OVERVIEW_SIZE, BACKGROUND, order=0).astype(int)
        colors = PIL.Image.fromarray(create_cluster_colors(labels.max() + 1)[labels])
        composite = PIL.Image.alpha_composite(self._overview.convert("RGBA"), colors).convert("RGB")
        return KeyImage(f"Cluster map at θ = {theta:.3f}", encode_jpeg_url(composite), self._full_view.size_mm)

    def render_close_ups(self, finding: Finding) -> list[KeyImage]:
        """Return a close-up without overlays, which would hide the lesion's margin, and one with them."""
        view = self._create_close_up_view(finding)
        # The reader may have drawn the finding outside the breast mask.
        url = encode_jpeg_url(self._render_masked(view, _CLOSE_UP_SIZE, finding.outline))
        contours, calipers = [view.trace_contour(finding.outline)], project_calipers(view, finding, tolerance_mm=np.inf)
        return [KeyImage("Close-up", url, view.size_mm), KeyImage("Contour", url, view.size_mm, contours, calipers)]

    def render_thumbnail(self, finding: Finding) -> KeyImage:
        view = self._create_close_up_view(finding)
        url = encode_jpeg_url(self._render_masked(view, THUMBNAIL_SIZE, finding.outline), THUMBNAIL_JPEG_QUALITY)
        contours = [view.trace_contour(finding.outline, THUMBNAIL_CONTOUR_SAMPLE_COUNT)]
        return KeyImage("Contour", url, view.size_mm, contours, project_calipers(view, finding, tolerance_mm=np.inf))

    def _create_close_up_view(self, finding: Finding) -> ViewPlane:
        corners = finding.outline.get_corners()
        side_mm = max(_MIN_FIELD_MM, 1.6 * np.ptp(corners, axis=0).max())
        return ViewPlane(corners.mean(0), self._full_view.axes, (side_mm, side_mm))

    def _render_masked(self, view: ViewPlane, pixel_count: int, *extra_masks: Image) -> PIL.Image.Image:
        """Render only the breast and `extra_masks`, because text beside the breast may name the patient."""
        values = _sample_antialiased(self._mammogram, view, pixel_count)
        is_visible = (
            sum(view.sample_image(mask, pixel_count, fill_value=0) for mask in (self._breast_mask, *extra_masks)) > 0.25
        )
        if self._text_mask is not None:
            is_visible &= view.sample_image(self._text_mask, pixel_count, fill_value=0) < 0.25
        values = np.where(is_visible, values, values.min())
        return apply_window(values, _compute_window(values))


class HungViewKeyImages(MammogramKeyImages):
    """Shows the axilla at the top, and the chest wall at the right edge for a right breast, else at the left edge."""

    def __init__(self, mammogram: Image) -> None:
        source = mammogram.source
        upright = orient_upright(mammogram, parse_orientation(source.patient_orientation, source.side))
        super().__init__(upright)
        self._anterior_sign = -1 if source.side == "R" else 1  # along the view's rightward axis
        axes = (upright.ijk_to_ras[:3, :2] / upright.spacing[:2]).T
        axes[0] *= self._anterior_sign * self._breast.outward_step
        box = crop_to_bounding_box(self._breast_mask)
        self.breast_size_mm = box.spacing[:2] * box.array.shape[:0:-1]  # width and height
        self._full_view = ViewPlane(box.get_corners().mean(0), axes, tuple(self.breast_size_mm))

    def render_hung_view(
        self, caption: str, size_mm: tuple[float, float], findings: Iterable[Finding], nipple: np.ndarray | None
    ) -> KeyImage:
        """Render the breast in a field of `size_mm`, with a numbered box for each finding and a circle on `nipple`."""
        offset_mm = self._anterior_sign * (size_mm[0] - self.breast_size_mm[0]) / 2
        view = replace(
            self._full_view, center=self._full_view.center + offset_mm * self._full_view.axes[0], size_mm=size_mm
        )
        boxes = [(str(item.review.number), compute_bounding_box(view, item.outline, margin_mm=3)) for item in findings]
        contours = [] if nipple is None else [[view.project_points(nipple) + _NIPPLE_CIRCLE_MM]]
        url = encode_jpeg_url(self._render_masked(view, _HUNG_VIEW_SIZE))
        return KeyImage(caption, url, size_mm, contours, boxes=boxes)

    def render_named_close_ups(self, name: str, finding: Finding, is_detailed: bool) -> list[KeyImage]:
        key_images = self.render_close_ups(finding) if is_detailed else [self.render_thumbnail(finding)]
        return [replace(key_image, caption=f"{name} {key_image.caption.lower()}") for key_image in key_images]


def create_cluster_colors(count: int) -> np.ndarray:
    """Return RGBA for `count` labels. BACKGROUND and TISSUE are transparent."""
    hues = (np.arange(max(count, TISSUE + 1)) * 0.618034 % 1 * 255).astype(np.uint8)
    hsv = np.stack([hues, np.full_like(hues, 220), np.full_like(hues, 255)], -1)
    colors = np.array(PIL.Image.frombytes("HSV", (len(hues), 1), hsv.tobytes()).convert("RGBA"))[0]
    colors[:, 3] = 150
    colors[[BACKGROUND, TISSUE], 3] = 0
    colors[[BORDER, PECTORAL]] = (70, 130, 220, 90), (200, 120, 90, 80)
    return colors


def _dilate_breast_mask(mask: Image) -> Image:
    distance_mm = ndi.distance_transform_edt(~mask.array[0], sampling=mask.spacing[1::-1])
    return mask.with_array((distance_mm <= _SKIN_MARGIN_MM).astype(np.uint8)[None])


def _sample_antialiased(mammogram: Image, view: ViewPlane, pixel_count: int) -> np.ndarray:
    """Sample `view` after box filtering to its resolution, so that noise does not alias."""
    corners = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]) * view.size_mm / 2
    box = mammogram.compute_bounding_box(view.center + corners @ view.axes)
    block = mammogram.crop((slice(None), *box[1:]))
    factors = np.maximum(1, max(view.size_mm) / pixel_count // block.spacing[:2]).astype(int).tolist()
    reduced = PIL.Image.fromarray(block.array[0].astype(np.float32)).reduce(tuple(factors))
    scale = np.diag([*factors, 1.0, 1.0])
    scale[:2, 3] = np.subtract(factors, 1) / 2
    reduced_image = Image(np.asarray(reduced)[None], block.ijk_to_ras @ scale)
    return view.sample_image(reduced_image, pixel_count, fill_value=float(reduced_image.array.min()))


def _compute_window(values: np.ndarray) -> Window:
    """Return percentiles of `values` without their minimum, which is air."""
    foreground = values[values > values.min()]
    black, white = np.percentile(foreground if foreground.size else values, [1, 99.98])
    return float(black), float(white)
