"""The detector's candidates in the training scans, which become negatives of the classifier."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool3d

from lesioncad.training.nodes.data.shard_format import PointKind, SiteGroup
from lesioncad.training.nodes.synthesis.acquisition import augment_acquisition
from lesioncad.training.nodes.synthesis.network_inputs import DETECTOR_SIZE_MULTIPLE, UNIT_DIAMETER_MM, apply_windows
from lesioncad.training.nodes.synthesis.scan_store import ScanStore

_PEAKS_PER_VARIANT = 25
# A peak without an annotation may well be a node if it is high or small, or lies where nearly every patient has nodes.
_MAX_NEGATIVE_PROBABILITY = 0.5
_MIN_NEGATIVE_DIAMETER_MM = 12
_EXCLUDED_GROUPS, _MIN_SITE_DISTANCE_MM = [SiteGroup.PARATRACHEAL, SiteGroup.SUBCARINAL], 5
_DIAMETER_TO_SHORT_AXIS = 1.2


@torch.no_grad()
def find_peaks(
    detector: nn.Module, store: ScanStore, scan_index: int, spacing_mm: Sequence[float], is_augmented: bool = False
) -> Tensor:
    """Return the peaks in a whole scan, highest first, as rows of a position, a diameter in mm and a probability."""
    extent = store.extent[scan_index]
    spacing = extent.new_tensor(spacing_mm)
    sizes = DETECTOR_SIZE_MULTIPLE * (extent / spacing / DETECTOR_SIZE_MULTIPLE).round().clamp(1)
    volume = store.get_volume(scan_index)[None, None].float()
    hu = interpolate(volume, sizes.int().tolist()[::-1], mode="trilinear", align_corners=True)[0]
    if is_augmented:
        hu = augment_acquisition(hu, spacing[2:])
    with torch.backends.cudnn.flags(enabled=True, benchmark=False):  # every scan has another shape
        heatmap, log_diameter, _ = detector(apply_windows(hu).contiguous(memory_format=torch.channels_last_3d))
    is_peak = (heatmap == max_pool3d(heatmap, 3, 1, 1))[0, 0]
    positions = (2 * is_peak.nonzero().flip(1) + 0.5) * extent / (sizes - 1)
    diameter_mm, probability = UNIT_DIAMETER_MM * log_diameter[0, 0][is_peak].exp(), heatmap[0, 0][is_peak].sigmoid()
    return torch.column_stack([positions, diameter_mm, probability])[probability.argsort(descending=True)]


def add_hard_negatives(detector: nn.Module, store: ScanStore, spacing_mm: Sequence[float], variant_count: int) -> None:
    """Add to `store.points` the peaks that lie at no annotation, in each fully annotated scan and its variants."""
    tables = []
    for index, points in enumerate(store.points.cpu().numpy()):
        table = points[points[:, 4] >= 0]
        sites = store.sites[index, _EXCLUDED_GROUPS].flatten(0, 1).cpu().numpy()
        for variant in range(variant_count if store.is_fully_annotated[index] else 0):
            peaks = find_peaks(detector, store, index, spacing_mm, variant > 0)[:_PEAKS_PER_VARIANT].cpu().numpy()
            clearance = np.where(table[:, 4] == PointKind.NEGATIVE, 6, table[:, 3] + 5)
            is_negative = (np.linalg.norm(peaks[:, None, :3] - table[:, :3], axis=-1) > clearance).all(1)
            is_negative &= np.linalg.norm(peaks[:, None, :3] - sites, axis=-1).min(1) > _MIN_SITE_DISTANCE_MM
            is_negative &= (peaks[:, 3] > _MIN_NEGATIVE_DIAMETER_MM) & (peaks[:, 4] < _MAX_NEGATIVE_PROBABILITY)
            rows = [
                [*peak[:3], peak[3] / _DIAMETER_TO_SHORT_AXIS, PointKind.NEGATIVE, 0] for peak in peaks[is_negative]
            ]
            table = np.vstack([table, np.reshape(rows, (-1, 6))])
        tables.append(table)
    store.set_points(tables)
