"""Rasterization of the closed planar contours of a DICOM RTSTRUCT."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.dataelem import RawDataElement

from lesioncad.errors import GeometryError, UnsupportedInputError
from lesioncad.imaging.dicom.headers import get_float, get_sequence, get_string
from lesioncad.imaging.image import LPS_TO_RAS, Image
from lesioncad.imaging.segments import Segment, merge_on_grid

_CLOSED_TYPES = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
_PLANE_TOLERANCE = 0.25  # in slices
_MAX_PLANE_SPACING_MM = 5
_TIE_OFFSET = 0.001  # in slices; it assigns a slice that is midway between two planes to exactly one


def get_structure_set_references(header: Dataset) -> tuple[set[str], set[str]]:
    """Return the frames of reference of the ROIs, and the UIDs of the contours' images."""
    frames = {
        get_string(roi, "ReferencedFrameOfReferenceUID") for roi in get_sequence(header, "StructureSetROISequence")
    }
    return frames, {
        get_string(image, "ReferencedSOPInstanceUID")
        for roi in get_sequence(header, "ROIContourSequence")
        for contour in get_sequence(roi, "ContourSequence")
        for image in get_sequence(contour, "ContourImageSequence")
    }


def read_structures(path: Path, header: Dataset, ct: Image) -> list[Segment]:
    """Return a segment for each ROI with closed contours: the voxels whose centers are inside an odd number of them."""
    if ct.is_mammogram:
        raise UnsupportedInputError(f"{path.name} is an RTSTRUCT, which belongs to a CT. Choose that CT.")
    names = {
        int(get_float(roi, "ROINumber")): get_string(roi, "ROIName")
        for roi in get_sequence(header, "StructureSetROISequence")
    }
    polygons_by_roi = {
        int(get_float(roi, "ReferencedROINumber")): polygons
        for roi in get_sequence(header, "ROIContourSequence")
        if (polygons := _read_polygons(roi))
    }
    all_polygons = [polygon for polygons in polygons_by_roi.values() for polygon in polygons]
    if not all_polygons:
        return []
    grid = _orient_to_contours(path, ct, all_polygons)
    thickness = _compute_plane_thickness(grid, all_polygons)
    return [
        Segment(
            number,
            names.get(number, ""),
            merge_on_grid(_rasterize_planes(polygons, grid, thickness), ct, f"ROI {number} of {path.name}"),
        )
        for number, polygons in polygons_by_roi.items()
    ]


def _read_polygons(roi: Dataset) -> list[np.ndarray]:
    """Return the closed contours of an item of ROIContourSequence, each as (N, 3) RAS mm."""
    polygons = []
    for contour in get_sequence(roi, "ContourSequence"):
        if get_string(contour, "ContourGeometricType") in _CLOSED_TYPES and "ContourData" in contour:
            # The raw bytes are parsed here, because pydicom takes ten times longer and fails on a VR of UN.
            element = contour.get_item("ContourData")
            values = element.value or b""
            values = values.strip(b"\0 ").split(b"\\") if isinstance(element, RawDataElement) else values
            if len(values) >= 9:
                polygons.append(np.array(values, float).reshape(-1, 3) @ LPS_TO_RAS[:3, :3])
    if not all(np.isfinite(polygon).all() for polygon in polygons):
        raise ValueError("ContourData is not finite")
    return polygons


def _orient_to_contours(path: Path, ct: Image, polygons: list[np.ndarray]) -> Image:
    """Return `ct` with its axes permuted, so that each of `polygons` lies in a plane of constant k."""
    spreads = np.max([np.ptp(ct.to_ijk(polygon), axis=0) for polygon in polygons], axis=0)
    normal_axis = 2 - int(spreads[::-1].argmin())
    if spreads[normal_axis] > 2 * _PLANE_TOLERANCE:
        raise GeometryError(f"The contours of {path.name} are oblique to this CT. Choose the CT they were drawn on.")
    order = [*(axis for axis in range(3) if axis != normal_axis), normal_axis]
    return Image(ct.array.transpose([2 - axis for axis in order[::-1]]), ct.ijk_to_ras[:, [*order, 3]])


def _compute_plane_thickness(grid: Image, polygons: list[np.ndarray]) -> float:
    """Return the extent of a contour plane in slices: the planes' spacing if they were drawn on thicker slices."""
    plane_ks = np.unique([_get_plane_index(grid, polygon) for polygon in polygons])
    max_thickness = max(1, _MAX_PLANE_SPACING_MM / grid.spacing[2])
    if len(plane_ks) == 1:
        return 1
    if np.abs(plane_ks - plane_ks.round()).max() >= _PLANE_TOLERANCE:
        return float(min(np.median(np.diff(plane_ks)), max_thickness))
    # Planes on every n-th slice, with none closer, would otherwise become a connected component each.
    gaps = np.diff(np.unique(plane_ks.round()))
    is_regular = len(gaps) > 1 and np.median(gaps) == gaps.min() <= max_thickness + _PLANE_TOLERANCE
    return float(gaps.min()) if is_regular else 1


def _get_plane_index(grid: Image, polygon: np.ndarray) -> float:
    return round(float(grid.to_ijk(polygon)[:, 2].mean()), 2)


def _rasterize_planes(polygons: list[np.ndarray], grid: Image, thickness: float) -> list[Image]:
    """Return a one-slice mask for each plane of `polygons`. If no voxel center is inside, return one vertex's voxel."""
    polygons_by_plane = defaultdict(list)
    for polygon in polygons:
        k = _get_plane_index(grid, polygon)
        polygons_by_plane[round(k) if thickness == 1 else k].append(grid.to_ijk(polygon)[:, :2])
    masks = []
    for k, plane_polygons in polygons_by_plane.items():
        vertices = np.concatenate(plane_polygons)
        low, high = np.clip([vertices.min(0), vertices.max(0) + 1], 0, grid.array.shape[:0:-1]).astype(int)
        is_inside = fill_polygons([polygon - low for polygon in plane_polygons], tuple((high - low)[::-1]))
        if is_inside.any():
            matrix = grid.ijk_to_ras @ np.diag([1, 1, thickness, 1])
            matrix[:3, 3] = grid.to_ras([*low, k + _TIE_OFFSET * (thickness != 1)])
            masks.append(Image(is_inside[None], matrix))
    vertex_matrix = grid.ijk_to_ras.copy()
    vertex_matrix[:3, 3] = polygons[0][0]
    return masks or [Image(np.ones((1, 1, 1), bool), vertex_matrix)]


def fill_polygons(polygons: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Return which pixel centers of a (rows, columns) `shape` are inside `polygons`, by the even-odd rule.

    Each polygon is (N, 2) in (column, row) indices.
    """
    starts = np.concatenate(polygons)
    ends = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons])
    row_centers = np.arange(shape[0])[:, None]
    rows, edges = np.nonzero((starts[:, 1] <= row_centers) != (ends[:, 1] <= row_centers))
    (x1, y1), (x2, y2) = starts[edges].T, ends[edges].T
    columns = np.ceil(x1 + (rows - y1) * (x2 - x1) / (y2 - y1)).clip(0, shape[1]).astype(int)
    crossing_counts = np.zeros((shape[0], shape[1] + 1), np.int32)
    np.add.at(crossing_counts, (rows, columns), 1)
    return crossing_counts.cumsum(1)[:, :-1] % 2 == 1
