"""Conversion of mask images, as drawing programs save them, to label maps."""

from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ExifTags
from scipy import ndimage as ndi

from lesioncad.errors import InputError

_MIN_JPEG_INTENSITY = 32
# JPEG and resizing cause ringing around an edge, mostly below these fractions of its height.
_JPEG_RINGING, _RESIZING_RINGING = 0.25, 0.05
_MAX_RINGING_PIXELS = 16
_MAX_ADJACENT_LABELS = 6
_MAX_LABEL_INDEX = 31  # a darker mask is a label map, since nobody draws in a color that is invisible on black
_CONNECTIVITY = np.ones((3, 3), bool)


def read_labels(path: Path, shape: tuple[int, ...], max_fraction: float) -> np.ndarray:
    """Return the label map of `shape`. A mask that covers over `max_fraction` of it is rejected as inverted."""
    if not path.exists():
        raise InputError(f"There is no masks/{path.name}. Name each mask as its image; a normal image's is all black.")
    try:
        with PIL.Image.open(path) as image:
            if image.size[::-1] != shape:
                raise InputError(f"The mask {path.name} is not the size of its image. Save it on the same grid.")
            if image.mode == "1":
                labels, is_lossy = np.asarray(image) > 0, False
                intensity = labels
            else:
                is_lossy, (labels, intensity) = image.format == "JPEG", _decode_labels(image)
    except OSError as error:
        raise InputError(f"The mask {path.name} cannot be read. Save it again as PNG.") from error
    if is_lossy and 0 < intensity.max() < _MIN_JPEG_INTENSITY:
        raise InputError(f"The mask {path.name} is too faint to survive JPEG. Save it as PNG.")
    if is_lossy or (intensity.max() > _MAX_LABEL_INDEX and _has_soft_edges(labels)):
        labels = _threshold_at_half_maximum(intensity, _JPEG_RINGING if is_lossy else _RESIZING_RINGING)
    if np.count_nonzero(labels) > max_fraction * labels.size:
        raise InputError(f"The mask {path.name} marks most of its image. Draw the masses on black.")
    return labels


def validate_orientations(image_path: Path, mask_path: Path) -> None:
    """Reject unequal EXIF orientations: only some drawing programs apply the tag, so the mask's is ambiguous."""
    if _read_orientation(image_path) != _read_orientation(mask_path):
        raise InputError(f"An EXIF tag rotates only one of {image_path.name} and its mask. Save both without it.")


def _read_orientation(path: Path) -> int:
    if path.suffix.lower() not in (".jpg", ".jpeg"):
        return 1
    with PIL.Image.open(path) as image:
        return image.getexif().get(ExifTags.Base.Orientation) or 1


def _decode_labels(image: PIL.Image.Image) -> tuple[np.ndarray, np.ndarray]:
    """Return the gray value, which separates colors, and the largest channel, which measures a pixel's coverage."""
    if image.mode == "P" and np.argmax(image.histogram()) != 0:  # the palette indices are not labels
        image = image.convert("RGBA")
    if len(image.getbands()) == 1:
        values = np.asarray(image).astype(np.int32)
        return values, values
    gray, colors = np.asarray(image.convert("L"), np.int32), np.asarray(image.convert("RGBA"), np.int32)
    alpha = colors[..., 3]
    is_drawn = _threshold_at_half_maximum(alpha, _RESIZING_RINGING) if np.ptp(alpha) else np.ones_like(alpha)
    if not is_drawn.all() and not (gray * is_drawn).any():  # black on a transparent background
        return is_drawn, is_drawn
    return gray * is_drawn, colors[..., :3].max(2) * is_drawn


def _has_soft_edges(labels: np.ndarray) -> bool:
    """Return whether a connected component has many values, or thin bands of them, as after antialiasing."""
    components, _ = ndi.label(labels > 0, _CONNECTIVITY)
    for label, box in enumerate(ndi.find_objects(components), 1):
        component = labels[box] * (components[box] == label)
        lower_values = np.unique(component[component > 0])[:-1]
        is_solid = (ndi.binary_erosion(component == value, _CONNECTIVITY).any() for value in lower_values)
        if len(lower_values) >= _MAX_ADJACENT_LABELS or (len(lower_values) > 1 and not any(is_solid)):
            return True
    return False


def _threshold_at_half_maximum(intensity: np.ndarray, ringing: float) -> np.ndarray:
    """Threshold each connected component at half of its own maximum, because components may differ in color."""
    components, count = ndi.label(intensity > ringing * intensity.max(), _CONNECTIVITY)
    maxima = np.zeros(count + 1, np.int32)
    np.maximum.at(maxima, components[components > 0], intensity[components > 0])
    maxima[np.bincount(components.ravel()) < _MAX_RINGING_PIXELS] = intensity.max()
    return ((components > 0) & (2 * intensity > maxima[components])).astype(np.int32)
