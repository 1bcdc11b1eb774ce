"""Long and short axis by the RECIST rule, volume and mean value."""

from dataclasses import dataclass
from math import dist

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi
from scipy.spatial import ConvexHull

from lesioncad.errors import GeometryError
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_volume_mm3, crop_to_bounding_box, resample_mask

Point = tuple[float, float, float]
Caliper = tuple[Point, Point]

_ANGLES = np.radians(np.arange(0.5, 180))  # a diameter half a degree off is 0.004% too short
_MIN_COMPONENT_MM, _MIN_COMPONENT_FRACTION = 5, 0.05
_HULL_OFFSETS = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]]) / 4  # so that collinear pixels have a hull
_CHORD_COUNT = 41
_CHORD_SAMPLE_COUNT = 500


@dataclass(frozen=True)
class Measurement:
    """The axes are computed from the calipers, which are pairs of RAS points in mm."""

    long_caliper: Caliper
    short_caliper: Caliper
    volume_mm3: float  # in a mammogram, the area in mm²
    mean_value: float  # HU in CT

    @property
    def long_axis_mm(self) -> float:
        return dist(*self.long_caliper)

    @property
    def short_axis_mm(self) -> float:
        return dist(*self.short_caliper)


def to_point(ras: ArrayLike) -> Point:
    r, a, s = np.asarray(ras, dtype=float).tolist()
    return r, a, s


def measure(image: Image, mask: ArrayLike) -> Measurement:
    """Measure a mask that is shaped like `image.array`."""
    mask = np.asarray(mask)
    if mask.shape != image.array.shape:
        raise GeometryError(f"mask must have the image's shape {image.array.shape}, but has {mask.shape}.")
    return measure_mask(image, crop_to_bounding_box(image.with_array(mask)))


def measure_mask(image: Image, mask: Image, *, is_scattered: bool = False) -> Measurement:
    """Measure the longest axial diameter of `mask`, and the widest chord perpendicular to it on the same slice.

    If `is_scattered`, the axes span all connected components and the gaps between them.
    """
    axial_mask = mask if image.is_mammogram else mask.to_canonical()
    if not is_scattered:
        axial_mask = _remove_small_components(axial_mask)
    k, diameter = _find_longest_diameter(axial_mask)
    box, inside = resample_mask(mask, image)
    return Measurement(
        long_caliper=diameter,
        short_caliper=_find_widest_chord(_fill_convex_hull(axial_mask, k) if is_scattered else axial_mask, k, diameter),
        volume_mm3=_compute_area_mm2(mask) if image.is_mammogram else compute_volume_mm3(mask),
        mean_value=float(image.array[box][inside].mean(dtype=float)),
    )


def _remove_small_components(mask: Image) -> Image:
    """Remove components under both minimum sizes, so that a stray brush stroke cannot extend a caliper."""
    components, component_count = ndi.label(mask.array, np.ones((3, 3, 3)))
    if component_count == 1:
        return mask
    sizes = np.bincount(components.ravel())[1:]
    widths = np.array([[span.stop - span.start for span in box[1:]] for box in ndi.find_objects(components)])
    is_small = (sizes < _MIN_COMPONENT_FRACTION * sizes.max()) & (
        (widths * mask.spacing[1::-1]).max(1) < _MIN_COMPONENT_MM
    )
    return mask.with_array(np.append(False, ~is_small)[components])


def _fill_convex_hull(mask: Image, k: int) -> Image:
    """Replace the components in slice `k` by their convex hull, so that a chord spans the gaps between them."""
    plane = mask.array[k]
    if ndi.label(plane)[1] == 1:
        return mask
    border_pixels = np.argwhere(plane & ~ndi.binary_erosion(plane))
    hull = ConvexHull((border_pixels[:, None] + _HULL_OFFSETS).reshape(-1, 2))
    rows, columns = np.ogrid[: plane.shape[0], : plane.shape[1]]
    filled = mask.array.copy()
    filled[k] = True
    for row_weight, column_weight, offset in hull.equations:
        filled[k] &= row_weight * rows + column_weight * columns + offset <= 0
    return mask.with_array(filled)


