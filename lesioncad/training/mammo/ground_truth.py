"""A mammogram's annotated lesions, converted from each supported annotation format."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial.distance import cdist
from skimage.measure import regionprops

from lesioncad.errors import InputError
from lesioncad.imaging.image import Image
from lesioncad.mammo.csv_tables import Row, parse_bool, parse_float

_MIN_DIAMETER_MM, _MAX_DIAMETER_MM = 4, 130
_MIN_SOLIDITY = 0.75
_MAX_ELONGATION = 3

Box = tuple[float, float, float, float]  # left, top, right, bottom; pixel 0 spans 0 to 1
LesionKind = Literal["mass", "calcifications", "other"]


@dataclass(frozen=True, eq=False)
class Lesion:
    kind: LesionKind
    box: Box
    diameter_mm: float  # of the disk with the same area
    mask: np.ndarray | None = None  # (rows, columns), on the whole image
    has_contour: bool = False  # whether the border of `mask` follows the lesion
    is_malignant: bool | None = None

    def rasterize(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return `mask`, or the filled box if there is none."""
        if self.mask is not None:
            return self.mask
        left, top, right, bottom = np.clip(np.round(self.box), 0, None).astype(int)
        mask = np.zeros(shape, bool)
        mask[top:bottom, left:right] = True
        return mask


@dataclass(frozen=True, eq=False)
class Case:
    image: Image
    lesions: list[Lesion]

    def select_lesions(self, kind: LesionKind) -> list[Lesion]:
        return [lesion for lesion in self.lesions if lesion.kind == kind]

    def compute_ignored_mask(self, kind: LesionKind) -> np.ndarray:
        """Return the pixels of lesions of other kinds, where a detection of `kind` is neither true nor false."""
        shape = self.image.array.shape[1:]
        ignored = np.zeros(shape, bool)
        for lesion in self.lesions:
            if lesion.kind != kind:
                ignored |= lesion.rasterize(shape)
        return ignored


def parse_malignancy(row: Row) -> bool | None:
    """Return whether the optional column `pathology` says malignant, or None if it says nothing definite."""
    pathology = row.get("pathology", "").lower()
    return True if pathology == "malignant" else False if pathology.startswith(("benign", "normal")) else None


def convert_lesion_row(image: Image, mask: np.ndarray | None, row: Row) -> Lesion:
    """Convert a row of lesions.csv and its mask."""
    left, top, right, bottom = (parse_float(row, column) for column in ("x0", "y0", "x1", "y1"))
    kinds: dict[str, LesionKind] = {"mass": "mass", "calcifications": "calcifications", "other": "other"}
    if (kind := kinds.get(row["kind"].lower())) is None:
        raise InputError(f"The kind of {row['file']} is {row['kind']!r}. Write mass, calcifications or other.")
    if right < left or bottom < top or top >= image.array.shape[1] or left >= image.array.shape[2]:
        raise InputError("A box in lesions.csv is empty or outside its image. Give x0, y0, x1, y1 in its pixels.")
    box, is_malignant = (left, top, right, bottom), parse_malignancy(row)
    if mask is None or not mask.any():
        return Lesion(kind, box, _compute_box_diameter(box, image), is_malignant=is_malignant)
    has_contour = row.get("shape", "").lower() in ("", "polygon")
    return Lesion(kind, box, _compute_diameter(mask, image), mask, has_contour, is_malignant)


