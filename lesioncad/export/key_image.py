"""Planar views through an image, and the overlays that the report draws on them."""

from dataclasses import dataclass, field

import numpy as np
import PIL.Image
from contourpy import contour_generator
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from lesioncad.findings.finding import Finding
from lesioncad.imaging.image import Image

Window = tuple[float, float]
"""The values shown as black and as white."""

Contour = list[np.ndarray]
"""Closed polygons, each (N, 2) in a view's 2D coordinates."""

CONTOUR_COLOR = "#3ddc84"
CALIPER_COLORS = {"short": "#ffd23f", "long": "#4cc9f0"}
_CONTOUR_SAMPLE_COUNT = 160
THUMBNAIL_SIZE = 160  # pixels
THUMBNAIL_JPEG_QUALITY = 75
THUMBNAIL_CONTOUR_SAMPLE_COUNT = 40


@dataclass(frozen=True, eq=False)
class ViewPlane:
    """A rectangle in patient space. Its 2D coordinates are mm to the right and down from its top left corner."""

    center: np.ndarray
    axes: np.ndarray  # (2, 3): the unit vectors rightwards and downwards
    size_mm: tuple[float, float]

    def project_points(self, ras: ArrayLike) -> np.ndarray:
        return (np.asarray(ras) - self.center) @ self.axes.T + np.divide(self.size_mm, 2)

    def sample_image(self, image: Image, pixel_count: int, fill_value: float, order: int = 1) -> np.ndarray:
        """Return `image` resampled to `pixel_count` pixels along the view's longer side, as (rows, columns)."""
        counts = np.maximum(1, np.round(np.multiply(self.size_mm, pixel_count / max(self.size_mm)))).astype(int)
        sides = zip(self.size_mm, counts, strict=True)
        x, y = ((np.arange(count) + 0.5) * mm / count for mm, count in sides)
        return self._interpolate_values(image, x, y, fill_value, order)

    def trace_contour(self, mask: Image, sample_count: int = _CONTOUR_SAMPLE_COUNT) -> Contour:
        """Return the contour of `mask` in this plane, traced on `sample_count` samples an axis."""
        corners = self.project_points(mask.get_corners())
        x, y = np.linspace(corners.min(0) - 1, corners.max(0) + 1, sample_count).T
        inside = self._interpolate_values(mask.with_array(mask.array.view(np.uint8)), x, y, fill_value=0, order=1)
        return [np.asarray(polygon) for polygon in contour_generator(x, y, inside).lines(0.499)]

    def _interpolate_values(
        self, image: Image, x: np.ndarray, y: np.ndarray, fill_value: float, order: int
    ) -> np.ndarray:
        corner = image.to_ijk(self.center - np.divide(self.size_mm, 2) @ self.axes)
        right, down = self.axes @ image.ras_to_ijk[:3, :3].T
        x_axes, y_axes = (np.flatnonzero(np.abs(step[::-1]) > 1e-9) for step in (right, down))
        if order == 1 and len(x_axes) == len(y_axes) == 1:
            (x_axis,), (y_axis,) = x_axes, y_axes
            coordinates = list(corner[::-1, None])
            coordinates[x_axis] = coordinates[x_axis] + right[2 - x_axis] * x
            coordinates[y_axis] = coordinates[y_axis] + down[2 - y_axis] * y
            values = _interpolate_separably(image.array, coordinates, fill_value)
            return values.transpose(3 - x_axis - y_axis, y_axis, x_axis)[0]
        kji = [corner[axis] + right[axis] * x + down[axis] * y[:, None] for axis in (2, 1, 0)]
        return ndi.map_coordinates(image.array, kji, np.float32, order=order, mode="grid-constant", cval=fill_value)


def _interpolate_separably(array: np.ndarray, coordinates: list[np.ndarray], fill_value: float) -> np.ndarray:
    """Interpolate `array` linearly on the outer product of `coordinates`, which has fractional indices for each axis.

    The result is that of `map_coordinates`, at a tenth of its time.
    """
    lower_indices = [np.floor(axis_coordinates).astype(int) for axis_coordinates in coordinates]
    starts = [int(np.clip(lower.min(), 0, size - 1)) for lower, size in zip(lower_indices, array.shape, strict=True)]
    box = tuple(
        slice(start, max(start, lower.max() + 1) + 1) for start, lower in zip(starts, lower_indices, strict=True)
    )
    values = np.pad(array[box].astype(np.float32), 1, constant_values=fill_value)
    for axis in np.argsort([len(lower) for lower in lower_indices]):
        lower = lower_indices[axis]
        below, above = (values.take(lower - starts[axis] + offset, axis, mode="clip") for offset in (1, 2))
        weights = np.expand_dims(coordinates[axis] - lower, [other for other in range(3) if other != axis])
        values = below + weights.astype(np.float32) * (above - below)
    return values


@dataclass(frozen=True)
class KeyImage:
    """A raster image with vector overlays, which are in the view's 2D coordinates in mm."""

    caption: str
    url: str
    size_mm: tuple[float, float]
    contours: list[Contour] = field(default_factory=list)
    calipers: list[tuple[str, list[float]]] = field(default_factory=list)  # "long" or "short", and x1, y1, x2, y2
    boxes: list[tuple[str, list[float]]] = field(default_factory=list)  # a label, and x, y, width, height
    orientation_labels: str = ""  # the patient's directions at the left and top edges

    @property
    def scale_mm(self) -> int:
        """A round length for the scale bar."""
        return max(mm for mm in (1, 2, 5, 10, 20, 50) if mm == 1 or mm <= self.size_mm[0] / 5)


def compute_display_axes(image: Image) -> np.ndarray:
    """Return the RAS unit vectors to the right, down and out of the displayed measurement slices, as (3, 3)."""
    canonical_image = image.to_canonical()
    if image.is_mammogram and canonical_image.array.shape[0] != 1:
        canonical_image = image
    right, down = (canonical_image.ijk_to_ras[:3, :2] / canonical_image.spacing[:2]).T
    return np.array([right, down, np.cross(right, down)])


def create_slice_view(image: Image, ras: ArrayLike) -> ViewPlane:
    """Return the view of the whole slice through `ras`."""
    axes = compute_display_axes(image)[:2]
    corners = (image.get_corners() - ras) @ axes.T
    low, high = corners.min(0), corners.max(0)
    return ViewPlane(ras + (low + high) / 2 @ axes, axes, tuple(high - low))


def compute_bounding_box(view: ViewPlane, mask: Image, margin_mm: float) -> list[float]:
    corners = view.project_points(mask.get_corners())
    return [*(corners.min(0) - margin_mm), *(np.ptp(corners, axis=0) + 2 * margin_mm)]


def project_calipers(view: ViewPlane, finding: Finding, tolerance_mm: float) -> list[tuple[str, list[float]]]:
    """Return each caliper whose midpoint is within `tolerance_mm` of the plane, as its axis and x1, y1, x2, y2."""
    normal = np.cross(*view.axes)
    calipers = {"long": finding.measurement.long_caliper, "short": finding.measurement.short_caliper}
    return [
        (axis, view.project_points(endpoints).ravel().tolist())
        for axis, endpoints in calipers.items()
        if abs((np.mean(endpoints, axis=0) - view.center) @ normal) <= tolerance_mm
    ]


def apply_window(values: np.ndarray, window: Window) -> PIL.Image.Image:
    black, white = window
    gray = (np.nan_to_num(values, nan=black) - black) * (255 / max(white - black, 1e-9))
    return PIL.Image.fromarray(gray.clip(0, 255).round().astype(np.uint8))