def _compute_area_mm2(mask: Image) -> float:
    return float(np.count_nonzero(mask.array) * np.linalg.norm(np.cross(*mask.ijk_to_ras[:3, :2].T)))


def _find_longest_diameter(mask: Image) -> tuple[int, Caliper]:
    """Return the slice index and the diameter, between the midpoints of the voxel edges on the mask's boundary."""
    padded = np.pad(mask.array, ((0, 0), (1, 1), (1, 1)))
    row_edges = np.argwhere(padded[:, 1:] != padded[:, :-1]) - (0, 0.5, 1)
    column_edges = np.argwhere(padded[:, :, 1:] != padded[:, :, :-1]) - (0, 1, 0.5)
    boundary = np.vstack([row_edges, column_edges])
    boundary = boundary[np.argsort(boundary[:, 0], kind="stable")]
    slices, starts = np.unique(boundary[:, 0].astype(int), return_index=True)
    directions = np.linalg.qr(mask.ijk_to_ras[:3, :2])[0] @ [np.cos(_ANGLES), np.sin(_ANGLES)]
    points = mask.to_ras(boundary[:, ::-1])
    slice_points = np.split(points - points[0], starts[1:])
    widths = np.array([np.ptp(offsets @ directions, axis=0) for offsets in slice_points]).round(4)
    # Slices of a small node often tie, and the one with the larger area has the more accurate short axis.
    best_index = np.lexsort((mask.array[slices].sum((1, 2)), widths.max(1)))[-1]
    projections = (slice_points[best_index] @ directions[:, widths[best_index].argmax()]).round(4)
    first, second = points[0] + slice_points[best_index][[projections.argmin(), projections.argmax()]]
    return slices[best_index], (to_point(first), to_point(second))


def _find_widest_chord(mask: Image, k: int, diameter: Caliper) -> Caliper:
    start, end = np.array(diameter)
    length = dist(start, end)
    perpendicular = np.cross(np.cross(mask.ijk_to_ras[:3, 0], mask.ijk_to_ras[:3, 1]), end - start)
    perpendicular /= np.linalg.norm(perpendicular)
    chord_centers = start + np.linspace(0, 1, _CHORD_COUNT)[:, None] * (end - start)
    offsets = np.linspace(-length, length, _CHORD_SAMPLE_COUNT)
    ijk = mask.to_ijk(chord_centers)[:, None] + offsets[:, None] * (mask.ras_to_ijk[:3, :3] @ perpendicular)
    # A fatty hilum or a necrotic center does not interrupt a caliper.
    filled = ndi.binary_fill_holes(np.pad(mask.array[k], 1)).astype(np.float32)
    inside = ndi.map_coordinates(filled, [ijk[..., 1] + 1, ijk[..., 0] + 1], order=1) >= 0.499
    changes = np.diff(inside.astype(np.int8), axis=1, prepend=0, append=0)
    (chords, entries), (_, exits) = np.nonzero(changes == 1), np.nonzero(changes == -1)
    if chords.size == 0:  # no sample hit any of the small, distant components
        return to_point(start), to_point(start + perpendicular * mask.spacing.min())
    widest_index = np.lexsort((np.abs(chords - _CHORD_COUNT // 2), entries - exits))[0]
    step = offsets[1] - offsets[0]
    endpoint_offsets = offsets[0] + (np.array([entries[widest_index], exits[widest_index]]) - 0.5) * step
    # In a round shape, sampling must not make the short axis the longer one.
    endpoint_offsets[1] = min(endpoint_offsets[1], endpoint_offsets[0] + length - 1e-6)
    first, second = chord_centers[chords[widest_index]] + endpoint_offsets[:, None] * perpendicular
    return to_point(first), to_point(second)