def convert_mass_rows(image: Image, labels: np.ndarray, rows: list[Row]) -> list[Lesion]:
    """Convert the rows of masses.csv and the label map that they describe."""
    extents = [[parse_float(row, column) for column in ("left", "top", "width", "height")] for row in rows]
    boxes = [(left, top, left + width, top + height) for left, top, width, height in extents]
    values, row_labels = set(np.unique(labels[labels > 0]).tolist()), [parse_float(row, "label") for row in rows]
    if len(values) == 1:  # a binary mask, or one that was binarized because of its soft edges
        labels, row_labels = _label_by_nearest_box(labels > 0, boxes), [*range(1, len(rows) + 1)]
    elif unlisted := values - set(row_labels):
        raise InputError(f"The mask has the value {min(unlisted)}, which is no label in masses.csv. Add its row.")
    _validate_boxes(image, labels > 0, boxes)
    masses = []
    for row, label, box in zip(rows, row_labels, boxes, strict=True):
        is_malignant = parse_malignancy(row)
        if (mask := labels == label).any():
            has_contour = parse_bool(row, "outline_usable")
            masses.append(Lesion("mass", box, _compute_diameter(mask, image), mask, has_contour, is_malignant))
        else:
            masses.append(Lesion("mass", box, _compute_box_diameter(box, image), is_malignant=is_malignant))
    return masses


def convert_label_map(image: Image, labels: np.ndarray) -> list[Lesion]:
    """Convert each connected component to a mass, or to the kind "other" if its size or shape is not a mass's."""
    lesions = []
    for value in np.unique(labels[labels > 0]):
        components, _ = ndi.label(labels == value)
        for region in regionprops(components):
            mask = components == region.label
            diameter = _compute_diameter(mask, image)
            is_mass = (
                _MIN_DIAMETER_MM <= diameter <= _MAX_DIAMETER_MM
                and region.axis_major_length < _MAX_ELONGATION * region.axis_minor_length
                and region.solidity >= _MIN_SOLIDITY
            )
            top, left, bottom, right = region.bbox
            lesions.append(Lesion("mass" if is_mass else "other", (left, top, right, bottom), diameter, mask, is_mass))
    return lesions


def convert_circle_rows(image: Image, rows: list[Row]) -> list[Lesion]:
    """Convert the rows of a truth.csv in mini-MIAS's format."""
    lesions = []
    for row in rows:
        kind = row["kind"].upper()
        if kind.startswith("NORM"):
            continue
        x, y, radius = (parse_float(row, column) for column in ("column", "row", "radius_px"))
        if radius <= 0:
            raise InputError(f"The radius_px of {row['file']} is {radius:g}. Give a normal image the kind NORM.")
        box = x - radius, y - radius, x + radius, y + radius
        lesions.append(Lesion("calcifications" if "CALC" in kind else "mass", box, 2 * radius * image.spacing[0]))
    return lesions


def _compute_diameter(mask: np.ndarray, image: Image) -> float:
    return 2 * float(np.sqrt(np.count_nonzero(mask) * image.spacing[:2].prod() / np.pi))


def _compute_box_diameter(box: Box, image: Image) -> float:
    left, top, right, bottom = box
    return float(np.sqrt((right - left) * (bottom - top) * image.spacing[:2].prod()))


def _validate_boxes(image: Image, mask: np.ndarray, boxes: list[Box]) -> None:
    is_in_box = np.zeros(mask.shape, bool)
    for box in boxes:
        left, top, right, bottom = np.clip(np.round(box), 0, None).astype(int)
        if top >= mask.shape[0] or left >= mask.shape[1]:
            raise InputError("A box in masses.csv lies outside its image. Give it in that image's pixels.")
        is_in_box[top : bottom + 1, left : right + 1] = True
    components, count = ndi.label(mask, np.ones((3, 3)))
    for label in np.setdiff1d(np.arange(1, count + 1), components[is_in_box]):
        if _compute_diameter(components == label, image) >= _MIN_DIAMETER_MM:
            raise InputError("The mask has a region that touches no box in masses.csv. Add its row.")


def _label_by_nearest_box(mask: np.ndarray, boxes: list[Box]) -> np.ndarray:
    """Give each connected component the 1-based index of the box that is closest to its own bounding box."""
    components, _ = ndi.label(mask, np.ones((3, 3)))
    bounds = [(columns.start, rows.start, columns.stop, rows.stop) for rows, columns in ndi.find_objects(components)]
    return np.append(0, cdist(bounds, boxes).argmin(1) + 1)[components]
