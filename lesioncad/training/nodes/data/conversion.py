"""From a labeled CT to its shard."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from lesioncad.imaging.image import Image
from lesioncad.nodes.resampling import AIR_HU, LPS, crop_region, resample_to_grid
from lesioncad.training.nodes.data.shard_format import AIRWAY_LABEL, PointKind, ScanShard
from lesioncad.training.nodes.data.sites import sample_sites, segment_airways, segment_body

PIXEL_MM = 1.25
_IN_PLANE_SAMPLES = np.array([[0.2, 0.2, 0], [0.2, -0.2, 0], [-0.2, 0.2, 0], [-0.2, -0.2, 0]])


class Annotation(NamedTuple):
    kind: PointKind
    ras: np.ndarray
    short_axis_mm: float
    mask: Image | None = None  # boolean, on any grid


@dataclass(frozen=True)
class LabeledScan:
    """What every data set is converted to."""

    name: str
    patient: str
    split: str  # "train", "validation" or "test"
    ct: Image
    annotations: Sequence[Annotation] = ()
    is_fully_annotated: bool = True  # whether tissue without an annotation is a negative


def convert_scan(scan: LabeledScan) -> ScanShard:
    """Resample `scan` to the shard grid, crop it to the body, and find its airways and simulation sites."""
    image = _resample_scan(scan.ct, scan.ct.get_corners(), PIXEL_MM, 2.0)
    rows, columns = (size - size % 2 for size in image.array.shape[1:])
    coarse = image.array[:, :rows, :columns].reshape(len(image.array), -1, 2, columns // 2, 2).mean((2, 4), np.float32)
    body = segment_body(coarse)
    margin = ndi.maximum_filter(body, (1, 5, 5))
    box = ndi.find_objects(margin.view(np.uint8))[0]
    image = image.crop((box[0], *(slice(2 * span.start, 2 * span.stop) for span in box[1:])))
    image.array[~_upsample(margin[box])] = AIR_HU
    spacing = image.spacing[::-1] * (1, 2, 2)
    airways = segment_airways(coarse[box], body[box], spacing)
    sites = sample_sites(coarse[box], body[box], airways, spacing, np.random.default_rng(0))
    sites[:, :2] += PIXEL_MM / 2
    labels = np.where(_upsample(airways), np.uint8(AIRWAY_LABEL), np.uint8(0))
    return _create_shard(scan, image, labels, sites)


def convert_lesion_crop(scan: LabeledScan, half_width_mm: float = 40, pixel_mm: float = 0.7) -> ScanShard:
    """Return the surroundings of the first annotation on a finer grid, with no simulation sites."""
    center = scan.annotations[0].ras
    corners = scan.ct.get_corners()
    bounds = np.clip([center - half_width_mm, center + half_width_mm], corners.min(0), corners.max(0))
    image = _resample_scan(scan.ct, bounds, pixel_mm, 1.0)
    return _create_shard(scan, image, np.zeros(image.array.shape, np.uint8), np.empty((0, 4), np.float32))


def convert_points(annotations: Sequence[Annotation], ijk_to_ras: np.ndarray) -> np.ndarray:
    """Return the rows for `write_points`, on the shard grid `ijk_to_ras`."""
    rows = [
        [*LPS @ (annotation.ras - ijk_to_ras[:3, 3]), annotation.short_axis_mm, annotation.kind, label]
        for annotation, label in zip(annotations, _assign_labels(annotations), strict=True)
    ]
    return np.array(rows, np.float32).reshape(-1, 6)


def _assign_labels(annotations: Sequence[Annotation]) -> np.ndarray:
    has_mask = np.array([annotation.mask is not None for annotation in annotations], bool)
    labels = has_mask.cumsum() * has_mask
    return np.where(labels < AIRWAY_LABEL, labels, 0)


def _create_shard(scan: LabeledScan, image: Image, labels: np.ndarray, sites: np.ndarray) -> ScanShard:
    for annotation, label in zip(scan.annotations, _assign_labels(scan.annotations), strict=True):
        if annotation.mask is not None and label:
            box = image.compute_bounding_box(annotation.mask.get_corners())
            if labels[box].size:
                shift = np.eye(4)
                shift[:3, 3] = -1
                padded = Image(np.pad(annotation.mask.array, 1).astype(np.float32), annotation.mask.ijk_to_ras @ shift)
                labels[box][resample_to_grid(padded, image.crop(box).ijk_to_ras, labels[box].shape) > 0.5] = label
    metadata = {
        "name": scan.name,
        "patient": scan.patient,
        "split": scan.split,
        "is_fully_annotated": scan.is_fully_annotated,
        "ijk_to_ras": image.ijk_to_ras.tolist(),
        "spacing_mm": image.spacing.tolist(),
        "noise_hu": estimate_noise(image.array),
    }
    return ScanShard(metadata, image.array, labels, sites)


def _resample_scan(ct: Image, bounds: np.ndarray, pixel_mm: float, min_slice_mm: float) -> Image:
    """Resample within the RAS `bounds`. Slices are kept as they are, or averaged in whole groups if thinner."""
    low, high = bounds.min(0), bounds.max(0)
    source = crop_region(ct, low, high)
    group_size = int(np.ceil(min_slice_mm / source.spacing[2] - 0.01))
    spacing = np.array([pixel_mm, pixel_mm, group_size * source.spacing[2]])
    bottom = source.get_corners()[:, 2].min()
    matrix = np.eye(4)
    matrix[:3, :3] = LPS * spacing
    matrix[:3, 3] = high[0] - pixel_mm / 2, high[1] - pixel_mm / 2, bottom + spacing[2] / 2
    shape = tuple(np.maximum((high - (*low[:2], bottom)) / spacing + 0.01, 2).astype(int)[::-1])
    z_offsets = np.outer((np.arange(group_size) + 0.5) / group_size - 0.5, (0, 0, 1))
    offsets = (_IN_PLANE_SAMPLES + z_offsets[:, None]).reshape(-1, 3)
    return Image(resample_to_grid(source, matrix, shape, offsets).round().astype(np.int16), matrix)


def estimate_noise(hu: np.ndarray) -> float:
    """Return the standard deviation in HU of homogeneous soft tissue, from 5 x 5 pixel windows."""
    planes = hu[:: max(1, len(hu) // 12)].astype(np.float32)
    mean = ndi.uniform_filter(planes, (1, 5, 5))
    variance = (ndi.uniform_filter(planes**2, (1, 5, 5)) - mean**2)[(mean > 15) & (mean < 250)]
    return float(1.15 * np.sqrt(max(0, np.quantile(variance, 0.2)))) if variance.size else 10.0


def _upsample(mask: np.ndarray) -> np.ndarray:
    return mask.repeat(2, 1).repeat(2, 2)
