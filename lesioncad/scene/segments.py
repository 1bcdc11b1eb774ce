"""Conversion between findings and the coded segments of a segmentation node."""

import re
from collections.abc import Iterator, Mapping
from uuid import uuid4

import numpy as np
import slicer
import vtk

from lesioncad.findings import codes
from lesioncad.findings.finding import Finding
from lesioncad.findings.lesion_types import LESION_TYPES
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import crop_to_bounding_box, resample_to_extended_grid
from lesioncad.scene.bundles import sanitize_text
from lesioncad.scene.review_nodes import get_node_name
from lesioncad.scene.style import STATUS_COLORS, format_finding_name
from lesioncad.scene.volumes import Node, get_matrix, get_voxels, set_voxels

_LABELMAP_REPRESENTATION = "Binary labelmap"
_NUMBER_TAG, _STAMP_TAG = "LesionCAD.number", "LesionCAD.seal"
_TYPE_NAMES = "|".join(lesion_type.display_name for lesion_type in LESION_TYPES.values())
# The names that LesionCAD or Slicer assigns.
_DEFAULT_NAME_PATTERN = re.compile(rf"(({_TYPE_NAMES}) \d+( \(rejected\))?|Segment_\d+)?")


def iterate_segments(node: Node | None) -> Iterator[tuple[str, Node]]:
    """Yield each segment with its ID."""
    if node is None:
        return
    segmentation = node.GetSegmentation()
    for index in range(segmentation.GetNumberOfSegments()):
        yield segmentation.GetNthSegmentID(index), segmentation.GetNthSegment(index)


def get_segment_ids_by_number(node: Node | None, overrides: Mapping[str, int | None] | None = None) -> dict[int, str]:
    """Return each finding's segment ID; of a copied segment, the original's. `overrides` replaces tags by ID."""
    segment_ids: dict[int, str] = {}
    for segment_id, segment in iterate_segments(node):
        tag = _get_tag(segment, _NUMBER_TAG)
        if number := (overrides or {}).get(segment_id, int(tag) if tag.isdecimal() else None):
            segment_ids.setdefault(number, segment_id)
    return segment_ids


def get_revision_stamp(segment: Node) -> str:
    return _get_tag(segment, _STAMP_TAG)


def set_revision_stamp(segment: Node, stamp: str) -> None:
    segment.SetTag(_STAMP_TAG, stamp)


def _get_tag(segment: Node, name: str) -> str:
    value = vtk.reference("")
    segment.GetTag(name, value)
    return sanitize_text(value.get())


def set_number(segment: Node, number: int | None) -> None:
    segment.SetTag(_NUMBER_TAG, str(number or ""))


def get_modification_key(segment: Node) -> object:
    """Return a value that changes whenever the segment's voxels may have changed."""
    labelmap = segment.GetRepresentation(_LABELMAP_REPRESENTATION)
    return labelmap and labelmap.GetMTime(), segment.GetLabelValue()


def set_reference_geometry(node: Node, image: Image) -> None:
    """Make the Segment Editor and the saved file use the grid of `image`."""
    extent = [end for size in image.array.shape[::-1] for end in (0, size - 1)]
    converter = slicer.vtkSegmentationConverter
    geometry = converter.SerializeImageGeometry(slicer.util.vtkMatrixFromArray(image.ijk_to_ras), extent)
    node.GetSegmentation().SetConversionParameter(converter.GetReferenceImageGeometryParameterName(), geometry)


def add_segment(node: Node, finding: Finding, image: Image) -> str:
    """Add a segment with the mask of `finding` on the grid of `image`, and return its ID."""
    mask = resample_to_extended_grid(finding.outline, image)  # voxels outside a cropped image would seem erased
    first_ijk = image.to_ijk(mask.to_ras((0, 0, 0))).round().astype(int)
    labelmap = slicer.vtkOrientedImageData()
    set_voxels(labelmap, mask.array.view(np.uint8), tuple(first_ijk.tolist()))
    labelmap.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(image.ijk_to_ras))
    segment = slicer.vtkSegment()
    segment.AddRepresentation(_LABELMAP_REPRESENTATION, labelmap)
    set_number(segment, finding.review.number)
    node.SetSourceRepresentationToBinaryLabelmap()
    set_segment_metadata(segment, finding)
    segment_id = f"Finding_{uuid4().hex}"
    node.GetSegmentation().AddSegment(segment, segment_id)
    return segment_id


def get_metadata_key(finding: Finding) -> object:
    """Return a value that changes whenever `set_segment_metadata` would change a segment."""
    return finding.kind, finding.region, finding.review.organ, finding.review.status


def set_segment_metadata(segment: Node, finding: Finding) -> None:
    """Set the color and terminology of `finding`, and its name unless the user has renamed the segment."""
    if _DEFAULT_NAME_PATTERN.fullmatch(get_node_name(segment)):
        segment.SetName(format_finding_name(finding))
    segment.SetColor(STATUS_COLORS[finding.review.status])
    segment.SetTerminology(codes.format_terminology_entry(finding))


def read_segment_mask(node: Node, segment: Node) -> Image | None:
    """Return the segment's mask, cropped to its bounding box, or None if it is empty."""
    if segment.GetRepresentation(_LABELMAP_REPRESENTATION) is None:
        segment = _convert_to_labelmap(node, segment)
    labelmap = segment.GetRepresentation(_LABELMAP_REPRESENTATION)
    if labelmap is None or labelmap.IsEmpty() or labelmap.GetPointData().GetScalars() is None:
        return None
    is_inside = get_voxels(labelmap) == segment.GetLabelValue()
    matrix = get_matrix(labelmap.GetImageToWorldMatrix)
    matrix[:, 3] = matrix @ (*labelmap.GetExtent()[::2], 1)
    return crop_to_bounding_box(Image(is_inside, matrix)) if is_inside.any() else None


def _convert_to_labelmap(node: Node, segment: Node) -> Node:
    """Return a copy of a surface-only `segment` with a label map, leaving `node` unchanged."""
    source, segmentation = node.GetSegmentation(), slicer.vtkSegmentation()
    segmentation.SetSourceRepresentationName(source.GetSourceRepresentationName())
    segmentation.CopyConversionParameters(source)
    segment_copy = slicer.vtkSegment()
    segment_copy.DeepCopy(segment)
    segmentation.AddSegment(segment_copy)
    segmentation.CreateRepresentation(_LABELMAP_REPRESENTATION)
    return segment_copy
