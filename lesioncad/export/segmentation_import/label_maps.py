"""The segments of a label map or of Slicer's .seg.nrrd, on an image's grid."""

import re
from pathlib import Path

import numpy as np

from lesioncad.errors import GeometryError
from lesioncad.imaging.image import Image
from lesioncad.imaging.mask_reader import read_labels
from lesioncad.imaging.reader_utils import translate_decoder_errors
from lesioncad.imaging.segments import Segment, merge_on_grid
from lesioncad.imaging.volume_files import get_volume_stem, read_header_fields, read_volume_layers
from lesioncad.review.segment_conversion import create_label_segments, parse_terminology_meanings, split_labels

_MAX_RASTER_MASK_FRACTION = 0.5  # of the mammogram; a larger mask is inverted


def read_label_segments(path: Path, image: Image) -> list[Segment]:
    """Return the non-empty segments of `path`: a volume file, or a raster image if `image` is a mammogram."""
    if get_volume_stem(path) is None and image.is_mammogram:
        with translate_decoder_errors(path):
            labels = read_labels(path, image.array.shape[1:], _MAX_RASTER_MASK_FRACTION)
        layers = [image.with_array(labels[None].astype(np.int32))]
    else:
        layers = read_volume_layers(path)
    fields = read_header_fields(path)
    indices = sorted({int(match[1]) for key in fields if (match := re.fullmatch(r"Segment(\d+)_ID", key))})
    layers = [_assign_geometry(path, layer, image) for layer in layers if indices or layer.array.any()]
    if not indices:
        return [segment for layer in layers for segment in create_label_segments(layer, image, path.name)]
    masks_by_layer = [split_labels(layer, path.name) for layer in layers]
    segments = []
    for index in indices:
        # Before Slicer 4.11, each segment had a layer of its own, and neither of these fields.
        layer_index = int(fields.get(f"Segment{index}_Layer", index))
        label = int(fields.get(f"Segment{index}_LabelValue", 1))
        if layer_index < len(layers) and (mask := masks_by_layer[layer_index].get(label)):
            terminology = re.search(r"TerminologyEntry:([^|]*)", fields.get(f"Segment{index}_Tags", ""))
            segments.append(
                Segment(
                    index + 1,
                    fields.get(f"Segment{index}_Name", ""),
                    merge_on_grid([mask], image, f"Segment {index + 1} of {path.name}"),
                    parse_terminology_meanings(terminology[1] if terminology else ""),
                )
            )
    return segments


def _assign_geometry(path: Path, labels: Image, image: Image) -> Image:
    """Return `labels` with the matrix of `image` if it has no position of its own, and its voxels correspond."""
    bounds = np.array([[part.get_corners().min(0), part.get_corners().max(0)] for part in (labels, image)])
    if np.ptp(bounds, axis=0).max() < image.spacing.min() or not labels.array.any():
        return labels
    has_position = not np.array_equal(np.abs(labels.ijk_to_ras), np.eye(4))
    # The slices of a DICOM series have no order of their own that a label map could follow.
    has_voxel_order = image.is_mammogram or not image.source.dicom_files
    if labels.array.shape == image.array.shape and has_voxel_order and (image.is_mammogram or not has_position):
        return image.with_array(labels.array)
    if not has_position and not np.allclose(image.spacing, 1):
        raise GeometryError(
            f"{path.name} has no position or voxel size, and its voxels cannot be paired with the image's by index. "
            "Save it with the image's geometry."
        )
    return labels
