"""Nodes from label maps, on the CT's own grid."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi

from lesioncad.errors import InputError
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_volume_mm3, crop_to_bounding_box, resample_mask
from lesioncad.imaging.volume_files import read_header_fields, read_volume
from lesioncad.review.segment_conversion import iterate_components
from lesioncad.review.segment_names import NODE_NEGATION, STATION_WORDS, is_node_name

_UNNAMED = re.compile(r"(segment[ _]?)?\d", re.IGNORECASE)
_OTHER_ANATOMY = re.compile(
    r"liver|lung|kidney|spleen|pancrea|heart|aorta|vein|vena|artery|vessel|trachea\b|o?esophagus|bowel|stomach|bone|"
    r"spine|muscle|body|tumou?r",
    re.IGNORECASE,
)
_MIN_VOLUME_MM3 = 10  # smaller components are annotation errors
_MAX_LABEL = 65535


def read_label_map_masks(path: Path, ct: Image, description: Path | None) -> tuple[list[Image], bool]:
    """Return the mask of each node label, and whether part of the scan is labelled as not annotated.

    `description` is nnU-Net's dataset.json.
    """
    labels = read_volume(path)
    values = labels.array if labels.array.dtype.kind in "iu" else np.rint(np.nan_to_num(labels.array)).astype(np.int32)
    if values.min() < 0 or values.max() > _MAX_LABEL:
        raise InputError(
            f"{path.name} has values from {values.min()} to {values.max()}, which are no labels. Check it."
        )
    labels = _select_label_grid(labels, ct, path).with_array(values)
    node_labels, ignored = _read_nnunet_labels(description) if description else (_read_node_segment_labels(path), None)
    boxes = {value: box for value, box in enumerate(ndi.find_objects(values), 1) if box}
    masks = [
        labels.crop(box).with_array(values[box] == value)
        for value, box in boxes.items()
        if value != ignored and (node_labels is None or value in node_labels)
    ]
    return [resample_to_ct(ct, mask, path) for mask in masks], ignored in boxes


def resample_to_ct(ct: Image, mask: Image, path: Path) -> Image:
    box, is_inside = resample_mask(mask, ct)
    if not is_inside.any():
        raise create_outside_scan_error(path)
    return crop_to_bounding_box(ct.crop(box).with_array(is_inside))


def create_outside_scan_error(path: Path) -> InputError:
    return InputError(f"{path.name} marks a node outside its scan. Check that the scan is whole and the right one.")


def split_components(mask: Image) -> Iterator[Image]:
    """Yield the connected components of a mask that holds many nodes."""
    return (part for part in iterate_components(mask) if compute_volume_mm3(part) >= _MIN_VOLUME_MM3)


def _select_label_grid(labels: Image, ct: Image, path: Path) -> Image:
    """Return the grid of `labels`, or that of `ct` where only a voxel-by-voxel correspondence is plausible."""
    if _has_same_extent(labels, ct):
        return labels
    # The voxels of a DICOM series have no order of their own that a label map could follow.
    may_pair = labels.array.shape == ct.array.shape and not ct.source.dicom_files
    if np.array_equal(np.abs(labels.ijk_to_ras), np.eye(4)):
        if not may_pair:
            raise InputError(f"{path.name} has no position or voxel size. Save it again with its scan's.")
        return ct
    # nnU-Net reads no headers, so they often disagree unnoticed.
    is_nnunet = path.parent.name in ("labelsTr", "labelsTs", "labelsVal")
    label_axes, ct_axes = (image.ijk_to_ras[:3, :3] / image.spacing for image in (labels, ct))
    return ct if may_pair and is_nnunet and np.allclose(label_axes, ct_axes, atol=0.1) else labels


def _has_same_extent(first: Image, second: Image) -> bool:
    first_bounds, second_bounds = (
        np.array([image.get_corners().min(0), image.get_corners().max(0)]) for image in (first, second)
    )
    return bool(np.abs(first_bounds - second_bounds).max() < 1)


def _read_node_segment_labels(path: Path) -> set[int] | None:
    """Return the node labels (None for all), by the names in a segmentation that Slicer saved."""
    fields = read_header_fields(path)
    names = {
        int(value): fields.get(key.replace("LabelValue", "Name"), "")
        for key, value in fields.items()
        if re.fullmatch(r"Segment\d+_LabelValue", key) and value.isdecimal()
    }
    if len(names) < 2:
        return None
    nodal = {
        label
        for label, name in names.items()
        if is_node_name(name) or _UNNAMED.match(name) or STATION_WORDS.search(name)
    }
    for label, name in names.items():
        if label not in nodal and not (_OTHER_ANATOMY.search(name) or NODE_NEGATION.search(name)):
            raise InputError(f'Segment {label} of {path.name} may be a node. Add "node" or "not a node" to its name.')
    return nodal


def _read_nnunet_labels(description: Path) -> tuple[set[int] | None, int | None]:
    """Return the node labels (None for all), and nnU-Net's "ignore" label."""
    try:
        entries = json.loads(description.read_bytes()).get("labels", {}).items()
        # The first nnU-Net maps numbers to names, and the second names to numbers.
        pairs = [(value, key) if key.isdigit() else (key, value) for key, value in entries]
        named = {str(name): set(np.array(values, int).ravel().tolist()) - {0} for name, values in pairs}
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"The labels in {description.name} cannot be read ({error}). Correct the file.") from None
    ignored = min(named.pop("ignore", ()), default=None)
    named = {name: values for name, values in named.items() if values}
    nodal = [values for name, values in named.items() if is_node_name(name)]
    if not nodal and len(named) > 1:
        raise InputError(f'{description.name} has several labels and none for nodes. Name that one "lymph node".')
    return set().union(*nodal) if nodal else None, ignored
